package web

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/hub"
)

const cookieName, proofHeader = "millrace_session", "X-Csrf-Token"

// mostForm is enough for the largest definitions, percent-encoded, and mostSignIn for a name and a password.
const mostForm, mostSignIn = 12 << 20, 8 << 10

func (s *Site) anybody(serve func(*visit)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, mostSignIn)
		serve(&visit{site: s, w: w, r: r})
	})
}

func (s *Site) signedIn(serve func(*visit)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{site: s, w: w, r: r, Hub: r.PathValue("hub")}
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		if cookie, err := r.Cookie(cookieName); err != nil {
			v.fail(http.StatusUnauthorized, "")
		} else {
			sum := sha256.Sum256([]byte("proof " + cookie.Value))
			v.Proof = hex.EncodeToString(sum[:16])
			v.authorization = "Bearer " + cookie.Value
		}
		v.Me, v.Hubs = get[auth.Identity](v, "/me"), all[api.Member](v, "/hubs")
		if v.Hub == "" {
			v.Hub = hub.Default
			if len(v.Hubs) > 0 &&
				!slices.ContainsFunc(v.Hubs, func(m api.Member) bool { return m.Name == hub.Default }) {
				v.Hub = v.Hubs[0].Name
			}
		}
		r.Body = http.MaxBytesReader(w, r.Body, mostForm)
		switch {
		case v.failure != nil && v.failure.Status == http.StatusUnauthorized && reads:
			v.setCookie(cookieName, "", -1)
			http.Redirect(w, r, "/sign-in?next="+url.QueryEscape(r.URL.RequestURI()), http.StatusSeeOther)
			return
		case v.failure != nil && v.failure.Status == http.StatusUnauthorized:
			v.failure.Detail = "your session has ended. Fix: sign in again in another tab, then reload this page"
		case !reads && subtle.ConstantTimeCompare([]byte(r.Header.Get(proofHeader)), []byte(v.Proof)) != 1:
			v.fail(http.StatusForbidden, "that request is not from a page of this session. Fix: reload the page")
		case r.ParseForm() != nil:
			v.fail(http.StatusBadRequest, "the form is too large, or cannot be read")
		}
		if v.failure != nil {
			v.show("", "", nil)
		} else {
			serve(v)
		}
	})
}

// setCookie sees TLS that ends at a proxy by the origin of the form, or by the hub's URL.
func (v *visit) setCookie(name, secret string, seconds int) {
	secure := v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https://") ||
		strings.HasPrefix(v.site.HubURL, "https://"+v.r.Host)
	http.SetCookie(v.w, &http.Cookie{
		Name:     name,
		Value:    secret,
		Path:     "/",
		MaxAge:   seconds,
		HttpOnly: true,
		Secure:   secure,
		SameSite: http.SameSiteLaxMode,
	})
}

// as makes the following calls with a password.
func (v *visit) as(name, password string) {
	v.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

type ticket struct{ text, name, password string }

// Ticket returns the path of a link that signs somebody in, once.
func (s *Site) Ticket(name, password string) string {
	t := &ticket{rand.Text(), name, password}
	s.ticket.Store(t)
	return "/sign-in?ticket=" + t.text
}

func (v *visit) signInForm() {
	t := v.site.ticket.Load()
	if t != nil && subtle.ConstantTimeCompare([]byte(t.text), []byte(v.Asked("ticket"))) == 1 &&
		v.site.ticket.CompareAndSwap(t, nil) {
		v.begin(t.name, t.password)
	} else {
		v.show("sign-in", "Sign in", nil)
	}
}

func (v *visit) signIn() { v.begin(cmp.Or(v.Asked("name"), "?"), v.r.PostFormValue("password")) }

func (v *visit) begin(name, password string) {
	var session api.Issued
	v.as(name, password)
	v.call(nil, &session, "POST /session")
	v.enter(session, v.Asked("next"))
}

func (v *visit) refuseSignIn() {
	v.render(v.failure.Status, "sign-in", "Sign in", v.failure.Detail, true)
}

// enter gives the browser a session and sends it to the next page, unless there was a failure.
func (v *visit) enter(session api.Issued, next string) {
	if v.failure != nil {
		v.refuseSignIn()
		return
	}
	v.setCookie(cookieName, session.Secret, int(auth.SessionLife.Seconds()))
	// Only a page of this site may come next.
	page, err := url.Parse(next)
	if err == nil && strings.HasPrefix(next, "/hubs/") && !strings.Contains(page.Path, "..") {
		v.goTo(page.RequestURI())
	} else {
		v.goTo("/")
	}
}

func (v *visit) signOut() {
	v.call(nil, nil, "DELETE /session")
	v.setCookie(cookieName, "", -1)
	v.goTo("/sign-in")
}

func (v *visit) home() {
	if len(v.Hubs) == 0 {
		v.goTo(v.At("account"))
	} else {
		v.goTo(v.At(""))
	}
}
