package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/testenv"
)

// events has no key, so a new partition of it has no replica identity.
const events = `CREATE TABLE ev (day int, v int) PARTITION BY LIST (day);
	CREATE TABLE ev_1 PARTITION OF ev FOR VALUES IN (1); ALTER TABLE ev_1 REPLICA IDENTITY FULL; INSERT INTO ev
		VALUES (1, 1);`

func newDay(day int) string {
	return fmt.Sprintf(
		"CREATE TABLE ev_%d PARTITION OF ev FOR VALUES IN (%[1]d); ALTER TABLE ev_%[1]d REPLICA IDENTITY FULL;", day)
}

// newDayWithoutIdentity fails if the partition is published.
const newDayWithoutIdentity = "CREATE TABLE ev_9 PARTITION OF ev FOR VALUES IN (9); INSERT INTO ev VALUES (9, 1); " +
	"UPDATE ev SET v = v + 1;"

func TestKeylessTableIsPublishedByItsPartitions(t *testing.T) {
	p := shared(t, "postgres", events)
	p.sync()

	// A partition that is made ahead of its rows joins without a copy.
	p.source.Exec(newDay(2))
	p.did("sync", "")
	p.source.Exec("INSERT INTO ev VALUES (2, 1); UPDATE ev SET v = 2")
	p.did("sync", "public.ev inserted 1 updated 2")

	// The log lacks the rows of one that is not.
	p.source.Exec(newDay(3) + "INSERT INTO ev VALUES (3, 1)")
	p.did("sync", "public.ev copied 3")

	publication := p.source.Text("SELECT slot_name" + slots)
	p.source.Script(fmt.Sprintf(
		"ALTER PUBLICATION %s DROP TABLE ev_2; DELETE FROM ev_2; ALTER PUBLICATION %[1]s ADD TABLE ev_2", publication))
	p.start("sync").exits(3, "taken out of the publication")
	p.sync("--on-gap refresh")

	p.source.Exec(newDayWithoutIdentity)
	p.sync()
}

func TestTableThatGainsAKeyIsPublishedByItsRoot(t *testing.T) {
	const listing = "SELECT prrelid::regclass FROM pg_publication_rel"
	// A run may be killed after any step of the change.
	for name, done := range map[string]string{
		"at once":           "",
		"without any entry": "ALTER PUBLICATION %s DROP TABLE ev_1",
		"with the root":     "ALTER PUBLICATION %s SET TABLE ev",
	} {
		t.Run(name, func(t *testing.T) {
			p := shared(t, "postgres", events)
			p.sync()
			p.source.Want(listing, "ev_1")
			p.source.Exec("ALTER TABLE ev ADD PRIMARY KEY (day, v)")
			if done != "" {
				p.source.Exec(fmt.Sprintf(done, p.source.Text("SELECT slot_name"+slots)))
			}
			p.source.Exec("INSERT INTO ev VALUES (1, 2)")
			p.did("sync", "public.ev copied 2")
			p.source.Want(listing, "ev")

			p.source.Exec("CREATE TABLE ev_2 PARTITION OF ev FOR VALUES IN (2); INSERT INTO ev VALUES (2, 1)")
			p.source.Exec("UPDATE ev SET v = 7 WHERE day = 2")
			p.did("sync", "public.ev inserted 1 updated 1")
			p.same()
		})
	}
}

