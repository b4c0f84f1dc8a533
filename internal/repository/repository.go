// Package repository keeps what a hub server has to remember, in SQLite or PostgreSQL.
//
// It has five tables: versions of each hub's definitions, [Facts] (JSON values by kind and name, such as users and job
// states), events, samples for charts, and the records of queries. Definitions, facts and records are encrypted, under
// a key that the database does not hold.
//
// In a cluster, each node has a [Lease]: one PostgreSQL session that holds the node's advisory locks and carries all of
// its writes. A node that has lost its locks therefore cannot write either.
package repository

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/retry"
)

// Repository may be used from several goroutines.
type Repository struct {
	// ID is random, and the same for as long as the repository lasts.
	ID string

	db     *sql.DB
	cipher cipher.AEAD
	// lock is a connection to PostgreSQL that keeps other servers out.
	lock   *sql.Conn
	shared bool
	// node is empty outside a cluster. In one, all writes go through lease, and so end with it.
	node   string
	config *pgx.ConnConfig
	lease  atomic.Pointer[Lease]

	// mu gives events their ids in the order in which they can be seen, and recorded is closed after each.
	mu       sync.Mutex
	recorded chan struct{}
}

// migrations are never changed, only added to. SERIAL is replaced by each engine's own type.
var migrations = []string{`
	CREATE TABLE millrace_facts (hub text NOT NULL, kind text NOT NULL, name text NOT NULL, value text NOT NULL,
		PRIMARY KEY (kind, hub, name));
	CREATE TABLE millrace_versions (hub text NOT NULL, number bigint NOT NULL, author text NOT NULL,
		at bigint NOT NULL, note text NOT NULL, text text NOT NULL, PRIMARY KEY (hub, number));
	CREATE TABLE millrace_events (id SERIAL, hub text NOT NULL, at bigint NOT NULL, kind text NOT NULL,
		level text NOT NULL, job text NOT NULL, actor text NOT NULL, message text NOT NULL);
	CREATE INDEX millrace_events_of_hub ON millrace_events (hub, id);
	CREATE INDEX millrace_events_of_job ON millrace_events (hub, job, id);
	CREATE TABLE millrace_samples (hub text NOT NULL, job text NOT NULL, at bigint NOT NULL,
		lag double precision NOT NULL, rate double precision NOT NULL,
		backlog bigint NOT NULL, held bigint NOT NULL, PRIMARY KEY (hub, job, at))`, `
	ALTER TABLE millrace_events ADD channel text NOT NULL DEFAULT '';
	CREATE INDEX millrace_events_of_channel ON millrace_events (hub, channel, id);
	CREATE INDEX millrace_events_of_kind ON millrace_events (hub, kind, id);
	CREATE INDEX millrace_events_of_level ON millrace_events (hub, level, id)`, `
	CREATE TABLE millrace_queries (hub text NOT NULL, id bigint NOT NULL, author text NOT NULL,
		running integer NOT NULL, ended_by text NOT NULL, details text NOT NULL, PRIMARY KEY (hub, id));
	CREATE INDEX millrace_queries_of_author ON millrace_queries (hub, author, id);
	CREATE INDEX millrace_queries_running ON millrace_queries (hub, id) WHERE running = 1`,
}

// lockKey is "millrace" in ASCII.
const lockKey = 0x6d696c6c72616365

// Open takes a postgres:// URL or the path of a file, and a key of 32 bytes. It migrates an older repository.
// With the name of a node, it joins a cluster.
func Open(ctx context.Context, address string, key []byte, node string) (_ *Repository, err error) {
	r := &Repository{node: node, recorded: make(chan struct{})}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	r.cipher, err = cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	dialect, serial := goose.DialectSQLite3, "integer PRIMARY KEY AUTOINCREMENT"
	if strings.Contains(address, "://") {
		dialect, serial = goose.DialectPostgres, "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
		err = r.connect(ctx, address)
	} else {
		r.db, err = sql.Open("sqlite",
			"file:"+(&url.URL{Path: address}).EscapedPath()+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)")
		if err == nil {
			r.db.SetMaxOpenConns(1)
		}
	}
	if err == nil {
		err = r.Exclusively(ctx, "migration", func() error {
			if err := r.migrate(ctx, dialect, serial); err != nil {
				return err
			}
			return r.identify(ctx)
		})
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("the repository: %w", err)
	}
	return r, nil
}

func (r *Repository) connect(ctx context.Context, address string) error {
	// The parser's own errors quote the URL, and a password with a stray character would pass for another part.
	config, err := pgx.ParseConfig(address)
	if err != nil || strings.Contains(config.Database, "@") {
		return problem.Newf(problem.Config, "its URL cannot be read").
			Fixf("write it as postgres://user@host/db, and percent-encode any of @ / ? # %% in the password")
	}
	r.db = stdlib.OpenDB(*config)
	r.shared = true
	r.db.SetMaxOpenConns(8)
	if r.node == "" {
		return r.Hold(ctx)
	}
	r.config = leaseConfig(config)
	// The lease of a machine that has crashed lasts for a while.
	for until := time.Now().Add(LeaseTimeout + 2*time.Second); ; {
		_, err = r.Join(ctx)
		if !errors.Is(err, errNameTaken) || time.Now().After(until) || !retry.Sleep(ctx, time.Second/4) {
			return err
		}
	}
}

