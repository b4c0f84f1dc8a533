package dialect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
)

// For returns the dialect of an engine, as change.Table names it.
func For(engine string) (_ Dialect, known bool) {
	d, known := byEngine[engine]
	return d, known
}

var byEngine = map[string]Dialect{
	"postgres": postgres(),
	"millrace": hub(),
	"duckdb":   duckdb(),
	"mysql":    mysql(),
	"mariadb":  mysql(),
	"sqlite":   sqlite(),
	"trino":    trino(),
}

func commonKindsAnd(more ...change.Kind) []change.Kind {
	return slices.Concat(more, []change.Kind{
		change.Int, change.Decimal, change.Float, change.Text, change.Date, change.Timestamp, change.TimestampTZ,
	})
}

func postgres() Dialect {
	return Dialect{
		name:             "postgres",
		AnnotationsQuery: postgresAnnotations,
		EncodingQuery:    "SELECT current_setting('server_encoding')",
		quoteName:        syntax.QuoteName,
		refineColumn:     refinePostgresColumn,
		kinds:            commonKindsAnd(change.Bool, change.UUID, numericKey),
		hasNullsLast:     true,
		hasFreeNumerics:  true,
		textEquality:     "@",
		textOrder:        `(@ COLLATE "C")`,
		textFromOrder:    `(@ COLLATE "default")`,
		textBranch:       "@",
		toBigint:         "CAST(@ AS bigint)",
		widenSum:         "CAST(@ AS numeric)",
		isNull:           "(@ IS NULL)",
		toUTC:            "(@ AT TIME ZONE 'UTC')",
		fromUTC:          "(@ AT TIME ZONE 'UTC')",
		toTimestamp:      "CAST(@ AS timestamp)",
		indexQuery:       postgresIndexes,
		literals: map[change.Kind]template{
			change.Float:       "CAST('@' AS float8)",
			change.Date:        "DATE '@'",
			change.Timestamp:   "TIMESTAMP '@'",
			change.TimestampTZ: "TIMESTAMPTZ '@+00'",
			change.UUID:        "CAST('@' AS uuid)",
		},
	}
}

// postgresText includes VARCHAR, which is how a full cache describes its text.
var postgresText = regexp.MustCompile(`^(text|VARCHAR|character varying(\(\d+\))?)$`)

// refinePostgresColumn gives text the default collation, the only one that is sure to tell all texts apart. A column
// that names no collation may be a view's, or have a collation of the user's.
func refinePostgresColumn(t *term, c change.Column) {
	if t.kind != change.Text {
		return
	}
	if postgresText.MatchString(c.Native) && c.Collation != "" {
		t.indexable, t.collation = t.sql, c.Collation
	}
	// Otherwise a comparison adds the cast, and the expression no longer matches the key of GROUP BY.
	if c.Native != "text" {
		t.sql = "CAST(" + t.sql + " AS text)"
	}
	t.sql = "(" + t.sql + ` COLLATE "default")`
}

// hub is for another hub, whose SQL is PostgreSQL's, and whose text is always compared as bytes.
func hub() Dialect {
	d := postgres()
	d.EncodingQuery, d.AnnotationsQuery, d.indexQuery = "", "", ""
	d.textOrder = "@"
	d.textFromOrder = "@"
	d.refineColumn = func(t *term, c change.Column) {
		switch base := datum.TypeOf(c).Base; {
		case base == datum.Money:
			t.kind = opaque
		case t.kind == change.Text && base != datum.Text && base != datum.Varchar && base != datum.Bpchar:
			t.kind = opaque
		case t.kind == change.Text && base == datum.Bpchar:
			t.sql = "CAST(" + t.sql + " AS text)"
		}
	}
	return d
}

// duckdb is for a DuckDB file as a location, whose collations and types may differ from the engine's.
func duckdb() Dialect {
	d := postgres()
	d.name = "duckdb"
	d.hasFreeNumerics = false
	d.EncodingQuery, d.AnnotationsQuery, d.indexQuery = "", "", ""
	d.textOrder = "@"
	d.textFromOrder = "@"
	d.widenSum = "@"
	d.toUTC, d.fromUTC = "", ""
	d.refineColumn = func(t *term, c change.Column) {
		if c.Native != storageOf(c) {
			t.kind = opaque
		} else if t.kind == change.Text {
			t.sql = "(CAST(" + t.sql + ` AS VARCHAR) COLLATE "binary")`
		}
	}
	return d
}

