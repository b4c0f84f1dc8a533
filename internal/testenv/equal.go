package testenv

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Column is a column to compare. Its Type is a PostgreSQL type's name, or "nested". Across
// engines it decides which spellings of a value are the same.
type Column struct{ Name, Type string }

// Quote quotes a name.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Table spells a table as the engine names its copy. The schema public is the default one.
func (db *DB) Table(schema, name string) string {
	switch {
	case schema == "public":
		return Quote(name)
	case db.Engine == "sqlite":
		return Quote(schema + "." + name)
	}
	return Quote(schema) + "." + Quote(name)
}

func (db *DB) expression(c Column, exact bool) string {
	name := Quote(c.Name)
	switch {
	case IsMySQL(db.Engine):
		return mysqlExpression(c, exact)
	case db.Engine == "iceberg":
		return (&DB{Engine: "duckdb"}).expression(c, exact)
	case !exact && c.Type == "nested" && db.Engine != "sqlite":
		return "CAST(to_json(" + name + ") AS text)"
	case !exact && c.Type == "money" && db.Engine == "postgres":
		return name + "::numeric"
	case db.Engine == "postgres" || db.Engine == "duckdb" && strings.HasPrefix(c.Type, "float"):
		return name
	case c.Type == "timestamptz" && db.Engine == "duckdb":
		return fmt.Sprintf("if(typeof(%s) <> 'VARCHAR' AND isfinite(try_cast(%[1]s AS TIMESTAMPTZ)), "+
			"make_timestamp(epoch_us(try_cast(%[1]s AS TIMESTAMPTZ)))::VARCHAR || '+00', %[1]s::VARCHAR)", name)
	case c.Type == "bytea" || c.Type == "geometry":
		return `CASE WHEN ` + name + ` IS NOT NULL THEN '\x' || lower(hex(` + name + `)) END`
	case db.Engine == "sqlite":
		return "+" + name
	}
	return name + "::VARCHAR"
}

var idleZeros = regexp.MustCompile(`(\.\d*[1-9])0*$|\.0+$`)

// canonical removes the differences of spelling between engines.
func canonical(c Column, v string) string {
	switch {
	case v == Null:
	case c.Type == "nested":
		return canonicalNested(v)
	case c.Type == "interval":
		return canonicalInterval(v)
	case c.Type == "bool":
		return strconv.FormatBool(v == "t" || v == "1" || v == "true")
	case c.Type == "float4" || c.Type == "float8":
		bits := map[string]int{"float4": 32, "float8": 64}[c.Type]
		if f, err := strconv.ParseFloat(v, bits); err == nil {
			if f == 0 {
				return "0" // SQLite has no negative zero
			}
			return strconv.FormatFloat(f, 'g', -1, bits)
		}
	case c.Type == "numeric" || c.Type == "money":
		if r, ok := new(big.Rat).SetString(v); ok {
			return r.String()
		}
	case c.Type == "date" || strings.HasPrefix(c.Type, "timestamp"):
		if strings.Contains(v, " (BC)") {
			v = strings.Replace(v, " (BC)", "", 1) + " BC"
		}
		// MySQL prints no zone, and every digit of a second.
		return idleZeros.ReplaceAllString(strings.Replace(strings.Replace(v, "+00:00", "", 1), "+00", "", 1), "$1")
	case c.Type == "time":
		return idleZeros.ReplaceAllString(v, "$1")
	}
	return v
}

// canonicalNested rewrites the JSON of an array, a composite or a map, which may come as a JSON string of that.
func canonicalNested(text string) string {
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	var value any
	if in.Decode(&value) != nil {
		return text
	}
	if inner, quoted := value.(string); quoted {
		return canonicalNested(inner)
	}
	if object, ok := value.(map[string]any); ok && object["lower_bounds"] != nil {
		value = object["elements"] // PostgreSQL's own JSON leaves the bounds out
	}
	sorted, _ := json.Marshal(value)
	return string(sorted)
}

