package queryapi

import (
	"context"
	"encoding/json"
	"time"

	"github.com/millrace/millrace/internal/change"
)

// Question is a query, as a hub takes it.
type Question struct {
	SQL      string            `json:"sql" doc:"One SELECT, or EXPLAIN and one"`
	Params   []json.RawMessage `json:"params,omitempty" maxItems:"65535" doc:"The values of $1, $2 and so on"`
	Describe bool              `json:"describe,omitempty" doc:"Only give its columns"`
	Limit    int64             `json:"limit,omitempty" minimum:"0" doc:"The most rows to send"`
	Plain    bool              `json:"no_push_down,omitempty" doc:"Read every table whole"`
	Trail    []string          `json:"trail,omitempty" maxItems:"1000" doc:"Set by other hubs, to find cycles"`
	Dialect  string            `json:"dialect,omitempty" enum:"postgresql" doc:"Set by a hub that asks another"`
}

// Dialect is the one that a Question may name.
const Dialect = "postgresql"

// Heading is a column of an answer.
type Heading struct {
	Name    string      `json:"name"`
	Type    string      `json:"type" doc:"As DuckDB names it"`
	Kind    change.Kind `json:"kind" doc:"It fixes how values are spelled"`
	SQLType string      `json:"sql_type,omitempty" doc:"As PostgreSQL names it"`
}

// HeadingOf describes a column.
func HeadingOf(c change.Column) Heading { return Heading{c.Name, c.Native, c.Type.Kind, c.SQLType} }

// Column returns the column that a heading describes.
func (h Heading) Column() change.Column {
	return change.Column{Name: h.Name, Native: h.Type, Type: change.EngineType(h.Type), SQLType: h.SQLType}
}

// Age is how old the rows of a cache are.
type Age struct {
	View    string    `json:"view"`
	Mode    string    `json:"mode"`
	AsOf    time.Time `json:"as_of"`
	Seconds float64   `json:"age_seconds"`
}

// Step is what a query has asked of a location.
type Step struct {
	Location string `json:"location"`
	SQL      string `json:"sql"`
	Rows     int64  `json:"rows"`
}

// Summary follows the rows of an answer.
type Summary struct {
	Cut    bool     `json:"cut,omitempty" doc:"There are more rows than the limit"`
	Caches []Age    `json:"caches,omitempty" doc:"All else was read from its source just now"`
	Plan   []Step   `json:"plan,omitempty"`
	Notes  []string `json:"notes,omitempty"`

	Error string `json:"error,omitempty" doc:"A failure after the first rows. The object then lacks its closing brace"`
}

// Trail goes with the context of a call to another hub. It lets hubs find cycles, and tell the ages of their caches.
type Trail struct {
	// Passed is the Question's Trail.
	Passed []string
	// Aged, if it is set, is called for each cache that the other hub reads.
	Aged func(Age)
}

type trailKey struct{}

// WithTrail returns a context that carries a trail.
func WithTrail(ctx context.Context, t Trail) context.Context {
	return context.WithValue(ctx, trailKey{}, t)
}

// TrailOf returns a context's trail, which may be empty.
func TrailOf(ctx context.Context) Trail {
	t, _ := ctx.Value(trailKey{}).(Trail)
	return t
}