func mysql() Dialect {
	const asBytes = "CAST(CONVERT(@ USING utf8mb4) AS BINARY)"
	return Dialect{
		name:             "mysql",
		AnnotationsQuery: mysqlAnnotations,
		quoteName:        func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" },
		refineColumn:     refineMySQLColumn,
		kinds:            commonKindsAnd(),
		hidesGroupKeys:   true,
		hasUnsigned:      true,
		coercesLiterals:  true,
		keepsCollation:   true,
		maxSortLength:    255,
		textEquality:     asBytes,
		textOrder:        asBytes,
		textFromOrder:    "CONVERT(@ USING utf8mb4)",
		textBranch:       "CONVERT(@ USING utf8mb4)",
		toBigint:         "CAST(@ AS SIGNED)",
		widenSum:         "@",
		toUTC:            "@",
		fromUTC:          "@",
		toTimestamp:      "CAST(@ AS DATETIME)",
		nullIsLeast:      true,
		indexQuery:       mysqlIndexes,
		unindexed:        "coalesce(@)",
		isNull:           "(@ <=> NULL)", // IS NULL also holds for the date 0000-00-00
		literals: map[change.Kind]template{
			change.Float:       "@",
			change.Date:        "DATE '@'",
			change.Timestamp:   "TIMESTAMP '@'",
			change.TimestampTZ: "TIMESTAMP '@'",
		},
	}
}

var (
	mysqlIndexedText = regexp.MustCompile(`^(var)?char\(`)
	// mysqlOddNumber matches the types whose values are not printed as plain numbers.
	mysqlOddNumber = regexp.MustCompile(`^(year|bit)\b|^[a-z]+(\([\d,]+\))?( unsigned)? zerofill`)
)

func refineMySQLColumn(t *term, c change.Column) {
	t.unsigned = t.kind == change.Decimal && (t.scale == 0 || strings.Contains(c.Native, "unsigned"))
	switch {
	case c.Type.Kind.Dated() && c.Remedy == "": // some of its dates are read as NULL
		t.kind = unknown
	case c.Type.Kind.Dated():
		t.scale = c.Type.Scale
		if c.Mapped { // a view does not tell its precision
			t.scale = 0
		}
	case c.Type.Kind == change.Float:
		t.sql = "(" + t.sql + " * 1e0)" // or too few digits are printed
	case mysqlOddNumber.MatchString(c.Native):
		t.sql = "(" + t.sql + " + 0)"
	case strings.HasPrefix(c.Native, "enum("):
		t.digits = 255
	case mysqlIndexedText.MatchString(c.Native):
		_, t.collation, _ = strings.Cut(c.Native, " COLLATE ")
		t.indexable = t.sql
		t.unicode = strings.HasPrefix(t.collation, "utf8mb4")
	}
}

var sqliteTextAffinity = regexp.MustCompile(`(?i)char|clob|text`)

func sqlite() Dialect {
	return Dialect{
		name:             "sqlite",
		AnnotationsQuery: sqliteAnnotations,
		EncodingQuery:    "SELECT encoding FROM pragma_encoding",
		Untyped:          true,
		NarrowSums:       true,
		quoteName:        syntax.QuoteName,
		kinds:            []change.Kind{change.Int, change.Text},
		hasNullsLast:     true,
		textEquality:     "(@ COLLATE BINARY)",
		textOrder:        "(@ COLLATE BINARY)",
		textFromOrder:    "@",
		textBranch:       "@",
		widenSum:         "@",
		isNull:           "(@ IS NULL)",
		// A column without text affinity turns the text that it is compared with into a number. A unary + stops that.
		refineColumn: func(t *term, c change.Column) {
			if t.kind == change.Text && !sqliteTextAffinity.MatchString(c.Native) {
				t.indexable = t.sql
				t.unicode = true
				t.sql = "(+" + t.sql + ")"
			}
		},
	}
}

func trino() Dialect {
	return Dialect{
		name:              "trino",
		NarrowSums:        true,
		quoteName:         syntax.QuoteName,
		kinds:             commonKindsAnd(change.Bool),
		hasNullsLast:      true,
		ieeeNaN:           true,
		keepsTimeZone:     true,
		offsetBeforeLimit: true,
		textEquality:      "@",
		textOrder:         "@",
		textFromOrder:     "@",
		textBranch:        "@",
		toBigint:          "CAST(@ AS bigint)",
		widenSum:          "@",
		isNull:            "(@ IS NULL)",
		toUTC:             "(@ AT TIME ZONE 'UTC')",
		literals: map[change.Kind]template{
			change.Decimal:     "DECIMAL '@'",
			change.Float:       "DOUBLE '@'",
			change.Date:        "DATE '@'",
			change.Timestamp:   "TIMESTAMP '@'",
			change.TimestampTZ: "TIMESTAMP '@ UTC'",
		},
		refineColumn: func(t *term, c change.Column) {
			if IsPadded(c) {
				t.kind = opaque
			}
		},
	}
}