var (
	intervalClock = regexp.MustCompile(`([+-]?)(\d+):(\d+):([\d.]+)`)
	intervalPart  = regexp.MustCompile(`(-?[\d.]+) ?(year|Y|mon|M|day|D|H|S)`)
)

// canonicalInterval gives the months, days and seconds of an interval in ISO 8601, or as an engine prints it.
func canonicalInterval(text string) string {
	date, clock, _ := strings.Cut(intervalClock.ReplaceAllString(text, "T${1}${2}H${1}${3}M${1}${4}S"), "T")
	sum := func(text string, factors map[string]int64) string {
		total := new(big.Rat)
		for _, part := range intervalPart.FindAllStringSubmatch(text, -1) {
			n, _ := new(big.Rat).SetString(part[1])
			total.Add(total, n.Mul(n, big.NewRat(factors[part[2]], 1)))
		}
		return total.RatString()
	}
	months := sum(date, map[string]int64{"year": 12, "Y": 12, "mon": 1, "M": 1})
	days := sum(date, map[string]int64{"day": 1, "D": 1})
	return months + " " + days + " " + sum(clock, map[string]int64{"H": 3600, "M": 60, "S": 1})
}

func (db *DB) dump(table string, columns []Column, exact bool) ([]string, error) {
	terms := make([]string, len(columns))
	for i, c := range columns {
		terms[i] = db.expression(c, exact)
	}
	rows, err := db.Try("SELECT " + strings.Join(terms, ", ") + " FROM " + table)
	lines := make([]string, len(rows))
	for i, row := range rows {
		for j := range row {
			if !exact {
				row[j] = canonical(columns[j], row[j])
			}
		}
		lines[i] = fmt.Sprintf("%q", row)
	}
	slices.Sort(lines)
	return lines, err
}

// SameTable compares a table's rows in two databases, and returns how many there are.
func SameTable(source, target *DB, schema, name string, columns []Column) (int, error) {
	from := source.Table(schema, name)
	exact := source.Engine == target.Engine
	if source.Engine == "postgres" &&
		source.Text("SELECT relkind FROM pg_class WHERE oid = $x$"+from+"$x$::regclass") == "r" {
		from = "ONLY " + from
	}
	want, err := source.dump(from, columns, exact)
	if err != nil {
		return 0, err
	}
	got, err := target.dump(target.Table(schema, name), columns, exact)
	if err != nil {
		return 0, fmt.Errorf("%s.%s: %w", schema, name, err)
	}
	for i := range max(len(want), len(got)) {
		if i >= len(want) || i >= len(got) || want[i] != got[i] {
			return 0, fmt.Errorf("%s.%s has %d rows at the source and %d in the target; the first to differ:\n"+
				"source %.600s\ntarget %.600s",
				schema, name, len(want), len(got), want[i:min(i+1, len(want))], got[i:min(i+1, len(got))])
		}
	}
	return len(want), nil
}

// Same compares every table of a database on a server with its copy.
func Same(source, target *DB) error {
	var rows [][]string
	if IsMySQL(source.Engine) {
		rows = source.mysqlColumns()
	} else {
		rows = source.Query(`SELECT n.nspname, c.relname, a.attname,
			CASE WHEN t.typtype = 'c' OR t.typname = 'hstore' OR t.typcategory = 'A' AND t.typdelim = ',' THEN 'nested'
				ELSE coalesce(b.typname, t.typname) END
		FROM pg_class c
		JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid AND attnum > 0
			AND NOT attisdropped
		JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type b ON b.oid = t.typbasetype
		WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.oid >= 16384 AND n.nspname <> 'millrace'
			ORDER BY 1, 2, attnum`)
	}
	if len(rows) == 0 {
		return fmt.Errorf("the source has no table to compare")
	}
	var columns []Column
	for i, row := range rows {
		columns = append(columns, Column{row[2], row[3]})
		if i+1 == len(rows) || !slices.Equal(rows[i+1][:2], row[:2]) {
			if _, err := SameTable(source, target, row[0], row[1], columns); err != nil {
				return err
			}
			columns = nil
		}
	}
	return nil
}
