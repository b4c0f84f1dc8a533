package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

// guide is a page of docs/guides, whose sections a test follows one by one. A block of sh is run, and one of
// yaml or python is saved under the name in its first line. Only these are replaced first: the hosts db1 and db2,
// each address on 127.0.0.1, and the pairs of texts that the test gives.
type guide struct {
	t *testing.T
	// page is the text as it is written, and sections are by heading.
	page     string
	sections map[string]string
	followed map[string]bool
}

var (
	guideBlock   = regexp.MustCompile("(?ms)^```(sh|yaml|python)\n(.*?)^```$")
	guideAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// guideHosts are the PostgreSQL servers of all guides.
type guideHosts struct{ db1, db2 *testenv.Server }

func (h guideHosts) open(t *testing.T, name string, pairs ...string) *guide {
	page, err := os.ReadFile("../../docs/guides/" + name + ".md")
	must(t, err)
	g := &guide{t: t, page: string(page), sections: map[string]string{}, followed: map[string]bool{}}
	pairs = append(pairs, "@db1/", fmt.Sprintf("@127.0.0.1:%d/", h.db1.Port), "@db2/",
		fmt.Sprintf("@127.0.0.1:%d/", h.db2.Port))
	for _, address := range guideAddress.FindAllString(g.page, -1) {
		pairs = append(pairs, address, freeAddress(t)) // the first pair for a text counts
	}
	for section := range strings.SplitSeq(strings.NewReplacer(pairs...).Replace(g.page), "\n## ") {
		heading, text, _ := strings.Cut(section, "\n")
		g.sections[heading] = text
	}
	t.Cleanup(func() {
		for heading, text := range g.sections {
			if !t.Failed() && !t.Skipped() && !g.followed[heading] && guideBlock.MatchString(text) {
				t.Errorf("no test follows %q", heading)
			}
		}
	})
	return g
}

// terminal is one bash in a folder of its own, so variables and background jobs last from section to section.
type terminal struct {
	*process
	guide *guide
	dir   string
	input io.Writer
	typed int
}

func (g *guide) terminal(env ...string) *terminal {
	t := g.t
	// The path of gpg's socket has to be short.
	dir, err := os.MkdirTemp("", "guide")
	must(t, err)
	r := &process{t: t, cmd: exec.Command("bash", "-eu", "-o", "pipefail"), exited: make(chan struct{})}
	r.cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "TMPDIR="+os.TempDir(), "HOME="+dir)
	for _, name := range []string{"PGPASSWORD", "MYSQL_PWD", "MILLRACE_ADMIN_PASSWORD"} {
		r.cmd.Env = append(r.cmd.Env, name+"="+testenv.Password)
	}
	r.cmd.Dir = dir
	r.cmd.Stdout = &r.stderr
	r.cmd.Stderr = &r.stderr
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.cmd.WaitDelay = time.Second
	input, err := r.cmd.StdinPipe()
	must(t, err, r.cmd.Start())
	go func() {
		defer close(r.exited)
		_ = r.cmd.Wait()
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-r.cmd.Process.Pid, syscall.SIGKILL)
		<-r.exited
		stop := exec.Command("gpgconf", "--kill", "gpg-agent")
		stop.Env = r.cmd.Env
		_ = stop.Run()
		_ = os.RemoveAll(dir)
		if strings.Contains(r.stderr.String(), testenv.Password) {
			t.Error("the password was shown")
		}
		if t.Failed() {
			t.Log(r.stderr.String())
		}
	})
	return &terminal{process: r, guide: g, dir: dir, input: input}
}

// enter types commands. The function waits until all have passed, and returns what was printed.
func (s *terminal) enter(commands string) func() string {
	s.typed++
	from := len(s.stderr.String())
	end := fmt.Sprintf("[end of step %d]", s.typed)
	_, err := fmt.Fprintf(s.input, "{\n%s\n} </dev/null\necho '%s'\n", commands, end)
	must(s.t, err)
	return func() string {
		s.t.Helper()
		return s.says(end).stderr.String()[from:]
	}
}

func (s *terminal) begin(heading string) func() string {
	s.t.Helper()
	blocks := guideBlock.FindAllStringSubmatch(s.guide.sections[heading], -1)
	commands := ":\n"
	s.guide.followed[heading] = true
	if blocks == nil {
		s.t.Fatalf("the guide has nothing to do under %q", heading)
	}
	for _, block := range blocks {
		name, _, _ := strings.Cut(block[2], "\n")
		if block[1] != "sh" {
			must(s.t, os.WriteFile(filepath.Join(s.dir, strings.TrimPrefix(name, "# ")), []byte(block[2]), 0o600))
		} else {
			commands += block[2]
		}
	}
	return s.enter(commands)
}

