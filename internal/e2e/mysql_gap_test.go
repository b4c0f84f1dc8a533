package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// purge leaves the server only a new, empty binlog.
func purge(t *testing.T, db *testenv.DB) {
	db.Exec("FLUSH BINARY LOGS")
	// A file stays while a reader or a checkpoint holds it.
	testenv.Eventually(t, func() error {
		files := db.Query("SHOW BINARY LOGS")
		db.Exec("PURGE BINARY LOGS TO '" + files[len(files)-1][0] + "'")
		if len(files) > 1 {
			return fmt.Errorf("%d binlogs are left", len(files))
		}
		return nil
	})
}

// One server goes through all of this, as each takes seconds to set up.
func TestBinlogContinuity(t *testing.T) {
	eachMySQL(t, func(t *testing.T, engine string) {
		server := testenv.OwnMySQL(t, engine)
		p := newPair(t, server.Database(t), testenv.New(t, "sqlite"))
		p.source.Script(threeRows)
		p.sync()
		serial := 10
		insert := func() string {
			serial++
			return fmt.Sprintf("INSERT INTO t VALUES (%d, 'new');", serial)
		}
		goesOn := func() {
			t.Helper()
			p.source.Exec(insert())
			if got := p.sync().String(); strings.Contains(got, "copied") || !strings.Contains(got, "inserted") {
				t.Fatal(got)
			}
		}
		stops := func(cause string) {
			t.Helper()
			p.start("sync").exits(3, cause, "--on-gap refresh")
			p.sync("--on-gap refresh")
			goesOn()
		}

		// The GTIDs show that nothing was in the files that are gone.
		purge(t, p.source)
		goesOn()
		p.source.Exec(insert())
		purge(t, p.source)
		stops("has purged")

		// The new log grows past the position, in a file of the same name.
		reset := map[string]string{"mariadb": "RESET MASTER;", "mysql": "RESET BINARY LOGS AND GTIDS;"}[engine]
		p.source.Exec(reset)
		stops("reset or restored")
		p.source.Exec(reset + insert() + insert() + insert())
		stops("reset or restored")

		p.source.Via(p.source.URL).Exec("SET SESSION binlog_format = 'STATEMENT';" + insert())
		stops("binlog_format other than ROW")
		elsewhere := server.Database(t)
		elsewhere.Exec("SET SESSION binlog_format = 'STATEMENT';" + threeRows)
		goesOn()
		middle := server.Database(t)
		middle.Exec("CREATE PROCEDURE far() DELETE FROM " + p.source.Name + ".t WHERE id = 1")
		elsewhere.Exec("CREATE TRIGGER far AFTER INSERT ON t FOR EACH ROW CALL " + middle.Name +
			".far(); INSERT INTO t VALUES (9, '')")
		stops("binlog_format other than ROW")

		p.source.Exec("SET GLOBAL binlog_row_metadata = 'MINIMAL';" + insert())
		p.start("sync").exits(2, "binlog_row_metadata = 'FULL'")
		p.source.Exec("SET GLOBAL binlog_row_metadata = 'FULL'")
		p.start("sync").exits(0, "was not FULL")
		p.same()

		// An XA transaction is prepared before a position, or before the first copy, and committed after.
		xa := p.source.Via(p.source.URL)
		xa.Exec("XA START 'late';" + insert() + "XA END 'late'; XA PREPARE 'late'")
		p.source.Exec("FLUSH BINARY LOGS")
		goesOn()
		fresh := newPair(t, p.source, testenv.New(t, "sqlite"))
		fresh.sync()
		xa.Exec("XA COMMIT 'late'")
		fresh.did("sync", p.source.Name+".t inserted 1")
		goesOn()

		follower := p.follow()
		server.Crash()
		must(t, server.Start())
		p.source.Exec(insert())
		follower.eventually(p.compare)
		follower.interrupt().exits(0)

		// The type of the last event with rows becomes one that no server writes yet.
		p.source.Exec("SET GLOBAL binlog_checksum = NONE;" + insert())
		files := p.source.Query("SHOW BINARY LOGS")
		file := files[len(files)-1][0]
		var offset int
		for _, e := range p.source.Query("SHOW BINLOG EVENTS IN '" + file + "'") {
			if strings.HasPrefix(e[2], "Write_rows") {
				_, _ = fmt.Sscan(e[1], &offset)
			}
		}
		f, err := os.OpenFile(filepath.Join(server.DataDir(), file), os.O_WRONLY, 0)
		must(t, err)
		_, err = f.WriteAt([]byte{99}, int64(offset+4))
		must(t, err, f.Close())
		stops("event of the type 99")

		// The GTIDs of earlier days say nothing of the transactions without one.
		if engine == "mysql" {
			p.source.Exec("SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE; " +
				"SET GLOBAL gtid_mode = OFF")
			goesOn()
			p.source.Exec("FLUSH BINARY LOGS")
			p.sync()
			p.source.Exec(insert() + "SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode = ON_PERMISSIVE; " +
				"SET GLOBAL gtid_mode = ON")
			purge(t, p.source)
			stops("has purged")
		}
	})
}

