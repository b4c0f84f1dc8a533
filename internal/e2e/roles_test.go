package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// role makes a role that is no superuser, and a pair that connects as it.
func (p *pair) role(attributes string) (string, *pair) {
	name := "role_" + p.source.Name
	p.source.Exec("CREATE ROLE " + name + " LOGIN PASSWORD '" + testenv.Password + "' " + attributes)
	return name, newPair(p.t, p.source.As(name), p.target.As(name))
}

const shop = `CREATE TABLE customers (id int PRIMARY KEY, name text);
	CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE ON UPDATE CASCADE,
		edits int DEFAULT 0);
	CREATE FUNCTION edited() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.edits := NEW.edits + 1; RETURN NEW; END';
	CREATE TRIGGER edited BEFORE INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION edited();`

func TestWithoutSuperuser(t *testing.T) {
	t.Parallel()
	for name, grant := range map[string]string{
		"owner":                "",
		"may suspend triggers": "GRANT SET ON PARAMETER session_replication_role TO ",
	} {
		t.Run(name, func(t *testing.T) {
			p := shared(t, "postgres", "")
			role, user := p.role("REPLICATION")
			for _, db := range []*testenv.DB{p.source, p.target} {
				db.Exec("ALTER DATABASE " + db.Name + " OWNER TO " + role)
			}
			if grant != "" {
				p.target.Exec(grant + role)
			}
			user.target.Script(shop)
			user.source.Script(shop + `INSERT INTO customers SELECT i, 'c' FROM generate_series(1, 100) i;
				INSERT INTO orders SELECT i, 1 + i % 100 FROM generate_series(1, 500) i;
					CREATE TABLE polled AS TABLE customers`)
			user.target.Exec("INSERT INTO customers VALUES (0, 'mine')")
			user.start("sync").exits(2, "rows that this sync did not put there")
			user.sync("--overwrite")
			user.source.Script(`INSERT INTO customers VALUES (101, 'n'); INSERT INTO orders VALUES (501, 101);
				UPDATE orders SET customer = 101 WHERE id < 50;
				DELETE FROM customers WHERE id BETWEEN 60 AND 70; UPDATE customers SET id = -id WHERE id > 90;
					ALTER TABLE orders ADD note text DEFAULT 'x'`)
			if r := user.sync().String(); strings.Contains(r, "copied") {
				t.Fatal(r)
			}
			follower := user.follow()
			user.source.Script(`ALTER TABLE customers ADD luck float8 DEFAULT random(); TRUNCATE customers CASCADE;
				INSERT INTO customers VALUES (1, 'a'); INSERT INTO orders VALUES (1, 1)`)
			follower.eventually(p.compare)
			user.run("refresh")
			p.same()
			p.target.Want("SELECT tgenabled FROM pg_trigger WHERE tgname = 'edited'", "O")
			user.start("drop").exits(0)
			p.leftNothing()
		})
	}
}

// The scripts that check prints are run as they are.
func TestCheckReportsAllAndItsFixesWork(t *testing.T) {
	p := shared(t, "postgres", threeRows+`CREATE TABLE hidden (id int PRIMARY KEY); INSERT INTO hidden VALUES (1), (2);
		ALTER TABLE hidden ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON hidden USING (id = 1);
		CREATE TABLE keyless (n int); CREATE TABLE odd (id int PRIMARY KEY, at point)`)
	p.target.Exec("CREATE TABLE odd (id int PRIMARY KEY, at date)")
	_, user := p.role("")
	r := user.start("check").exits(1, "may not read the log", "may not read public.hidden", "row-level security",
		"may not create a publication",
		"does not own public.", "no replica identity", "cannot hold the source's point", "max_slot_wal_keep_size",
		"may not create the schema millrace", "may not write to the target's public.odd")
	p.leftNothing()
	p.target.Want("SELECT count(*) FROM pg_namespace WHERE nspname = 'millrace'", "0")
	user.start("sync").exits(2)

	var report struct {
		Problems []struct {
			Level, Problem, Fix string
			Tables              []string
		}
		Scripts []struct{ Location, SQL string }
	}
	must(t, json.Unmarshal([]byte(r.stdout.String()), &report))
	for _, found := range report.Problems {
		if strings.Contains(found.Problem, "may not read public") && len(found.Tables) != 4 {
			t.Error("one cause has several findings:", found)
		}
		if strings.Contains(found.Problem, "cannot hold") {
			p.target.Exec(found.Fix) // which may lose data, and so is in no script
		}
	}
	for _, script := range report.Scripts {
		db := p.source
		if strings.HasSuffix(script.Location, p.target.Name) {
			db = p.target
		}
		db.Script(script.SQL)
	}
	p.source.Want("SELECT count(*) FROM pg_class WHERE relowner <> 10 AND relnamespace = 'public'::regnamespace", "0")
	user.start("check").exits(0)
	user.run("sync")
	p.same()
}

