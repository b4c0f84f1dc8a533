package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/allowlist"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/changelog"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/duckdb"
	"github.com/millrace/millrace/internal/connector/mysql"
	"github.com/millrace/millrace/internal/connector/postgres"
	"github.com/millrace/millrace/internal/connector/sqlite"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// site is a server whose jobs do not run, so that its definitions reach for nothing.
type site struct {
	*hub.Server
	t            *testing.T
	url, allowed string
}

func onBoth(t *testing.T, directory *auth.Directory, test func(*site)) {
	t.Parallel()
	for _, engine := range []string{"sqlite", "postgres"} {
		t.Run(engine, func(t *testing.T) {
			s := &site{t: t, allowed: t.TempDir()}
			o := hub.Options{
				State:     t.TempDir(),
				Allowed:   allowlist.List{s.allowed, "s3://lake/in"},
				Directory: directory,
				Console:   slog.New(slog.DiscardHandler),
				Drivers: connector.Registry{
					postgres.Driver, mysql.Driver, sqlite.Driver, duckdb.Driver, changelog.Driver,
				},
				Engine: duckdb.OpenEngine,
			}
			if engine == "postgres" {
				o.Repository = testenv.New(t, engine).URL
			}
			var err error
			s.Server, err = hub.Open(t.Context(), o)
			must(t, err)
			t.Cleanup(s.Close)
			err = s.Auth.ResetAdmin(t.Context(), testenv.Password)
			must(t, err)
			web := httptest.NewServer(Handler(t.Context(), s.Server))
			t.Cleanup(web.Close)
			s.url = web.URL
			test(s)
		})
	}
}

// send signs in as NAME, NAME:PASSWORD or with a token, or for "" not at all.
func (s *site) send(who, route, body string) *http.Response {
	method, at, _ := strings.Cut(strings.Replace(route, "~", "/hubs/default", 1), " ")
	if at != "/metrics" && at != "/healthz" && at != "/readyz" {
		at = Prefix + at
	}
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url+at, strings.NewReader(body))
	must(s.t, err)
	name, password, given := strings.Cut(who, ":")
	if strings.HasPrefix(who, "millrace_") {
		r.Header.Set("Authorization", "Bearer "+who)
	} else if given {
		r.SetBasicAuth(name, password)
	} else if who != "" {
		r.SetBasicAuth(name, testenv.Password)
	}
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(r)
	must(s.t, err)
	return response
}

func (s *site) want(status int, who, route, body string, texts ...string) string {
	s.t.Helper()
	response := s.send(who, route, body)
	text, err := io.ReadAll(response.Body)
	must(s.t, err, response.Body.Close())
	if response.StatusCode != status ||
		slices.ContainsFunc(texts, func(want string) bool { return !strings.Contains(string(text), want) }) {
		s.t.Fatalf("%s %.200s: got %d, want %d with %q: %s", route, body, response.StatusCode, status, texts, text)
	}
	if status >= 400 && response.Header.Get("Content-Type") != "application/problem+json" ||
		strings.Contains(string(text), "hush") {
		s.t.Fatalf("%s: %s: %s", route, response.Header.Get("Content-Type"), text)
	}
	return string(text)
}

func (s *site) token(who, limits string) (issued Issued) {
	must(s.t, json.Unmarshal([]byte(s.want(200, who, "POST /tokens", `{"name": "n"`+limits+`}`)), &issued))
	return issued
}

func (s *site) user(name, hub, role string) {
	s.want(200, "admin", "PUT /users/"+name, `{"password": "`+testenv.Password+`"}`)
	s.want(204, "admin", "PUT /hubs/"+hub+"/roles/"+name, `{"role": "`+role+`"}`)
}