func TestPartitionThatADBAHasNotPublishedStopsTheSync(t *testing.T) {
	p := shared(t, "postgres", events+threeRows)
	name := "dba_" + p.source.Name
	sync := "sync --name " + name
	p.source.Exec("CREATE PUBLICATION millrace_" + name + " FOR TABLE ev_1, t")
	add := func(day int) string {
		return fmt.Sprintf(`ALTER PUBLICATION "millrace_%s" ADD TABLE public.ev_%d`, name, day)
	}

	following := p.follow("--name", name)
	p.source.Exec(newDay(2))
	following.says("public.ev is not in the publication").exits(2, "ADD TABLE public.ev_2")
	p.source.Exec("INSERT INTO ev VALUES (2, 2), (2, 3); UPDATE ev SET day = 2 WHERE day = 1")
	p.start(sync).exits(2, "ADD TABLE public.ev_2")
	p.source.Exec(add(2))
	p.did(sync, "public.ev copied 3")
	p.target.Want("SELECT 10 * day + v FROM ev ORDER BY 1", "21 22 23")

	// A partition that is added ahead of its rows needs no copy.
	p.source.Exec(newDay(3))
	p.start(sync).exits(2, "ADD TABLE public.ev_3")
	p.source.Exec(add(3))
	p.did(sync, "")
	p.source.Exec("INSERT INTO ev VALUES (3, 1)")
	p.did(sync, "public.ev inserted 1")

	// A key leaves the DBA's listing as it is.
	p.source.Exec("ALTER TABLE ev ADD PRIMARY KEY (day, v)")
	p.did(sync, "public.ev copied 4")
	p.source.Exec(newDay(4))
	p.start(sync).exits(2, "ADD TABLE public.ev_4")
	p.source.Exec("INSERT INTO ev VALUES (4, 1);" + add(4))
	p.did(sync, "public.ev copied 1")
	p.same()
}

func TestKeylessPartitionsThroughAHub(t *testing.T) {
	p := shared(t, "postgres", events)
	h := startHub(t)
	h.apply(channelTo("c", "", p.source, p.target))
	h.equal(p.source, p.target)
	p.source.Exec(newDay(2) + "INSERT INTO ev VALUES (2, 1)")
	p.source.Exec(newDayWithoutIdentity)
	h.do("job suspend c.capture").exits(0)
	h.do("job resume c.capture").exits(0)
	h.equal(p.source, p.target)
}

// Earlier releases published partitioned tables through their root, and without generated columns.
func TestEarlierPublicationIsMadeSafeWithoutAGap(t *testing.T) {
	t.Parallel()
	p := newPair(t, testenv.Shared(t, 18).Database(t), testenv.New(t, "postgres"))
	name := "earlier_" + p.source.Name
	p.source.Script(events + threeRows + "ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION millrace_" + name +
		" FOR TABLE ev, t")
	sync := "sync --name " + name
	p.run(sync)
	p.source.Exec("COMMENT ON PUBLICATION millrace_" + name + " IS 'Millrace sync to a target'")

	p.source.Script(newDay(2) + "INSERT INTO ev VALUES (2, 1); DELETE FROM t WHERE id = 1")
	p.did(sync, "public.ev inserted 1, public.t deleted 1")
	p.source.Script("UPDATE ev SET v = 5; DELETE FROM t WHERE id = 2")
	p.did(sync, "public.ev updated 2, public.t deleted 1")

	p.source.Script(newDayWithoutIdentity +
		"ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * id) STORED; UPDATE t SET v = 'new'")
	p.run(sync)
	p.same()
}

func TestPartitionOfAnotherRoleIsPolled(t *testing.T) {
	p := shared(t, "postgres", "")
	role, user := p.role("REPLICATION")
	for _, db := range []*testenv.DB{p.source, p.target} {
		db.Exec("ALTER DATABASE " + db.Name + " OWNER TO " + role)
	}
	user.source.Script(events)
	user.sync()
	p.source.Exec(newDay(2))
	user.start("sync").exits(0, "only another role may publish")
	p.source.Exec("INSERT INTO ev VALUES (2, 1)")
	user.sync()
}