var errInUse = problem.Newf(problem.Config, "another hub uses it").
	Fixf("stop that one, or name another database; or give both the same --log-store, for a cluster")

// Hold takes the lock of a PostgreSQL repository, again if its connection was lost. It fails with code Config if
// another server has it.
func (r *Repository) Hold(ctx context.Context) (err error) {
	if !r.shared || r.lock != nil && r.lock.PingContext(ctx) == nil {
		return nil
	}
	if r.lock != nil {
		_ = r.lock.Close()
	}
	free := false
	r.lock, err = r.db.Conn(ctx)
	if err == nil {
		err = r.lock.QueryRowContext(ctx, "SELECT pg_try_advisory_lock($1)", lockKey).Scan(&free)
	}
	if !free && r.lock != nil {
		_ = r.lock.Close()
		r.lock = nil
	}
	if err == nil && !free {
		return errInUse
	}
	return err
}

func (r *Repository) migrate(ctx context.Context, dialect goose.Dialect, serial string) error {
	var steps []*goose.Migration
	for i, text := range migrations {
		steps = append(steps,
			goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, strings.ReplaceAll(text, "SERIAL", serial))
				return err
			}}, nil))
	}
	provider, err := goose.NewProvider(dialect, r.db, nil, goose.WithGoMigrations(steps...),
		goose.WithTableName("millrace_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	has, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if has > int64(len(migrations)) {
		return problem.Newf(problem.Config, "it has the format %d", has).Fixf("use the newer Millrace that wrote it")
	}
	_, err = provider.Up(ctx)
	return err
}

// identify reads or makes the repository's ID, which also proves that the key is right.
func (r *Repository) identify(ctx context.Context) error {
	ids := NewFacts[string](r, "", "repository")
	all, err := ids.All(ctx)
	if all["moved"] != "" {
		return problem.Newf(problem.Config, "it has been moved to PostgreSQL").Fixf("name that with --repository")
	}
	r.ID = all["id"]
	if err == nil && r.ID == "" {
		r.ID = rand.Text()
		err = ids.Put(ctx, "id", r.ID)
	}
	return err
}

// Close ends its connections.
func (r *Repository) Close() {
	if r.lock != nil {
		_ = r.lock.Close()
	}
	if l := r.lease.Load(); l != nil {
		l.close()
	}
	if r.db != nil {
		_ = r.db.Close()
	}
}

// Ping fails if the repository cannot be read.
func (r *Repository) Ping(ctx context.Context) error { return r.db.PingContext(ctx) }

// RemoveHub deletes all of a hub but its audit trail.
func (r *Repository) RemoveHub(ctx context.Context, hub string) error {
	return r.inTransaction(ctx, func(tx *sql.Tx) (err error) {
		for _, rows := range []string{
			"facts WHERE", "versions WHERE", "samples WHERE", "queries WHERE", "events WHERE kind <> 'audit' AND",
		} {
			if err == nil {
				_, err = tx.ExecContext(ctx, "DELETE FROM millrace_"+rows+" hub = $1", hub)
			}
		}
		if err == nil {
			// A later hub of that name must not show it.
			_, err = tx.ExecContext(ctx, "UPDATE millrace_events SET hub = '' WHERE hub = $1", hub)
		}
		return err
	})
}

// statement is SQL that writes, with its arguments.
type statement struct {
	sql  string
	args []any
}

// write runs some statements in one transaction.
func (r *Repository) write(ctx context.Context, all ...statement) error {
	if r.node != "" {
		return r.lease.Load().write(all)
	}
	return r.inTransaction(ctx, func(tx *sql.Tx) (err error) {
		for i := 0; i < len(all) && err == nil; i++ {
			_, err = tx.ExecContext(ctx, all[i].sql, all[i].args...)
		}
		return err
	})
}

func (r *Repository) inTransaction(ctx context.Context, do func(*sql.Tx) error) error {
	tx, err := r.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// collect reads all rows of a query.
func collect[T any](
	ctx context.Context, r *Repository, scan func(*sql.Rows, *T) error, query string, args ...any,
) ([]T, error) {
	rows, err := r.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	all := []T{}
	for err == nil && rows.Next() {
		all = append(all, *new(T))
		err = scan(rows, &all[len(all)-1])
	}
	return all, errors.Join(err, rows.Err(), rows.Close())
}

// seal encrypts a value for one place, so that it cannot be moved to another.
func (r *Repository) seal(value []byte, place ...string) string {
	return base64.StdEncoding.EncodeToString(r.cipher.Seal(nil, nil, value, []byte(strings.Join(place, "\x00"))))
}

func (r *Repository) unseal(text string, place ...string) ([]byte, error) {
	sealed, _ := base64.StdEncoding.DecodeString(text)
	value, err := r.cipher.Open(nil, nil, sealed, []byte(strings.Join(place, "\x00")))
	if err != nil {
		return nil, problem.Newf(problem.Config, "it was written with another key, or is damaged").
			Fixf("put back the file secret.key in --state, or set MILLRACE_SECRET_KEY as before. " +
				"Every node of a cluster needs the key of the first")
	}
	return value, nil
}

// storable replaces what PostgreSQL cannot hold in a text.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\x00", "?")
}
