package web

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/auth"
)

// visit is one request. After its first failure it calls nothing more, and shows that.
type visit struct {
	site *Site
	w    http.ResponseWriter
	r    *http.Request
	// authorization is the header that the API gets.
	authorization string
	failure       *huma.ErrorModel

	// Proof shows that a request comes from one of this session's pages.
	Proof string
	Hub   string
	Me    auth.Identity
	Hubs  []api.Member
}

// May reports whether the visitor has a role in the hub.
func (v *visit) May(role auth.Role) bool { return v.Me.In(v.Hub).Includes(role) }

func (v *visit) fail(status int, detail string) {
	if v.failure == nil {
		v.failure = &huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: detail}
	}
}

// needs is for a form that would only be refused once it is filled in.
func (v *visit) needs(role auth.Role) {
	if !v.May(role) {
		v.fail(http.StatusForbidden, "that needs the role "+string(role)+", which "+v.Me.Name+" does not have here")
	}
}

// answer is one of the API's.
type answer struct {
	bytes.Buffer
	header http.Header
	status int
	full   bool
}

// mostAnswer bounds the bytes of an answer, as a few rows of a query can have any number.
const mostAnswer = 32 << 20

func (a *answer) Write(p []byte) (int, error) {
	a.full = a.full || a.Len()+len(p) > mostAnswer
	if a.full {
		return 0, bytes.ErrTooLarge
	}
	return a.Buffer.Write(p)
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }

// call takes a route such as "GET ~/jobs/%s" with its parts. In and out may be nil, and out a function that reads the
// answer.
func (v *visit) call(in, out any, route string, parts ...string) {
	if v.failure != nil {
		return
	}
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in) // the API's own types
	}
	method, path, _ := strings.Cut(api.Route(v.Hub, route, parts...), " ")
	r, err := http.NewRequestWithContext(v.r.Context(), method, api.Prefix+path, bytes.NewReader(body))
	if err != nil {
		v.fail(http.StatusBadRequest, err.Error())
		return
	}
	r.RemoteAddr = v.r.RemoteAddr
	r.Header = http.Header{"Authorization": {v.authorization}, "Content-Type": {"application/json"}}
	r.Header.Set("User-Agent", "millrace web UI")
	a := &answer{header: http.Header{}, status: http.StatusOK}
	v.site.API.ServeHTTP(a, r)
	reader := json.NewDecoder(a)
	reader.UseNumber()
	if a.status >= http.StatusMultipleChoices {
		failure := huma.ErrorModel{Detail: "there is no such page"}
		_ = reader.Decode(&failure) // or it is a redirection
		v.fail(max(a.status, http.StatusBadRequest), failure.Detail+api.Faults(failure))
	} else if a.full {
		v.fail(http.StatusUnprocessableEntity,
			"the answer is too large for a page. Fix: ask for less, or use the command line")
	} else if read, is := out.(func(io.Reader) error); is {
		if err := read(a); err != nil {
			v.fail(http.StatusUnprocessableEntity, err.Error())
		}
	} else if out != nil {
		if err := reader.Decode(out); err != nil {
			v.fail(http.StatusInternalServerError, err.Error())
		}
	}
}

func get[T any](v *visit, path string, parts ...string) (out T) {
	v.call(nil, &out, "GET "+path, parts...)
	return out
}

// all reads every page of a list.
func all[T any](v *visit, path string, parts ...string) (items []T) {
	for cursor := "0"; cursor != ""; {
		page := get[api.Page[T]](v, path+"?limit=1000&cursor="+cursor, parts...)
		items = append(items, page.Items...)
		cursor = page.Next
	}
	return items
}

// act passes a button's request on to the API.
func (v *visit) act() {
	if v.r.Method == http.MethodGet || v.r.Method == http.MethodHead {
		http.NotFound(v.w, v.r)
		return
	}
	r := v.r.Clone(v.r.Context())
	r.Header.Set("Authorization", v.authorization)
	r.URL.Path = api.Prefix + strings.TrimPrefix(r.URL.Path, "/act")
	r.URL.RawPath = api.Prefix + strings.TrimPrefix(v.r.URL.EscapedPath(), "/act")
	v.site.API.ServeHTTP(v.w, r)
}
