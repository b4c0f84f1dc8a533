package api

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/testenv"
)

func TestANewUserInheritsNothing(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		db := testenv.File(s.t, "sqlite", filepath.Join(s.allowed, "db"))
		db.Exec("CREATE TABLE t (n integer); INSERT INTO t VALUES (7)")
		s.user("ana", "default", "viewer")
		s.user("bob", "default", "viewer")
		const another = `{"password": "another password"}`
		s.want(409, "admin", "PUT /users/ana?only=add", another, "such a user already")
		s.want(409, "admin", "PUT /users/Ana", another, "spelt ana")
		s.want(404, "admin", "PUT /users/anna?only=change", another, "no user")

		s.want(200, "admin", "PUT ~/locations/db", `{"url": "`+db.URL+`", "readers": "ana"}`)
		s.want(200, "admin", "PUT ~/views/v", `{"query": "SELECT * FROM db.t", "readers": ["ana", "bob"]}`)
		s.want(200, "ana", "POST ~/query", `{"sql": "SELECT n + 4711 FROM v"}`, "[4718]")
		s.want(204, "admin", "DELETE /users/ana", "")
		s.user("ana", "default", "operator")
		if history := s.want(200, "ana", "GET ~/queries", "", "n + ?"); strings.Contains(history, "+ 4711") {
			s.t.Error(history)
		}
		s.want(403, "ana", "POST ~/query", `{"sql": "SELECT * FROM v"}`)
		s.want(403, "ana", "POST ~/query", `{"sql": "SELECT * FROM db.t"}`)
		s.want(422, "admin", "POST ~/query", `{"sql": "SELECT (n || 'x')::int FROM db.t"}`, "7x")
		viewer := s.token("admin", `, "role": "viewer"`).Secret
		history := s.want(200, viewer, "GET ~/queries", "", "db.t")
		if strings.Contains(history, "7x") {
			s.t.Error(history)
		}
		s.want(403, "ana", "POST ~/query", `{"sql": "SELECT * FROM v"}`)
		s.want(403, "ana", "POST ~/query", `{"sql": "SELECT * FROM db.t"}`)
		s.want(422, "admin", "POST ~/query", `{"sql": "SELECT (n || 'x')::int FROM db.t"}`, "7x")
		if history := s.want(
			200,
			s.token("admin", `, "role": "viewer"`).Secret,
			"GET ~/queries",
			"",
			"db.t",
		); strings.Contains(
			history,
			"7x",
		) {
			s.t.Error(history)
		}
		s.want(200, "bob", "POST ~/query", `{"sql": "SELECT * FROM v"}`, "[7]")
		s.want(200, "admin", "GET /events?kind=audit&user=admin", "", "admin removed the user ana",
			"admin tried to add the user ana with a new password")
	})
}

func TestAnEarlierVersionHasItsOwnSecrets(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		const location = `{"url": "postgres://app@db.invalid/shop", "password": "`
		s.want(200, "admin", "PUT ~/locations/db", location+`hush one"}`)
		s.want(200, "admin", "PUT ~/locations/db", location+`hush two"}`)
		var earlier Export
		must(s.t, json.Unmarshal([]byte(s.want(200, "admin", "GET ~/export?version=1", "", "${stored:1}")), &earlier))
		proposal, err := json.Marshal(Proposal{YAML: earlier.YAML})
		must(s.t, err)
		s.want(200, "admin", "POST ~/plan", string(proposal), `"action":"change"`)
		s.want(200, "admin", "POST ~/apply", string(proposal), `"version":3`)
		defs, _ := s.Hubs()[0].Definitions()
		if got := defs.Value(config.Locations, "db").(map[string]any)["password"]; got != "hush one" {
			s.t.Error(got)
		}
		s.want(
			422,
			"admin",
			"PUT ~/locations/db",
			`{"url": "postgres://app@other.invalid/shop", "password": "${stored:2}"}`,
			"not sent to another url",
		)
		s.want(422, "admin", "PUT ~/locations/db", location+`${stored:9}"}`, "no version 9")
	})
}

func TestAnAlertThatCannotFireIsRefused(t *testing.T) {
	onBoth(t, nil, func(s *site) {
		for _, conditions := range []string{
			`"lag": "0s"`, `"disk": "0%"`, `"log_headroom": "0%"`, `"node_down": true`,
			`"stopped": false, "missed": false, "compare": false`,
		} {
			s.want(422, "admin", "PUT ~/alerts/a", `{"webhook": "http://a.invalid", `+conditions+`}`, "never fire")
		}
		s.want(200, "admin", "PUT ~/alerts/a", `{"webhook": "http://a.invalid", "stopped": false}`)
	})
}