// do follows a section, and returns what it printed. That and the page both have to hold the promised texts.
func (s *terminal) do(heading string, promised ...string) string {
	s.t.Helper()
	return s.shows(s.begin(heading)(), promised...)
}

func (s *terminal) shows(out string, promised ...string) string {
	s.t.Helper()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, text := range promised {
		if !strings.Contains(words(out), text) || !strings.Contains(words(s.guide.page), text) {
			s.t.Fatalf("the output or the guide lacks %q:\n%s", text, out)
		}
	}
	return out
}

func (s *terminal) read(name string) []byte {
	data, err := os.ReadFile(filepath.Join(s.dir, name))
	must(s.t, err)
	return data
}

// guideDatabase returns a database as its owner sees it, after it has been created unless the setup is empty.
func guideDatabase(t *testing.T, server *testenv.Server, name, owner, setup string) *testenv.DB {
	admin := server.Admin(t)
	db := admin.Via(server.URL(name)).As(owner)
	if setup != "" {
		admin.Via(admin.URL).Exec("CREATE DATABASE " + name + " OWNER " + owner)
		db.Exec(setup)
	}
	return db
}

// A guide's servers are its test's own, as it names their roles and databases.
func TestGuides(t *testing.T) {
	t.Parallel()
	hosts := guideHosts{testenv.Own(t, 0), testenv.Own(t, 0)}
	for _, server := range []*testenv.Server{hosts.db1, hosts.db2} {
		admin := server.Admin(t)
		for _, role := range []string{"app", "reader", "repl REPLICATION", "millrace REPLICATION"} {
			admin.Exec("CREATE ROLE " + role + " LOGIN PASSWORD '" + testenv.Password + "'")
		}
	}
	tests := map[string]func(*testing.T, string){
		"move-postgresql": hosts.move, "mysql-history": hosts.history, "partner-delta": hosts.partner,
		"two-sites": hosts.sites, "join-hubs": hosts.join, "alerts-failover": hosts.failover,
		"mysql-to-postgresql": hosts.convert, "lakehouse": hosts.lakehouse,
	}
	pages, err := filepath.Glob("../../docs/guides/*.md")
	must(t, err)
	if len(pages) != len(tests) {
		t.Fatalf("%d tests for the guides %v", len(tests), pages)
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

// keepWriting runs a statement again and again, until the function is called.
func keepWriting(t *testing.T, db *testenv.DB, sql string) (stop func()) {
	db = db.Via(db.URL)
	quit := make(chan struct{})
	failed := make(chan error, 1)
	go func() {
		var err error
		for pace := time.Tick(50 * time.Millisecond); err == nil; {
			select {
			case <-quit:
				close(failed)
				return
			case <-pace:
				_, err = db.Try(sql)
			}
		}
		failed <- err
	}()
	stop = sync.OnceFunc(func() {
		close(quit)
		if err := <-failed; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func (h guideHosts) move(t *testing.T, name string) {
	const order = "INSERT INTO orders (customer_id, total) VALUES (1 + floor(random() * 1000), 9.95)"
	old := guideDatabase(t, h.db1, "shop", "app", `CREATE TABLE customers (id serial PRIMARY KEY, visits int DEFAULT 0);
		CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
			customer_id int REFERENCES customers, total numeric(8,2) CHECK (total > 0));
		CREATE VIEW revenue AS SELECT sum(total) FROM orders; INSERT INTO customers (visits) SELECT 0
			FROM generate_series(1, 1000);`+order)
	moved := guideDatabase(t, h.db2, "shop", "app", "")
	stop := keepWriting(t, old,
		order+"; UPDATE customers SET visits = visits + 1 WHERE id = 1 + currval('orders_id_seq') % 1000")
	s := h.open(t, name).terminal()
	s.do("Prepare", "Ready to sync.")
	s.do("Copy")
	s.says("following changes")
	s.do("Rehearse", "Not carried over")
	done := s.begin("Cut over")
	s.says("Stop the application's writes to the source now")
	stop()
	if out := s.shows(done(), "Point the application at the target now"); strings.Count(out, "without limit") != 1 {
		t.Fatal("a warning is not given once:", out)
	}
	must(t, testenv.Same(old, moved))
	moved.Want("TABLE revenue", old.Text("TABLE revenue"))
	var proof struct{ Complete, Equal bool }
	must(t, json.Unmarshal(s.read("proof.json"), &proof))
	if !proof.Complete || !proof.Equal {
		t.Fatal(proof)
	}
	s.enter("wait $! || test $? = 3")()

	moved.Want(order+" RETURNING id", old.Text("SELECT max(id) + 1 FROM orders"))
	s.do("Keep the way back")
	must(t, testenv.Same(moved, old))
	s.do("Finish")
	newPair(t, old, moved).leftNothing()
	newPair(t, moved, old).leftNothing()
}

func (h guideHosts) history(t *testing.T, name string) {
	server := testenv.OwnMySQL(t, "mariadb")
	crm := server.Admin(t).Via(server.URL("mysql"))
	crm.Exec(`CREATE DATABASE crm; USE crm; CREATE TABLE customers (id int PRIMARY KEY, plan enum('free', 'trial',
		'pro'));
		CREATE TABLE notes (id int PRIMARY KEY, customer_id int, FOREIGN KEY (customer_id) REFERENCES customers (id)
			ON DELETE CASCADE);
		INSERT INTO customers VALUES (1, 'free'), (2, 'free'); INSERT INTO notes VALUES (1, 1), (2, 2)`)
	s := h.open(t, name, "@db3/", fmt.Sprintf("@127.0.0.1:%d/", server.Port), "-h db3",
		fmt.Sprint("--no-defaults -h 127.0.0.1 -P ", server.Port)).terminal("CDC_PASSWORD=other-" + testenv.Password)
	s.do("Prepare", "Ready to sync.")
	s.do("Sync")
	crm.Exec("UPDATE customers SET plan = 'trial' WHERE id = 1; UPDATE customers SET plan = 'pro' WHERE id = 1; " +
		"DELETE FROM customers WHERE id = 2")
	s.do("Sync")
	s.do("Look back", "id plan _valid_from _valid_to _active 1 free", "NULL t 2 free")
	s.do("Prove it", "The copy is right.")
	dw := testenv.File(t, "duckdb", filepath.Join(s.dir, "crm.duckdb"))
	dw.Want("SELECT id, plan::text, _active, _valid_to IS NULL FROM customers ORDER BY id, _seq",
		"1|free|false|false 1|trial|false|false 1|pro|true|true 2|free|false|false")
	dw.Want("SELECT id, _active FROM notes ORDER BY id", "1|true 2|false")
}

func (h guideHosts) lakehouse(t *testing.T, name string) {
	store := guideDatabase(t, h.db1, "market", "repl", `CREATE TABLE customers (id int PRIMARY KEY, email text);
		CREATE TABLE orders (id int PRIMARY KEY, customer_id int, placed_at timestamptz, total numeric(8,2));
		INSERT INTO customers VALUES (1, 'a@x'), (2, 'b@x');
		INSERT INTO orders VALUES (1, 1, '2026-01-05', 10), (2, 1, '2026-02-06', 2.5), (3, 2, '2026-02-07', 5)`)
	python := testenv.Python(t, "import sys; print(sys.executable)")
	s := h.open(t, name, "python3 ", python+" ").terminal("MASK_KEY=key")
	s.do("Say what is copied", "Ready to sync.")
	s.do("Copy")
	store.Exec("UPDATE orders SET total = 30 WHERE id = 3")
	s.do("Copy")
	s.do("Read it", "[Decimal('2.50'), Decimal('30.00')]")
	s.do("Read all tables at one moment", "customers 2 orders 3")
	s.do("Keep it current, and prove it", "The copy is right.")
}

func (h guideHosts) convert(t *testing.T, name string) {
	server := testenv.OwnMySQL(t, "mariadb")
	old := server.Admin(t).Via(server.URL("mysql"))
	old.Exec(`CREATE DATABASE store; USE store;
		CREATE TABLE Customers (Id int AUTO_INCREMENT PRIMARY KEY, Email varchar(50) UNIQUE, Vip boolean DEFAULT 1);
		CREATE TABLE Orders (Id int AUTO_INCREMENT PRIMARY KEY, Customer int REFERENCES Customers (Id)
			ON DELETE CASCADE);
		CREATE VIEW best_customers AS SELECT Email FROM Customers WHERE Vip;
		INSERT INTO Customers (Email) VALUES ('a'), ('b'); INSERT INTO Orders (Customer) VALUES (1), (2)`)
	s := h.open(t, name, "@db3/", fmt.Sprintf("@127.0.0.1:%d/", server.Port), "-h db3",
		fmt.Sprint("--no-defaults -h 127.0.0.1 -P ", server.Port)).terminal()
	s.do("Prepare", "not carried: view public.best_customers", "Ready to sync.")
	s.do("Copy")
	old.Exec("DELETE FROM Customers WHERE Id = 2")
	s.do("Port the rest", "No SQL:")
	s.do("Cut over", "Point the application at the target now")
	moved := guideDatabase(t, h.db2, "store", "app", "")
	moved.Want("INSERT INTO Customers (Email) VALUES ('c') RETURNING Id, Vip", "3|t")
	moved.Want("SELECT count(*), (SELECT count(*) FROM Orders) FROM best_customers", "2|1")
}

func (h guideHosts) partner(t *testing.T, name string) {
	billing := guideDatabase(t, h.db1, "billing", "postgres",
		`CREATE TABLE customers (id int PRIMARY KEY, name text, card text);
		CREATE TABLE invoices (id int PRIMARY KEY, cents int); CREATE TABLE salaries (id int PRIMARY KEY);
		INSERT INTO customers VALUES (1, 'Ann Onymous', '4111'); INSERT INTO invoices SELECT i, i
			FROM generate_series(1, 100) i;
		GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader; ALTER DATABASE billing
			SET default_transaction_read_only = on`)
	exchange := t.TempDir()
	g := h.open(t, name, "/srv/exchange", exchange)
	you := g.terminal()
	partner := g.terminal()
	partner.do("The partner makes a key")
	you.do("You make a key")
	must(t, os.WriteFile(filepath.Join(you.dir, "partner.asc"), partner.read("partner.asc"), 0o600),
		os.WriteFile(filepath.Join(partner.dir, "sender.asc"), you.read("sender.asc"), 0o600))
	you.do("Say what is sent")
	you.do("Send")
	partner.do("The partner receives")

	billing.Exec("SET default_transaction_read_only = off")
	billing.Exec("INSERT INTO invoices VALUES (101, 7); UPDATE invoices SET cents = 0 WHERE id < 3; " +
		"DELETE FROM invoices WHERE id BETWEEN 50 AND 52")
	you.do("Send")
	if out := partner.do("The partner receives"); !regexp.MustCompile(`invoices +\w+ +0 +1 +2 +3\n`).MatchString(out) {
		t.Fatal("the second night is not the changes alone:", out)
	}
	got := testenv.File(t, "sqlite", filepath.Join(partner.dir, "billing.db"))
	got.Want("SELECT * FROM invoices ORDER BY id", billing.Text("SELECT * FROM invoices ORDER BY id"))
	got.Want("SELECT * FROM customers", "1|Ann Onymous")
	got.Want("SELECT name FROM sqlite_master WHERE name = 'salaries'", "")
	must(t, filepath.WalkDir(exchange, func(path string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); err == nil && strings.Contains(entry.Name()+string(data), "invoices") {
			err = errors.New(path + " is in the clear")
		}
		return err
	}))
}

func (h guideHosts) sites(t *testing.T, name string) {
	paris := guideDatabase(t, h.db1, "crm", "repl",
		"CREATE TABLE customers (id serial PRIMARY KEY, name text); INSERT INTO customers (name) VALUES ('Ann'), "+
			"('Bob')")
	lyon := guideDatabase(t, h.db2, "crm", "repl", "SELECT")
	both := func(want string) {
		t.Helper()
		paris.Await("SELECT * FROM customers ORDER BY id", want)
		lyon.Await("SELECT * FROM customers ORDER BY id", want)
	}
	s := h.open(t, name).terminal()
	s.do("Give each site its own numbers")
	if out := s.do("Begin"); strings.Contains(out, "same keys") ||
		!strings.Contains(out, fmt.Sprintf(":%d/crm keeps its log", h.db2.Port)) {
		t.Fatal("want no warning of keys, and one that names Lyon's server:", out)
	}
	both("1|Ann 2|Bob")
	paris.Exec("UPDATE customers SET name = 'Anne' WHERE id = 1; INSERT INTO customers (name) VALUES ('Pia')")
	lyon.Exec("UPDATE customers SET name = 'Anna' WHERE id = 1; INSERT INTO customers (name) VALUES ('Luc')")
	out := s.do("See who lost", "public.customers id=1 paris lyon name=Anne")
	both("1|Anna 2|Bob 1000001|Pia 1000002|Luc")
	_, rows, _ := strings.Cut(out, "LOSING ROW")
	s.enter("ID=" + strings.Fields(rows)[0])()
	s.do("Bring a row back")
	s.do("Keep them equal")
	lyon.Exec("DELETE FROM customers WHERE id = 2")
	both("1|Anne 1000001|Pia 1000002|Luc")
}

func (h guideHosts) join(t *testing.T, name string) {
	const grant = "; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader"
	guideDatabase(t, h.db1, "people", "postgres",
		`CREATE TABLE customers (id int PRIMARY KEY, country text, email text);
		INSERT INTO customers VALUES (1, 'FR', 'a@x'), (2, 'DE', 'b@x'), (3, 'FR', 'c@x'), (4, 'IT', 'd@x')`+grant)
	guideDatabase(t, h.db2, "sales", "postgres",
		`CREATE TABLE orders (id int PRIMARY KEY, customer_id int, total numeric(8,2));
		INSERT INTO orders VALUES (1, 1, 10), (2, 1, 2.5), (3, 2, 5), (4, 3, 30), (5, 9, 99)`+grant)
	g := h.open(t, name)
	s := g.terminal("REPORTS_PASSWORD=" + testenv.Password + "2")
	s.do("Paris offers a view")
	s.do("Lyon takes Paris as a location")
	s.do("Join", "DE | 5.00 FR | 42.50")

	url := "postgres://admin:" + testenv.Password + "@" + guideAddress.FindString(g.sections["Join"]) + "/"
	psql := func(database, sql string) string {
		out, _ := h.db1.Command("psql", "-XAt", url+database, "-c", sql).CombinedOutput()
		return string(out)
	}
	for _, c := range [][3]string{
		{"default", "SELECT * FROM paris.customers ORDER BY id", "1|FR\n2|DE\n3|FR\n4|IT\n"},
		{"default", `\d "paris.public".customers`, "country|text"},
		{"default", "SELECT email FROM paris.people.customers", "you may not read people"},
		{"", "SELECT 1", "such as default, as the database"},
	} {
		if got := psql(c[0], c[1]); !strings.Contains(got, c[2]) {
			t.Errorf("%s\n got: %s\nwant: %s", c[1], got, c[2])
		}
	}
}

func (h guideHosts) failover(t *testing.T, name string) {
	const order = "INSERT INTO orders DEFAULT VALUES"
	orders := guideDatabase(t, h.db1, "orders", "millrace",
		"CREATE TABLE orders (id serial PRIMARY KEY, at timestamptz DEFAULT now());"+order)
	dw := guideDatabase(t, h.db2, "dw", "millrace", "SELECT")
	guideDatabase(t, h.db2, "hub", "millrace", "SELECT")
	url, pager := receiver(t)
	s := h.open(t, name, "lag: 60s", "lag: 1s").terminal("PAGER_URL=" + url)
	same := func() error { return testenv.Same(orders, dw) }
	// On a slow machine, lag may also have come and gone before.
	lastSays := func(status, about string) {
		t.Helper()
		s.eventually(func() error {
			text := pager.String()
			at := strings.LastIndex(text, about)
			if at < 0 || !strings.Contains(text[strings.LastIndex(text[:at], "{"):at], `"status":"`+status) {
				return fmt.Errorf("%s is not %s in %s", about, status, text)
			}
			return nil
		})
	}
	const lag = `"condition":"lag","channel":"orders","job":"orders.integrate.dw"`

	s.do("Start two nodes")
	hears(t, pager, `"status":"test"`)
	s.eventually(same)
	s.eventually(func() error {
		out := s.do("See where the jobs run")
		if !regexp.MustCompile(`\na .* ready .*orders.capture, orders.integrate.dw\nb .* ready `).MatchString(out) {
			return errors.New(out)
		}
		return nil
	})
	stop := keepWriting(t, orders, order)
	dw.Await("SELECT count(*) > 1 FROM orders", "t")
	s.do("Lose a node")
	lastSays("firing", `"condition":"node_down","node":"a"`)
	stop()
	orders.Exec(order)
	s.eventually(same)

	s.do("Fall behind")
	s.eventually(func() error {
		// A job that is being stopped may still apply a change.
		orders.Exec(order)
		if same() == nil {
			return errors.New("the suspended job goes on")
		}
		return nil
	})
	lastSays("firing", lag)
	s.do("Catch up", "The copy is right.")
	lastSays("resolved", lag)
	must(t, same())
	s.enter("millrace cluster remove a")()
	lastSays("resolved", `"condition":"node_down"`)
}