func TestRowSecurityCannotThinACopy(t *testing.T) {
	p := shared(t, "postgres", threeRows+"CREATE TABLE polled AS TABLE t")
	role, user := p.role("REPLICATION")
	user.target = p.target
	p.source.Exec("ALTER DATABASE " + p.source.Name + " OWNER TO " + role + "; ALTER TABLE t OWNER TO " + role +
		"; ALTER TABLE polled OWNER TO " + role)
	user.sync()
	for _, table := range []string{"polled", "t"} {
		p.source.Exec("ALTER TABLE " + table + " ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
		user.start(map[string]string{"polled": "sync", "t": "refresh --tables t"}[table]).exits(2, "row-level security")
		p.same()
		p.source.Exec("ALTER TABLE " + table + " DISABLE ROW LEVEL SECURITY")
	}
}

func TestPublicationOfADBA(t *testing.T) {
	p := shared(t, "postgres", threeRows)
	role, user := p.role("REPLICATION")
	user.target = p.target
	name := " --name " + role
	p.source.Exec("GRANT SELECT ON t TO " + role + "; CREATE PUBLICATION millrace_" + role +
		" FOR TABLE t WHERE (id > 1)")
	user.start("sync"+name).exits(2, "only some rows or columns")
	p.source.Exec("ALTER PUBLICATION millrace_" + role + " SET TABLE t")
	user.sync(name)
	p.source.Exec("DELETE FROM t WHERE id = 1")
	user.did("sync"+name, "public.t deleted 1")
	user.start("drop" + name).exits(0)
	p.source.Want("SELECT slot_name"+slots+" UNION ALL SELECT pubname FROM pg_publication", "millrace_"+role)
}

// mendSource runs the one script of a check as an administrator.
func mendSource(admin *testenv.DB, check *process) {
	check.t.Helper()
	var report struct{ Scripts []struct{ SQL string } }
	must(check.t, json.Unmarshal([]byte(check.exits(1).stdout.String()), &report))
	if len(report.Scripts) != 1 {
		check.t.Fatal(report)
	}
	admin.Script(report.Scripts[0].SQL)
}

func TestScriptMendsAFilteredPublicationThatLacksATable(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	name := " --name " + p.source.Name
	p.source.Exec("CREATE PUBLICATION millrace_" + p.source.Name + " FOR TABLE t WHERE (id > 1)")
	mendSource(p.source, p.start("check"+name))
	p.sync(name)
	p.same()
}

func TestScriptLeavesANewTableWithItsOwner(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	role, user := p.role("REPLICATION")
	user.target = p.target
	p.source.Exec("ALTER DATABASE " + p.source.Name + " OWNER TO " + role + "; ALTER TABLE t OWNER TO " + role)
	user.run("sync --tables t")
	mendSource(p.source, user.start("check"))
	p.source.Want("SELECT relowner FROM pg_class WHERE oid = 'u'::regclass", "10")
	user.sync()
	p.source.Exec("INSERT INTO u VALUES (2, 'b')")
	user.did("sync", "public.u inserted 1")
	p.same()
}
