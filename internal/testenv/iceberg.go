package testenv

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
)

//go:embed iceberg.py
var icebergProgram string

// icebergReader is one Python process for all tests of a package. It ends with its input.
var icebergReader struct {
	sync.Mutex
	requests *json.Encoder
	answers  *json.Decoder
}

// Iceberg returns the tables in a folder, as PyIceberg reads them. They take the SELECTs of DuckDB.
func Iceberg(t T, folder string) *DB {
	return &DB{t: t, Engine: "iceberg", URL: "iceberg:" + folder + "?age=0s", Name: folder}
}

func newIceberg(t testing.TB) *DB {
	t.Helper()
	needsClients(t)
	return Iceberg(t, filepath.Join(t.TempDir(), "a lake"))
}

// AtOneMoment returns the database as a reader sees it who wants all tables at one position of the source. Only a
// reader of Iceberg has to do anything for that.
func (db *DB) AtOneMoment() *DB {
	if db.Engine != "iceberg" {
		return db
	}
	consistent := *db
	consistent.atLastCycle = true
	return &consistent
}

func startIcebergReader() error {
	cmd := exec.Command(clientsPython(), "-c", icebergProgram)
	cmd.Stderr = os.Stderr
	in, failed := cmd.StdinPipe()
	out, err := cmd.StdoutPipe()
	if err := cmp.Or(failed, err, cmd.Start()); err != nil {
		return err
	}
	icebergReader.requests, icebergReader.answers = json.NewEncoder(in), json.NewDecoder(out)
	return nil
}

func (db *DB) tryIceberg(sql string) (rows [][]string, _ error) {
	icebergReader.Lock()
	defer icebergReader.Unlock()
	if icebergReader.requests == nil {
		if err := startIcebergReader(); err != nil {
			return nil, err
		}
	}
	var answer struct {
		Rows  [][]*string
		Error string
	}
	request := map[string]any{"warehouse": db.Name, "sql": sql, "at_last_cycle": db.atLastCycle}
	if err := icebergReader.requests.Encode(request); err != nil {
		return nil, err
	}
	if err := icebergReader.answers.Decode(&answer); err != nil {
		return nil, err
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	for _, cells := range answer.Rows {
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = *cmp.Or(cell, new(Null))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// clickHouseProgram prints the result of each query, and then the seconds that the last has taken.
const clickHouseProgram = `const chdb = require("chdb");
	let start;
	for (const sql of process.argv.slice(1)) {
		start = performance.now();
		process.stdout.write(chdb.query(sql, "TabSeparatedRaw"));
	}
	console.log((performance.now() - start) / 1000);`

func chdbModules() string { return filepath.Join(toolsDir(), "chdb", "node_modules") }

// ClickHouse has ClickHouse's engine answer queries, in which @NAME stands for a table in the default namespace of a
// warehouse's folder. It returns their rows as DB.Text does.
func ClickHouse(t testing.TB, warehouse string, queries ...string) string {
	t.Helper()
	NeedsServer(t)
	if _, err := os.Stat(chdbModules()); err != nil && os.Getenv("CI") == "" {
		t.Skip("chdb is missing; scripts/test installs it")
	}
	rows, _, err := AskClickHouse(warehouse, queries...)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

var tableMark = regexp.MustCompile(`@(\w+)`)

// AskClickHouse is ClickHouse outside a test. It also returns how long the last query has taken.
func AskClickHouse(warehouse string, queries ...string) (rows string, seconds float64, _ error) {
	cmd := exec.Command("node", "-e", clickHouseProgram)
	for _, sql := range queries {
		cmd.Args = append(cmd.Args, tableMark.ReplaceAllString(sql, "icebergLocal('"+warehouse+"/main/$1')"))
	}
	cmd.Dir = warehouse // the engine reads only below its working folder
	cmd.Env = append(os.Environ(), "NODE_PATH="+chdbModules())
	out, err := outputOf(cmd)
	if err != nil {
		return "", 0, err
	}
	lines := strings.Split(strings.ReplaceAll(out, "\t", "|"), "\n")
	seconds, err = strconv.ParseFloat(lines[len(lines)-1], 64)
	return strings.Join(lines[:len(lines)-1], " "), seconds, err
}