// needs says which role a route takes. The first that matches counts.
var needs = [][2]string{
	{`^GET /(hubs|me|tokens|metrics|nodes)$|^PUT /me$|^(POST|DELETE) /(tokens|session)`, "anybody"},
	{`^POST /oidc/`, "public"},
	{`/roles|/agents/`, "owner"},
	{`^\w+ /(users|events|nodes/|export|import|promote)|^\w+ /hubs/\{name\}$`, "admin"},
	{
		`/(plan|apply|vet|probe)$|^(PUT|DELETE) /hubs/\{hub\}/(locations|groups|channels|views|alerts)/\{name\}$`,
		"editor",
	},
	{
		`/(result|conflicts|restore|park|parked|retry|check|test|run|cancel|suspend|resume|disable|enable|pause|load|` +
			`clear|dismiss)$`,
		"operator",
	},
	{`^GET /hubs/\{hub\}/|/query$|/queries/`, "viewer"},
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		s.want(204, "admin", "PUT /hubs/other", "")
		ranks := []string{"anybody", "viewer", "operator", "editor", "owner", "admin"}
		callers := map[string]int{
			"":      -1,
			"admin": 5,
			s.token("admin", `, "role": "operator"`).Secret: 2,
			s.token("admin", `, "hub": "other"`).Secret:     0,
		}
		s.user("stranger", "other", "owner")
		callers["stranger"] = 0
		for rank, role := range ranks[1:5] {
			s.user(role, "default", role)
			callers[role], callers[s.token(role, "").Secret] = rank+1, rank+1
		}
		var api struct{ Paths map[string]map[string]any }
		var document bytes.Buffer
		must(s.t, json.Indent(&document, []byte(s.want(200, "", "GET /openapi.json", "")), "", " "),
			json.Unmarshal(document.Bytes(), &api))
		testenv.Golden(s.t, "../../docs/openapi.json", document.String()+"\n")
		routes := 0
		for at, methods := range api.Paths {
			for method := range methods {
				route := strings.ToUpper(method) + " " + strings.TrimPrefix(at, Prefix)
				rule := slices.IndexFunc(needs, func(n [2]string) bool {
					return regexp.MustCompile(n[0]).MatchString(route)
				})
				routes++
				if rule < 0 {
					s.t.Fatal("no role is expected of ", route)
				}
				if op, _ := methods[method].(map[string]any); method != "get" && op[readsKey] == nil &&
					op[publicKey] == nil {
					if _, hasWords := deeds[strings.Replace(route, "/hubs/{hub}", "", 1)]; !hasWords {
						s.t.Error("the audit trail has no words for ", route)
					}
				}
				if needs[rule][1] == "public" {
					callback := `{"secret": "` + strings.Repeat("x", 43) + `", "state": "", "code": ""}`
					s.want(404, "", route, callback, "no provider")
					continue
				}
				for who, rank := range callers {
					// A name that is not valid leaves all as it is.
					response := s.send(who, regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.Replace(route,
						"{hub}", "default", 1), "-"), "")
					must(s.t, response.Body.Close())
					allowed := rank >= slices.Index(ranks, needs[rule][1])
					status := response.StatusCode
					limited := (strings.Contains(route, "/tokens") || route == "POST /session") &&
						strings.HasPrefix(who, "millrace_")
					wrongSignIn := (status == 401) != (who == "")
					wrongRole := who != "" && !limited && (status == 403) == allowed
					if wrongSignIn || wrongRole || status >= 500 {
						s.t.Errorf("%s for %.12s of rank %d: %d", route, who, rank, status)
					}
				}
			}
		}
		if routes < 50 {
			s.t.Fatal(routes)
		}
		s.want(200, "admin", "GET ~/events?kind=audit&limit=1000", "", `"actor":"viewer"`,
			"viewer tried to suspend - (from 127.0.0.1): 403 Forbidden")
		metrics := s.want(200, "stranger", "GET /metrics", "", `millrace_alarms{hub="other"} 0`)
		if strings.Contains(metrics, `"default"`) {
			s.t.Fatal(metrics)
		}
		s.want(200, "", "GET /healthz", "")
		s.want(200, "", "GET /readyz", "")
		s.want(404, "admin", "GET /hubs/none/status", "")
		s.want(204, "admin", "DELETE /hubs/other", "")
		s.want(204, "admin", "PUT /hubs/other", "")
		s.want(403, "stranger", "GET /hubs/other/status", "")
	})
}

