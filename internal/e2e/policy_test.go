package e2e

import (
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// newSalaries returns a database in which only the first row is ann's.
func newSalaries(t *testing.T) *testenv.DB {
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE salaries (id int PRIMARY KEY, owner text); CREATE TABLE teams (id int);
		INSERT INTO salaries VALUES (1, 'ann'), (2, 'bob'); INSERT INTO teams VALUES (7)`)
	return db
}

func (c caller) asks(status int, sql, want string) {
	c.h.t.Helper()
	c.wants(status, "POST ~/query", fmt.Sprintf(`{"sql": %q}`, sql), want)
}

func TestNoNameInAnotherHubEscapesAPolicy(t *testing.T) {
	t.Parallel()
	far, near := startHub(t), startHub(t)
	far.addUsers("reports", "editor")
	far.apply(fmt.Sprintf("locations: {hr: {url: %q}}\nviews: {teams: {query: TABLE hr.teams}}", newSalaries(t).URL))
	near.addUsers("ann", "viewer", "bob", "viewer")
	near.apply(fmt.Sprintf(`
locations:
  far:
    url: 'millrace://reports:%s@%s/default'
    readers: [ann, bob]
    policies:
      - {readers: ann, tables: "*"}
      - {readers: ann, tables: salaries, where: owner = current_user}
      - {readers: bob, tables: "public.*"}`, testenv.Password, far.address))
	near.as("ann").asks(200, `SELECT id FROM far.hr."ſalarieſ"`, "[\n[1]\n]")
	near.as("bob").asks(200, "TABLE far.teams", "[7]")
	near.as("bob").asks(403, "TABLE far.hr.salaries", "you may not read far.hr.salaries")
	near.as("bob").asks(200, "SELECT count(*) FROM information_schema.tables WHERE table_schema LIKE 'far.%'", "[1]")
}

func TestATokenGetsOnlyTheTablesOfItsOwnRole(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.addUsers("olga", "operator")
	h.apply(fmt.Sprintf(`
locations:
  hr:
    url: %q
    readers: [role:viewer]
    policies: [{tables: teams}, {readers: [role:operator], tables: salaries}]
  open:
    url: %[1]q
    readers: [role:viewer]
    policies: [{readers: [role:operator], tables: teams}]`, newSalaries(t).URL))
	h.as("olga").asks(200, "SELECT count(*) FROM hr.salaries", "[2]")
	token := h.as(h.as("olga").token(`, "role": "viewer"`))
	for _, location := range []string{"hr", "open"} {
		token.asks(200, "TABLE "+location+".teams", "[7]")
		token.asks(403, "TABLE "+location+".salaries", "you may not read")
	}
}

func TestOnlyEditorsSeeWhatSourcesSentForAnEditorsQuery(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.addUsers("olga", "operator", "ed", "editor")
	h.apply(fmt.Sprintf(`
locations:
  plain: {url: %q}
  hr: {url: %[1]q, policies: [{tables: salaries, where: owner = current_user}]}
views:
  mine: {query: TABLE plain.salaries, policies: [{where: owner = current_user}]}`, newSalaries(t).URL))
	h.as("ed").asks(200, "TABLE mine", "bob")
	h.as("ed").asks(200, "TABLE hr.salaries", "bob")
	for who, want := range map[string]int{"ed": 1, "olga": 0, h.as("ed").token(`, "role": "viewer"`): 0} {
		for _, q := range h.as(who).awaitQueries("", "done done") {
			if len(q.Sent) != want {
				t.Errorf("%s sees %+v", who, q)
			}
		}
	}
}

func TestPlansNameThePoliciesThatWouldBreak(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	const definitions = `
locations:
  hr: {url: %q, policies: [{tables: salaries, where: id IN (SELECT lead FROM leads)}]}
views:
  leads: {query: SELECT 1 AS %s}
  led: {query: SELECT 1 AS id, policies: [{where: id IN (SELECT lead FROM leads)}]}`
	url := newSalaries(t).URL
	h.apply(fmt.Sprintf(definitions, url, "lead"))
	h.do("plan "+h.file(fmt.Sprintf(definitions, url, "boss"))).exits(0,
		`would break the view led: a policy on led: column "lead" does not exist`,
		`would break the policies of hr: a policy on salaries: column "lead" does not exist`)
}
