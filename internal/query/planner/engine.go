package planner

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/queryapi"
)

// ErrStopping ends the queries of a hub that is being closed.
var ErrStopping = problem.Newf(problem.Transient, "the hub is stopping")

// Engine is the DuckDB that a hub's queries share. The first query opens it, so a hub without queries spends no memory
// on it.
type Engine struct {
	Open func(context.Context, queryapi.EngineOptions) (queryapi.Engine, error)
	// Folder holds the engine's file. It is made when it is first needed.
	Folder string
	// Memory is the engine's limit, in bytes.
	Memory int64
	// MaskKey is the secret of the hashes that policies put in place of values.
	MaskKey []byte

	mu     sync.Mutex
	opened queryapi.Engine
	closed bool
}

// File is the path of the engine's database.
func (e *Engine) File() string { return filepath.Join(e.Folder, "cache.duckdb") }

// Get returns the engine, and opens it if need be.
func (e *Engine) Get(ctx context.Context) (_ queryapi.Engine, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrStopping
	}
	if e.opened != nil {
		return e.opened, nil
	}
	if err := os.MkdirAll(e.Folder, 0o700); err != nil {
		return nil, err
	}
	options := queryapi.EngineOptions{File: e.File(), Memory: e.Memory, Callbacks: builtin.Callbacks(e.MaskKey)}
	e.opened, err = e.Open(context.WithoutCancel(ctx), options)
	return e.opened, err
}

// Close must be called after the last query has ended.
func (e *Engine) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	if e.opened != nil {
		e.opened.Close()
		e.opened = nil
	}
}