func TestWhoMayQuery(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		db := testenv.File(s.t, "sqlite", filepath.Join(s.allowed, "db"))
		db.Exec("CREATE TABLE t (n integer); INSERT INTO t VALUES (7)")
		for name, role := range map[string]string{"ann": "viewer", "bob": "viewer", "cy": "operator", "di": "editor"} {
			s.user(name, "default", role)
		}
		s.want(200, "di", "PUT ~/locations/db", `{"url": "`+db.URL+`", "readers": "role:operator"}`)
		s.want(200, "di", "PUT ~/views/v",
			`{"query": "SELECT * FROM db.t", "readers": ["ann"], "cache": {"mode": "full"}}`)
		ask := func(table string) string { return `{"sql": "SELECT * FROM ` + table + `"}` }
		s.want(200, "ann", "POST ~/query", ask("v"), "[7]", `"age_seconds"`)
		s.want(403, "ann", "POST ~/query", ask("db.t"))
		s.want(403, "bob", "POST ~/query", ask("v"))
		s.want(200, "bob", "GET ~/catalog", "", `"tables":[]`)
		s.want(200, "cy", "POST ~/query", ask("db.t"), "[7]")
		s.want(403, "cy", "POST ~/query", ask("v"))
		s.want(200, "cy", "POST ~/caches/v/clear", "", `"state":"empty"`)
		s.want(200, "cy", "POST ~/caches/v/load", "", `"state":"ready"`)
		s.want(403, s.token("di", `, "role": "viewer"`).Secret, "POST ~/query", ask("v"))
		s.want(200, "di", "PUT ~/views/v", `{"query": "SELECT * FROM db.t", "cache": {"mode": "full"}}`)
		s.want(403, "ann", "POST ~/query", ask("v"))
		s.want(422, "di", "PUT ~/views/w", `{"query": "SELECT * FROM db.t", "readers": "role:guest"}`, "no role")
		s.want(422, "di", "DELETE ~/locations/db", "", "view v")
	})
}

func TestSigningIn(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		s.user("ann", "default", "editor")
		token, limited := s.token("ann", ""), s.token("ann", `, "role": "viewer"`)
		s.want(403, limited.Secret, "POST /tokens", `{"name": "more"}`)
		s.want(403, token.Secret, "PUT /me", `{"password": "another one"}`)
		s.want(403, "ann", "PUT /me", `{"admin": true}`)
		s.want(422, "ann", "PUT /me", `{"password": "hush"}`, "at least 8")
		s.want(422, "ann", "PUT /me", `{"pasword": "hush-hush"}`)
		s.want(400, "ann", "PUT /me", `{"password": "hush-hush"`)
		s.want(413, "ann", "PUT /me", strings.Repeat(" ", maxBodySize+1))
		s.want(413, "ann", "POST ~/plan", strings.Repeat(" ", maxDefinitionsSize+1))
		s.want(401, s.token("ann", `, "expires": "2001-01-01T00:00:00Z"`).Secret, "GET /me", "")
		s.want(401, token.Secret+"x", "GET /me", "")
		s.want(204, "ann", "DELETE /tokens/"+limited.ID, "")
		s.want(401, limited.Secret, "GET /me", "")
		s.want(404, "ann", "DELETE /tokens/"+s.token("admin", "").ID, "")
		s.want(422, "admin", "DELETE /users/admin", "", "without an administrator")

		for i := 0; ; i++ {
			response := s.send("ann:guess", "GET /me", "")
			must(s.t, response.Body.Close())
			if response.StatusCode == 429 && i >= 10 {
				break
			}
			if response.StatusCode != 401 || i > 20 {
				s.t.Fatal(i, response.Status)
			}
		}
		s.want(429, "ann", "GET /me", "")
		s.want(200, token.Secret, "GET /me", "")
		s.want(204, "admin", "DELETE /users/ann", "")
		s.user("ann", "default", "editor")
		s.want(401, token.Secret, "GET /me", "")
	})
}

