package repository

import (
	"context"
	"database/sql"
	"encoding/json"
)

// Facts are the values of one kind in a hub, by name. The hub "" is the server.
type Facts[T any] struct {
	r         *Repository
	hub, kind string
}

// NewFacts names a kind. Its values are stored as JSON.
func NewFacts[T any](r *Repository, hub, kind string) Facts[T] { return Facts[T]{r, hub, kind} }

func (f Facts[T]) read(ctx context.Context, condition string, args ...any) (map[string]T, error) {
	all := map[string]T{}
	_, err := collect(ctx, f.r, func(rows *sql.Rows, value *T) error {
		var name, sealed string
		if err := rows.Scan(&name, &sealed); err != nil {
			return err
		}
		text, err := f.r.unseal(sealed, f.hub, f.kind, name)
		if err == nil {
			err = json.Unmarshal(text, value)
		}
		all[name] = *value
		return err
	}, "SELECT name, value FROM millrace_facts WHERE hub = $1 AND kind = $2"+condition, append([]any{f.hub, f.kind}, args...)...)
	return all, err
}

// All returns every value.
func (f Facts[T]) All(ctx context.Context) (map[string]T, error) { return f.read(ctx, "") }

// Get returns the zero value if there is none.
func (f Facts[T]) Get(ctx context.Context, name string) (T, error) {
	all, err := f.read(ctx, " AND name = $3", storable(name))
	return all[name], err
}

// Put adds or replaces a value.
func (f Facts[T]) Put(ctx context.Context, name string, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = f.r.db.ExecContext(ctx, "INSERT INTO millrace_facts VALUES ($1, $2, $3, $4) ON CONFLICT (kind, hub, name) DO UPDATE SET value = excluded.value",
			f.hub, f.kind, name, f.r.seal(text, f.hub, f.kind, name))
	}
	return err
}

// Delete removes a value, if there is one.
func (f Facts[T]) Delete(ctx context.Context, name string) error {
	_, err := f.r.db.ExecContext(ctx, "DELETE FROM millrace_facts WHERE hub = $1 AND kind = $2 AND name = $3", f.hub, f.kind, storable(name))
	return err
}
