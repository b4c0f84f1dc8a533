// Package web is a hub's user interface. It renders on the server, and has no way to a hub but the REST API,
// which it calls in process with the visitor's session. So its permissions and its audit trail are those of the API.
package web

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/millrace/millrace/internal/allowlist"
	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/connector"
)

//go:embed templates static/*.css static/*.js static/*.svg
var files embed.FS

var templates = template.Must(template.New("").Funcs(spellings).ParseFS(files, "templates/*.html"))

// Site serves the pages, and passes all else on to the API.
type Site struct {
	API     http.Handler
	Drivers connector.Registry
	Allowed allowlist.List
	// HubURL is where a provider of OpenID Connect sends browsers back to. It is empty without one.
	HubURL string

	ticket atomic.Pointer[ticket]
}

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Handler serves all routes.
func (s *Site) Handler() http.Handler {
	mux := http.NewServeMux()
	for route, serve := range map[string]func(*visit){
		"GET /{$}": (*visit).overview,

		"GET /channels/{name}":           (*visit).channel,
		"GET /channels/{name}/problems":  (*visit).problems,
		"GET /channels/{name}/compare":   (*visit).comparisons,
		"GET /channels/{name}/conflicts": (*visit).conflicts,
		"GET /channels/{name}/router":    (*visit).router,
		"POST /channels/{name}/check":    (*visit).check,
		"POST /channels/{name}/parked":   (*visit).parked,

		"GET /locations":       (*visit).locations,
		"GET /location":        (*visit).locationForm,
		"POST /location":       (*visit).saveLocation,
		"GET /channel":         (*visit).channelForm,
		"POST /channel":        (*visit).saveChannel,
		"POST /channel/tables": (*visit).tableChoice,
		"GET /alerts":          (*visit).alerts, "GET /alert": (*visit).alertForm, "POST /alert": (*visit).saveAlert,
		"GET /agents": (*visit).agents, "POST /agents": (*visit).invite,
		"GET /definitions": (*visit).definitions, "POST /definitions": (*visit).saveDefinitions,

		"GET /query":          (*visit).queryPage,
		"POST /query":         (*visit).runQuery,
		"POST /query/catalog": (*visit).catalog,
		"POST /query/columns": (*visit).columns,
		"GET /views":          (*visit).views, "GET /view": (*visit).viewForm, "POST /view": (*visit).saveView,

		"GET /cluster": (*visit).cluster, "GET /events": (*visit).events, "GET /server-log": (*visit).serverLog,
		"GET /account":           (*visit).account,
		"POST /account/password": (*visit).changePassword,
		"POST /account/token":    (*visit).makeToken,
		"GET /users":             (*visit).users, "POST /users": (*visit).saveUser, "POST /hubs": (*visit).addHub,
	} {
		mux.Handle(strings.Replace(route, " ", " /hubs/{hub}", 1), s.signedIn(serve))
	}
	mux.Handle("GET /{$}", s.signedIn((*visit).home))
	mux.Handle("/act/", s.signedIn((*visit).act))
	mux.Handle("POST /sign-out", s.signedIn((*visit).signOut))
	mux.Handle("GET /sign-in", s.anybody((*visit).signInForm))
	mux.Handle("POST /sign-in", s.anybody((*visit).signIn))
	mux.Handle("GET /sign-in/oidc", s.anybody((*visit).beginOIDC))
	mux.Handle("GET "+auth.CallbackPath, s.anybody((*visit).finishOIDC))
	static, _ := fs.Sub(files, "static")
	mux.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		// The links to these have the version.
		w.Header().Set("Cache-Control", "max-age=31536000")
		http.ServeFileFS(w, r, static, r.PathValue("file"))
	})
	for _, route := range []string{"/api/", "/healthz", "/readyz", "/metrics"} {
		mux.Handle(route, s.API)
	}
	mux.Handle("/",
		s.signedIn(func(v *visit) { v.fail(http.StatusNotFound, "there is no such page"); v.show("", "", nil) }))
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy,
			"X-Content-Type-Options":  "nosniff",
			"Referrer-Policy":         "same-origin",
			"Cache-Control":           "no-store",
		} {
			w.Header().Set(name, value)
		}
		mux.ServeHTTP(w, r)
	}))
}

// view is what a template gets.
type view struct {
	*visit
	Title string
	Data  any
	Body  template.HTML
}

// show answers with a template: for a GET inside the frame, and for a POST alone, as the script puts it into the page.
// After a failure it shows that in its place.
func (v *visit) show(name, title string, data any) {
	status := http.StatusOK
	if v.failure != nil {
		status = v.failure.Status
		name = "failure"
		title = v.failure.Title
		data = api.Finding{Level: "error", Problem: v.failure.Detail}
	}
	v.render(status, name, title, data, v.r.Method != http.MethodPost)
}

func (v *visit) render(status int, name, title string, data any, framed bool) {
	var body, whole bytes.Buffer
	err := templates.ExecuteTemplate(&body, name, view{visit: v, Title: title, Data: data})
	if framed {
		err = cmp.Or(err, templates.ExecuteTemplate(&whole, "frame", view{
			visit: v,
			Title: title,
			Body:  template.HTML(body.String()),
		}))
		body = whole
	}
	if err != nil {
		http.Error(v.w, "Please report this as a bug: "+err.Error(), http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = body.WriteTo(v.w)
}

// goTo sends the browser to a page, unless there was a failure.
func (v *visit) goTo(path string) {
	if v.failure != nil {
		v.show("", "", nil)
	} else {
		v.w.Header().Set("Location", path)
		if v.r.Header.Get(proofHeader) != "" {
			v.w.WriteHeader(http.StatusNoContent) // the script goes there
		} else {
			v.w.WriteHeader(http.StatusSeeOther)
		}
	}
}

// At is the path of a page of the hub.
func (v *visit) At(pattern string, parts ...string) string {
	return api.Route(v.Hub, "~/"+pattern, parts...)
}

// Do is a route of the API, for a button.
func (v *visit) Do(route string, parts ...string) string { return api.Route(v.Hub, route, parts...) }

// With is this page with another value in its query.
func (v *visit) With(key, value string) string {
	query := v.r.URL.Query()
	query.Set(key, value)
	if value == "" {
		query.Del(key)
	}
	return "?" + query.Encode()
}

// Asked is a value of the query or the form.
func (v *visit) Asked(key string) string { return strings.TrimSpace(v.r.FormValue(key)) }

// Under reports whether this page's path, after the hub, starts with one of some texts.
func (v *visit) Under(starts ...string) bool {
	rest := strings.TrimPrefix(v.r.URL.Path, v.At("")) + "$"
	for _, start := range starts {
		if strings.HasPrefix(rest, start) {
			return true
		}
	}
	return false
}