func TestScanReadsThePartitionsOfItsSnapshot(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t FOR
		VALUES IN (1);
		CREATE TABLE guest (id int PRIMARY KEY); INSERT INTO t VALUES (1); INSERT INTO guest VALUES (2)`)
	name := change.Name{Schema: "public", Table: "t"}
	snap, err := readAsStranger(t, db).Snapshot(t.Context(), []change.Name{name})
	must(t, err)
	defer snap.Close()
	rows := 0
	scan := func() error {
		return snap.Scan(t.Context(), snap.Table(name), "", func(b *change.Batch) error {
			rows += b.Len()
			return nil
		})
	}

	db.Exec("ALTER TABLE t ATTACH PARTITION guest FOR VALUES IN (2)")
	must(t, scan())
	if rows != 1 {
		t.Fatalf("the scan found %d rows", rows)
	}
	db.Exec("ALTER TABLE t DETACH PARTITION t1")
	if err := scan(); !problem.Is(err, problem.Stale) {
		t.Fatalf("a scan without one of its partitions ended with %v", err)
	}
}

func TestBacklogOfCompressedValuesIsBoundedOnTheSource(t *testing.T) {
	p := own(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE big (id int PRIMARY KEY, v text)",
		"log_temp_files = 0")
	p.configure("tables: [{name: t}, {name: big, exclude: [v]}]") // which spares only the target
	p.run("sync")
	// One transaction has 540 MB as text and 7 MB in the log. The rest makes the backlog long enough to be sliced.
	p.source.Script(`INSERT INTO big VALUES (0, repeat('x', 1000000)); INSERT INTO big SELECT g, v FROM big,
		generate_series(1, 540) g;
		CREATE TABLE other AS SELECT repeat('x', 1000) FROM generate_series(1, 20000); DROP TABLE other`)
	p.run("sync")
	p.target.Want("SELECT count(*) FROM big", "541")

	log, err := os.ReadFile(filepath.Join(p.source.Server.Dir, "log"))
	must(t, err)
	files := regexp.MustCompile(`temporary file: .* size (\d+)`).FindAllSubmatch(log, -1)
	if len(files) == 0 {
		t.Fatal("the backlog was not read by SQL")
	}
	for _, file := range files {
		if size, _ := strconv.Atoi(string(file[1])); size > 512<<20 {
			t.Fatalf("the source wrote a temporary file of %d bytes", size)
		}
	}
}

// sqlASCII makes a database that takes any bytes as text.
func sqlASCII(t *testing.T) *testenv.DB {
	admin := testenv.New(t, "postgres")
	name := admin.Name + "_ascii"
	admin.Exec("CREATE DATABASE " + name + " ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
	db := admin.Via(admin.Server.URL(name))
	db.Name = name
	return db
}

const memos = "CREATE TABLE memo (id int PRIMARY KEY, body text, tags text[], doc json); INSERT INTO memo " +
	"VALUES (1, 'plain');"

// strayBytes are in a text, an array and a document.
const strayBytes = `INSERT INTO memo VALUES (2, E'caf\351', NULL, NULL), (3, NULL, ARRAY[E'\351'], NULL),
	(4, NULL, NULL, E'"\351"');`

func TestStrayBytesAreCarriedWhereTheyFit(t *testing.T) {
	t.Parallel()
	p := newPair(t, sqlASCII(t), sqlASCII(t))
	const inHex = "SELECT encode(convert_to(concat(body, tags, doc), 'SQL_ASCII'), 'hex') FROM memo WHERE id > 1 " +
		"ORDER BY id"
	p.source.Exec(memos)
	p.run("sync")
	p.source.Exec(strayBytes)
	for _, command := range []string{"sync", "refresh", "sync --capture hash"} {
		p.run(command)
		p.target.Want(inHex, "636166e9 7be97d 22e922")
		p.start("compare").exits(0)
	}
}

func TestStrayBytesAreNamedAndParkedElsewhere(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		t.Parallel()
		p := newPair(t, sqlASCII(t), testenv.New(t, engine))
		p.source.Exec(memos)
		p.run("sync")
		p.source.Exec(strayBytes + "INSERT INTO memo VALUES (5, 'later')")
		p.start("sync").exits(3, "public.memo id=2")
		if parked := p.run("sync --on-error park").Parked; parked != 3 {
			t.Fatalf("%d changes are parked", parked)
		}
		p.target.Want("SELECT id FROM memo ORDER BY id", "1 5")
		if parked := p.run("refresh").Parked; parked != 3 {
			t.Fatalf("%d changes are parked after a refresh", parked)
		}
		p.target.Want("SELECT id FROM memo ORDER BY id", "1 5")
		p.source.Exec("UPDATE memo SET body = 'mended', tags = NULL, doc = NULL")
		if parked := p.run("refresh").Parked; parked != 0 {
			t.Fatalf("%d changes are parked after the values were mended", parked)
		}
		p.sync()
	}, "mariadb")
}

func TestStrayBytesNeverChangeInAFile(t *testing.T) {
	t.Parallel()
	source := sqlASCII(t)
	source.Exec(memos + strayBytes)
	into := func(format string) (*process, string) {
		folder := t.TempDir()
		return newPair(t, source, &testenv.DB{URL: format + ":" + folder}).start("sync --capture hash"), folder
	}
	for _, format := range []string{"jsonl", "parquet"} {
		refused, _ := into(format)
		refused.exits(3, "public.memo", "id=", "not UTF-8")
	}

	carried, folder := into("csv")
	carried.exits(0)
	var text strings.Builder
	must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path)
		if strings.HasSuffix(path, ".csv") {
			text.Write(data)
		}
		return err
	}))
	if strings.Count(text.String(), "\xe9") != 3 {
		t.Fatalf("%q", text.String())
	}
}

// A target's copy comes from the source itself, so it may meet a partition that the capture never sees.
func TestHubCopiesOnlyPartitionsThatItsCaptureKnows(t *testing.T) {
	p := shared(t, "postgres", threeRows+partitioned+`INSERT INTO parted VALUES (1);
		CREATE TABLE guest (id int PRIMARY KEY); INSERT INTO guest VALUES (11)`)
	h := startHub(t)
	h.apply(channelTo("c", "tables: [{name: parted}, {name: t}]", p.source, p.target))
	h.says("c.integrate.c0: caught up")
	h.do("job suspend c.capture").exits(0)
	h.do("job suspend c.integrate.c0").exits(0)
	p.source.Exec(
		"ALTER TABLE parted ATTACH PARTITION guest FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (4, 'd')")

	// Both tables are copied again, in one snapshot.
	p.target.Exec("DROP TABLE parted, t")
	h.do("job resume c.integrate.c0").exits(0)
	h.says("copied public.t: 4 rows")

	p.source.Exec("ALTER TABLE parted DETACH PARTITION guest")
	h.do("job resume c.capture").exits(0)
	p.target.Await("SELECT id FROM parted", "1")
}

func TestBacklogIsStreamedWhereItsFileHasNoBound(t *testing.T) {
	p := own(t, "", "log_statement = all")
	p.source.Exec("CREATE ROLE app LOGIN REPLICATION PASSWORD '" + testenv.Password + "'; ALTER DATABASE " +
		p.source.Name + " OWNER TO app")
	user := newPair(t, p.source.As("app"), p.target)
	user.source.Exec(threeRows)
	user.sync()
	readsBySQL := func() bool {
		user.source.Exec(`UPDATE t SET v = v || '.';
			CREATE TABLE other AS SELECT repeat('x', 1000) FROM generate_series(1, 20000); DROP TABLE other`)
		user.sync()
		log, err := os.ReadFile(filepath.Join(p.source.Server.Dir, "log"))
		must(t, err)
		return strings.Contains(string(log), "pg_logical_slot_get_binary_changes")
	}
	if readsBySQL() {
		t.Fatal("a role without a limit read its backlog into a temporary file")
	}
	p.source.Exec("ALTER ROLE app SET temp_file_limit = '512MB'")
	if !readsBySQL() {
		t.Fatal("a role with a limit streamed its backlog")
	}
}