func TestBinlogOfAnotherServer(t *testing.T) {
	eachMySQL(t, func(t *testing.T, engine string) {
		primary := testenv.OwnMySQL(t, engine)
		replica := testenv.OwnMySQL(t, engine, "log_slave_updates = 1")
		p := newPair(t, primary.Database(t), testenv.New(t, "sqlite"))
		p.source.Script(threeRows)
		p.sync("--name moved")
		p.source.Exec("DELETE FROM t WHERE id = 1")
		p.sync("--name moved")

		stranger := testenv.SharedMySQL(t, engine).Database(t)
		stranger.Script(threeRows)
		newPair(t, stranger, p.target).start("sync --name moved").exits(3, "another server")

		follow := map[string]string{
			"mariadb": "CHANGE MASTER TO master_host = '127.0.0.1', master_port = %d, master_user = 'admin', " +
				"master_password = '%s', master_use_gtid = slave_pos",
			"mysql": "CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', source_port = %d, " +
				"source_user = 'admin', source_password = '%s', source_auto_position = 1, source_ssl = 1",
		}[engine]
		replica.Admin(t).Exec("FLUSH BINARY LOGS;" + fmt.Sprintf(follow, primary.Port, testenv.Password) +
			"; START REPLICA")
		p.source.Exec("UPDATE t SET v = 'before' WHERE id = 2")
		promoted := newPair(t, p.source.Via(replica.URL(p.source.Name)), p.target)
		promoted.source.Await("SELECT v FROM t WHERE id = 2", "before")
		primary.Crash()
		promoted.source.Exec("STOP REPLICA; INSERT INTO t VALUES (4, 'after')")
		promoted.did("sync --name moved", p.source.Name+".t inserted 1 updated 1")
		promoted.source.Exec("DELETE FROM t WHERE id = 3")
		promoted.did("sync --name moved", p.source.Name+".t deleted 1")
		promoted.same()
	})
}

func TestMySQLSilentNetwork(t *testing.T) {
	t.Parallel()
	direct := between(t, "mariadb", "mysql", threeRows)
	from, err := direct.source.Server.Proxy()
	must(t, err)
	to, err := direct.target.Server.Proxy()
	must(t, err)
	p := newPair(t, direct.source.Via(from.Route(direct.source.URL)), direct.target.Via(to.Route(direct.target.URL)))
	follower := p.follow("--timeout 2s")
	for i, proxy := range []*testenv.Proxy{from, to} {
		t.Cleanup(proxy.Cut)
		must(t, proxy.Freeze())
		direct.source.Exec(fmt.Sprint("DELETE FROM t WHERE id = ", i+1))
		follower.says([]*testenv.DB{p.source, p.target}[i].Name + " has not answered for 2s")
		must(t, proxy.Mend())
		follower.eventually(direct.compare)
	}
}

func TestMySQLCheck(t *testing.T) {
	t.Parallel()
	server := testenv.OwnMySQL(t, "mariadb", "binlog_format = MIXED", "binlog_row_metadata = NO_LOG",
		"binlog_row_image = MINIMAL", "binlog_expire_logs_seconds = 3600", "binlog_do_db = other")
	p := newPair(t, server.Database(t), testenv.New(t, "sqlite"))
	p.source.Script(threeRows)
	p.start("check").exits(1, "binlog_format = 'ROW'", "binlog_row_metadata = 'FULL'", "binlog_row_image = 'FULL'",
		"longer than 1h0m0s", "out of the log")
	p.start("sync").exits(2, "binlog_format")

	server.Stop()
	must(t, server.Configure("skip_log_bin"), server.Start())
	p.start("check").exits(1, "log_bin is OFF", "--capture hash")
	p.sync("--capture hash")
	p.source.Exec("UPDATE t SET v = NULL WHERE id = 1")
	p.did("sync --capture hash", p.source.Name+".t updated 1")
}

// The fixes that check prints are all that a user needs, on both ends.
func TestMySQLGrants(t *testing.T) {
	eachMySQL(t, func(t *testing.T, engine string) {
		admin := between(t, engine, engine,
			threeRows+
				`CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
			INSERT INTO child VALUES (1, 1), (2, 2); CREATE TABLE flat (n INT) ENGINE = MyISAM`)
		user := "u" + admin.source.Name
		admin.source.Exec(fmt.Sprintf(
			"CREATE USER %s IDENTIFIED BY '%s'; GRANT SELECT ON %s.* TO %[1]s; GRANT SELECT ON %[4]s.* TO %[1]s", user,
			testenv.Password, admin.source.Name, admin.target.Name))
		p := newPair(t, admin.source.As(user), admin.target.As(user))
		out := p.start("check").exits(1, "REPLICATION CLIENT, REPLICATION SLAVE", "LOCK TABLES",
			"INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, CREATE TEMPORARY TABLES").stdout.String()
		var report struct{ Scripts []struct{ SQL string } }
		must(t, json.Unmarshal([]byte(out), &report))
		for _, script := range report.Scripts {
			admin.source.Exec(script.SQL)
		}
		p.start("check").exits(0)
		p.run("sync")
		admin.source.Exec("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD w INT")
		p.did("sync", admin.source.Name+".t deleted 1")
		p.run("refresh")
		admin.same()
	})
}