func TestLDAP(t *testing.T) {
	entries := ""
	for _, name := range []string{"ann", "bob", "cy"} {
		entries += fmt.Sprintf("dn: uid=%s,dc=test\nobjectClass: person\nobjectClass: uidObject\ncn: %[1]s\n"+
			"sn: %[1]s\nuserPassword: %s\n\n", name, testenv.Password)
	}
	entries += "dn: cn=all,dc=test\nobjectClass: groupOfNames\nmember: uid=ann,dc=test\nmember: uid=bob,dc=test\n\n" +
		"dn: cn=leads,dc=test\nobjectClass: groupOfUniqueNames\nuniqueMember: uid=ann,dc=test\n"
	url, ca := testenv.LDAP(t, entries)
	directory, err := auth.NewDirectory(config.LDAP{
		URL:          url,
		CA:           ca,
		Base:         "dc=test",
		BindDN:       "uid=cy,dc=test",
		BindPassword: testenv.Password,
		Groups: []config.LDAPGroup{
			{DN: "cn=leads,dc=test", Role: "owner"},
			{DN: "cn=all,dc=test", Role: "viewer"},
			{DN: "cn=gone,dc=test", Role: "admin"},
		},
	})
	must(t, err)
	onBoth(t, directory, func(s *site) {
		s.want(200, "ann", "GET ~/roles", "")
		s.want(403, "ann", "GET /users", "")
		token := s.token("bob", "").Secret
		s.want(200, token, "GET ~/status", "")
		s.want(403, token, "GET ~/roles", "")
		s.want(422, "ann", "PUT ~/views/v", `{"query": "SELECT 1", "readers": "cy"}`, "no reader cy")
		s.want(200, "ann", "PUT ~/views/v", `{"query": "SELECT 1 AS n", "readers": "bob", `+
			`"policies": [{"readers": "group:all", "mask": {"n": null}}, `+
			`{"readers": "group:leads", "where": "false"}]}`)
		s.want(200, token, "POST ~/query", `{"sql": "TABLE v"}`, "[null]")
		s.want(200, "ann", "PUT ~/views/w", `{"query": "SELECT 1 AS n", "readers": "bob", `+
			`"policies": [{"readers": "group:gone", "mask": {"n": null}}]}`)
		s.want(200, token, "POST ~/query", `{"sql": "TABLE w"}`, "[null]")
		s.want(200, "ann", "PUT ~/views/x", `{"query": "SELECT 1", "readers": "group:gone"}`)
		s.want(403, token, "POST ~/query", `{"sql": "TABLE x"}`)
		for _, who := range []string{"cy", "ann:", "ann:wrong", "a*", "nobody"} {
			s.want(401, who, "GET /me", "")
		}
	})
}

func proposal(text, more string) string {
	quoted, _ := json.Marshal(text)
	return `{"yaml": ` + string(quoted) + more + `}`
}

func TestDefinitions(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		text := `locations:
  a: {url: "postgres://u:hush@db.invalid/a"}  # hush
  b: &b {url: "mysql://u@db.invalid/b", password: "hush$${x}"}
  c: {<<: *b, url: "postgres://u@db.invalid/c?sslpassword=hush"}
groups: {both: [b, c]}
channels:
  one: {from: a, to: both, mask_key: hush, tables: [{name: t, constants: {zip: 007}, mask: {card: null}}]}
alerts:
  pager: {lag: 1m, webhook: "https://pager.invalid/hush", email: {to: a@b.invalid, from: c@b.invalid, server: ` +
			`"mail.invalid:25", password: hush}}
`
		s.want(200, "admin", "POST ~/apply", proposal(text, ""), `"version":1`)
		var export Export
		must(s.t, json.Unmarshal([]byte(s.want(200, "admin", "GET ~/export", "", "postgres://u@db.invalid/a", "007")),
			&export))
		s.want(200, "admin", "POST ~/apply", proposal(export.YAML, ""), `"changes":[]`)
		s.want(422, "admin", "POST ~/apply",
			proposal(strings.Replace(export.YAML, "db.invalid/a", "other.invalid/a", 1), ""), "not sent to another url")
		s.want(422, "admin", "POST ~/apply",
			proposal(strings.Replace(export.YAML, "mail.invalid", "other.invalid", 1), ""),
			"not sent to another server")
		s.want(409, "admin", "POST ~/apply", proposal(text, `, "version": 7`), "at version 1")
		s.want(422, "admin", "DELETE ~/locations/a", "", `no location \"a\"`)
		s.want(409, "admin", "DELETE ~/channels/one", "", "--slots")
		s.want(409, "admin", "PUT ~/locations/a", `{"url": "postgres://u:hush@db.invalid/z"}`, "--slots")
		s.want(422, "admin", "PUT ~/channels/two", `{"form": "a"}`, "the nearest is from")
		s.want(422, "admin", "PUT ~/channels/..%2Fx", `{"from": "a", "to": "b"}`, "cannot be a name")
		s.want(200, "admin", "PUT ~/channels/two", `{"from": "a", "to": "b", "tables": ["a\/\ud83d\ude00"]}`,
			`"version":2`)
		s.want(200, "admin", "GET ~/channels/two", "", "a/😀")
		s.want(200, "admin", "GET ~/locations?limit=2", "", `"next":"2"`, `"password":"${stored}"`)
		s.want(200, "admin", "GET ~/locations?limit=2&cursor=2", "", `"url":"${stored}"}}]}`)
		s.want(200, "admin", "GET ~/versions?limit=1", "", `"author":"admin"`, `"next":"2"`)
		s.want(200, "admin", "GET ~/export?version=1", "", `"version":1`)
		s.want(200, "admin", "DELETE ~/channels/one?slots=keep", "", "any slot and publication named after one-")
		s.want(200, "admin", "GET ~/events", "")
	})
}

