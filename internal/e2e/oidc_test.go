package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// throughProvider signs in as an account, given by its claims, and returns the last page with its response.
func (v visitor) throughProvider(claims string) (string, *http.Response) {
	page, response := v.wants(200, "GET /sign-in/oidc?next=/hubs/default/views", "")
	for _, prompt := range []string{"login", "consent"} {
		action := regexp.MustCompile(`<form[^>]* action="([^"]+)"`).FindStringSubmatch(page)
		if action == nil {
			v.h.t.Fatal(response.Request.URL, page)
		}
		var err error
		response, err = v.PostForm(action[1], url.Values{"prompt": {prompt}, "login": {claims}, "password": {"any"}})
		must(v.h.t, err)
		text, err := io.ReadAll(response.Body)
		must(v.h.t, err, response.Body.Close())
		page = string(text)
	}
	return page, response
}

func (h *hub) stranger() visitor {
	jar, _ := cookiejar.New(nil)
	return visitor{&http.Client{Jar: jar}, h}
}

func TestSignInByOpenIDConnect(t *testing.T) {
	t.Parallel()
	h := &hub{t: t, dir: t.TempDir(), address: freeAddress(t)}
	settings := fmt.Sprintf("issuer: %s\nclient_id: millrace\nclient_secret: %q\nhub_url: http://%s\n"+
		"groups: [{name: staff, role: viewer}, {name: temps}]\n",
		testenv.OIDC(t, "http://"+h.address+"/sign-in/oidc/callback"), testenv.Password, h.address)
	h.flags = []string{"--oidc", h.file(settings)}
	h.restart()
	const views = `views: {v: {query: "SELECT * FROM (VALUES ('ann@example.test'), ('other')) t(who)",
		readers: [group:staff], policies: [{readers: [%s], where: who = current_user}]}}`
	h.do("apply "+h.file(fmt.Sprintf(views, "group:tempps"))).exits(2, "no reader group:tempps")
	h.apply(fmt.Sprintf(views, "group:temps"))
	if page, _ := h.stranger().wants(200, "GET /sign-in", ""); !strings.Contains(page, `href="/sign-in/oidc?next="`) {
		t.Fatal(page)
	}

	account := func(subject, name string, verified bool, groups string) string {
		const format = `{"sub": %q, "email": "%s@example.test", "email_verified": %t, "groups": [%s]}`
		return fmt.Sprintf(format, subject, name, verified, groups)
	}
	ann := h.stranger()
	page, response := ann.throughProvider(account("1", "ann", true, `"staff", "temps", "unlisted"`))
	if response.Request.URL.Path != "/hubs/default/views" || !strings.Contains(page, "ann@example.test") {
		t.Fatal(response.Request.URL, page)
	}
	page, _ = ann.wants(200, "POST ~/account/token", "name=script", "X-CSRF-Token", ann.proof())
	token := regexp.MustCompile(`millrace_\w+_\w+`).FindString(page)
	h.as(token).wants(200, "GET /api/v1/me", "", `"groups":["staff","temps"]`, `"oidc":true`)
	own := h.as(token).wants(200, "GET ~/views/v/rows?format=csv", "")
	if own != "\"who\"\n\"ann@example.test\"\n" {
		t.Fatal(own)
	}
	h.as(token).wants(403, "PUT /api/v1/me", `{"password": "long enough"}`)

	// The link that has signed ann in works in no other browser, and only once.
	callback := "GET " + response.Request.Response.Request.URL.RequestURI()
	other := h.stranger()
	other.wants(403, callback, "")
	other.wants(200, "GET /sign-in/oidc", "")
	other.wants(403, callback, "")

	h.as("admin").wants(200, "PUT /api/v1/users/local@example.test", `{"password": "long enough"}`)
	h.as("admin").wants(422, "PUT /api/v1/users/ann@example.test", `{"password": "long enough"}`)
	for claims, cause := range map[string]string{
		account("2", "ann", true, `"staff"`):   "another account has signed in",
		account("3", "bob", false, `"staff"`):  "has not verified",
		account("4", "cy", true, `"temps"`):    "in no group that has a role",
		account("5", "local", true, `"staff"`): "is a local user",
	} {
		page, response := h.stranger().throughProvider(claims)
		if response.StatusCode != 403 || !strings.Contains(strings.ToLower(page), cause) {
			t.Error(claims, response.Status, page)
		}
	}

	// Without its group in the file, the policy holds for all.
	h.flags = []string{"--oidc", h.file(strings.Replace(settings, ", {name: temps}", "", 1))}
	h.restart()
	if rows := h.as(token).wants(200, "GET ~/views/v/rows?format=csv", ""); rows != own {
		t.Fatal(rows)
	}
	// A sign-in that finds the groups gone ends the tokens.
	h.stranger().throughProvider(account("1", "ann", true, ""))
	h.as(token).wants(401, "GET /api/v1/me", "")
	h.do("user remove ann@example.test").exits(0)
	if _, response := h.stranger().throughProvider(account("2", "ann", true, `"staff"`)); response.StatusCode != 200 {
		t.Fatal(response.Status)
	}
	h.as(token).wants(401, "GET /api/v1/me", "")
	if strings.Contains(h.stderr.String(), testenv.Password) {
		t.Fatal(h.stderr.String())
	}
}
