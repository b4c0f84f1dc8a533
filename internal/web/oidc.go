package web

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/auth"
)

// attemptCookie has the secret of a sign-in at the provider, and the page that is to follow it.
const attemptCookie, attemptSeconds = "millrace_sign_in", 600

func (v *visit) beginOIDC() {
	var attempt auth.Attempt
	v.call(nil, &attempt, "POST /oidc/attempt")
	if v.failure != nil {
		v.refuseSignIn()
		return
	}
	v.setCookie(attemptCookie, attempt.Secret+":"+url.QueryEscape(v.Asked("next")), attemptSeconds)
	v.goTo(attempt.URL)
}

func (v *visit) finishOIDC() {
	cookie, err := v.r.Cookie(attemptCookie)
	if err != nil {
		v.fail(http.StatusForbidden, "this browser has not begun that sign-in. Fix: sign in again, at "+v.site.HubURL)
		v.refuseSignIn()
		return
	}
	v.setCookie(attemptCookie, "", -1)
	if v.Asked("error") != "" { // whose text anybody could have put into a link
		v.fail(http.StatusForbidden, "the provider has not signed you in. Fix: try again, or ask an administrator")
	}
	secret, escaped, _ := strings.Cut(cookie.Value, ":")
	next, _ := url.QueryUnescape(escaped) // or the home page follows
	var session api.Issued
	v.call(
		auth.Callback{Secret: secret, State: v.Asked("state"), Code: v.Asked("code")},
		&session,
		"POST /oidc/session",
	)
	v.enter(session, next)
}

// HasOIDC reports whether users can sign in at a provider.
func (v *visit) HasOIDC() bool { return v.site.HubURL != "" }