func TestDefinitionsStayInside(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		outside := s.t.TempDir()
		must(s.t, os.Symlink(outside, filepath.Join(s.allowed, "link")),
			os.Symlink(outside+"/new", filepath.Join(s.allowed, "dangling")))
		const files, own = "outside the folders", "the server's"
		for entry, want := range map[string]string{
			`url: "sqlite:IN/${HOME}"`: "its own environment", `url: "${file:OUT/url}"`: "its own environment",
			`url: "sqlite:OUT/x"`:                                 files,
			`url: "duckdb:IN/../x"`:                               files,
			`url: "sqlite:IN/link/x"`:                             files,
			`url: "sqlite:IN/dangling"`:                           files,
			`url: "sqlite:INx"`:                                   files,
			`url: "sqlite:x"`:                                     files,
			`url: "LOG:OUT"`:                                      files,
			`url: "log:IN/x", encrypt_to: OUT/key`:                files,
			`url: "log:sftp://u@h.invalid/x?key=OUT/key"`:         files,
			`url: "postgres://u:p@h.invalid/d?passfile=OUT/f"`:    files,
			`url: "postgres://u:p@h.invalid/d?sslrootcert=OUT/f"`: files,
			`url: "mysql://u:p@h.invalid/d?socket=OUT/s"`:         files,
			`url: "mariadb://u:p@h.invalid/d?ssl-ca=OUT/f"`:       files,
			`url: "postgres://u@h.invalid/d"`:                     own,
			`url: "postgres://u:p@/d"`:                            own,
			`url: "postgres://u:p@h.invalid/d?host=OUT"`:          own,
			`url: "mysql://u@h.invalid/d"`:                        own,
			`url: "log:s3://lake/inner"`:                          own,
			`url: "log:s3://lake/in/x?endpoint=http://h.invalid"`: own,
			`url: "log:azblob://lake/in"`:                         own,
			`url: "postgres://u:p@h.invalid/d?port=1& host=OUT"`:  "options",
			`url: "postgres://u:p@h.invalid/d?host=OUT/n;,OUT"`:   "options",
			`url: "postgres://u:p@h.invalid/d?%68ost=OUT"`:        "options",
			`url: "sqlite:IN/a/b"`:                                "",
			`url: "log:s3://lake/in/x"`:                           "",
			`url: "postgres://u@h.invalid/d", password: p`:        "",
		} {
			status := map[bool]int{true: 200, false: 422}[want == ""]
			s.want(status, "admin", "POST ~/plan",
				proposal("locations: {l: {"+strings.NewReplacer("IN", s.allowed, "OUT", outside).Replace(entry)+"}}",
					""), want)
		}
		s.want(422, "admin", "POST ~/plan",
			proposal(fmt.Sprintf(`{locations: {a: {url: "duckdb:%s/a"}, b: {url: "sqlite:%[1]s/b"}}, channels: {c: `+
				`{from: a, to: b, tables: [{name: q, query: SELECT 1}]}}}`, s.allowed), ""), "DuckDB")
		s.want(422, "admin", "POST ~/plan",
			proposal(fmt.Sprintf(`{locations: {a: {url: "sqlite:%s/a"}, b: {url: "sqlite:%[1]s/b"}}, channels: {c: `+
				`{from: a, to: b, tables: [{name: q, query: "SELECT 1); ATTACH"}]}}}`, s.allowed), ""), "semicolon")
		s.want(403, s.token("admin", `, "expires": "2999-01-01T00:00:00Z"`).Secret, "PUT /users/lasting",
			`{"password": "long enough", "admin": true}`, "limits")
	})
}

func TestLiveEvents(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		s.user("ann", "default", "viewer")
		stream := s.send("ann", "GET ~/events/stream?kind=audit", "")
		defer func() { _ = stream.Body.Close() }()
		defer time.AfterFunc(time.Minute, func() { _ = stream.Body.Close() }).Stop()
		lines := bufio.NewScanner(stream.Body)
		lines.Scan()
		s.want(404, "admin", "POST ~/jobs/none/run", "")
		for lines.Scan() && !strings.HasPrefix(lines.Text(), "data:") {
		}
		if !strings.Contains(lines.Text(), "admin tried to run none") {
			s.t.Fatal(lines.Text())
		}
		// The stream ends with the role.
		s.want(204, "admin", "DELETE ~/roles/ann", "")
		for lines.Scan() {
		}
		must(s.t, lines.Err())
	})
}
