package postgres

import (
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

const (
	engine  = "postgres"
	example = "postgres://user@host/db"
	// firstUserOID separates what initdb made from what users made.
	firstUserOID = 16384
)

// Driver opens postgres: URLs.
var Driver = connector.Driver{
	Title:   "PostgreSQL",
	Schemes: []string{"postgres", "postgresql"},
	Engine:  "postgres",
	Example: example,
	Parse:   parse,
	Site:    &connector.SiteTraits{StateSchema: "millrace"},
	Options: []connector.Option{
		{
			Name:    "sslmode",
			Doc:     "Whether TLS is used. Default: prefer",
			Choices: []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"},
		},
		{Name: "sslrootcert", Doc: "A file with the authority of the server's certificate, or the word system"},
		{Name: "sslcert", Doc: "A file with the client's certificate"},
		{Name: "sslkey", Doc: "A file with its key"},
		{Name: "passfile", Doc: "A file like .pgpass"},
		{Name: "servicefile", Doc: "A file like .pg_service.conf"},
		{Name: primaryOption, Doc: "For a source that is a standby, the host and port of its primary", Text: true},
	},
}

type location struct {
	url    string
	config *pgconn.Config
	// primary is nil unless the URL names the primary of a standby.
	primary *location
}

func parse(url string) (connector.Location, error) {
	// The parser's own errors quote the URL, and a password with a stray
	// character would pass for part of the database's name.
	bad := problem.Newf(problem.Config, "the PostgreSQL URL cannot be read").
		Fixf("write it as %s, with a numeric port and known options, and percent-encode any of @ / ? # %% in the "+
			"password", example)
	_, rest, found := strings.Cut(url, "://")
	if !found {
		return nil, bad
	}
	if at := strings.IndexAny(rest, "/?#"); at >= 0 {
		path, _, _ := strings.Cut(rest[at+1:], "?")
		if strings.Contains(path, "@") {
			return nil, bad
		}
	}
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, bad
	}
	primary, named := config.RuntimeParams[primaryOption]
	l := newLocation(url, config)
	if named {
		l.primary, err = parsePrimary(url, primary)
		if err != nil {
			return nil, err
		}
	}
	return l, nil
}

func newLocation(url string, config *pgconn.Config) *location {
	if config.Database == "" {
		config.Database = config.User
	}
	delete(config.RuntimeParams, primaryOption)
	return &location{url: url, config: config}
}

func (l *location) Address() string {
	return "postgres://" + net.JoinHostPort(l.config.Host, strconv.Itoa(int(l.config.Port))) + "/" + l.config.Database
}

func (l *location) Source(ctx context.Context, o connector.Options) (connector.Source, error) {
	s, err := l.openSource(ctx, o)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (l *location) openSource(ctx context.Context, o connector.Options) (*source, error) {
	s := &source{server: server{l, o}, slot: slotName(o.Sync), known: map[uint32]cachedTable{}}
	s.publishing = semaphore.NewWeighted(1)
	s.schemaConns = make(chan *conn, max(o.Workers, 1))
	s.locks = &lockMonitor{server: s.server, snapshots: map[*snapshot]time.Time{}}
	var err error
	s.conn, err = s.connect(ctx, reading)
	if err != nil {
		return nil, err
	}
	if _, err := s.conn.run(ctx, byIndex); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (l *location) Target(ctx context.Context, o connector.Options) (connector.Target, error) {
	d := &dialect{server: server{l, o}}
	first, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	d.first, d.replica, d.version = first, first.replica, first.version
	d.anyBytes = first.holdsAnyBytes()
	d.extensions, err = typeExtensions(ctx, first.conn)
	if err != nil {
		first.Close()
		return nil, err
	}
	return sqltarget.New(d, first.identity(), o), nil
}

const slotPrefix = "millrace_"

// slotName names a sync's slot and publication, within what slots allow.
func slotName(sync string) string {
	plain := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(sync))
	if plain != sync {
		plain += "_" + sqltext.Digest(sync)[:4]
	}
	return slotPrefix + plain
}

func quote(n change.Name) string { return sqltext.Ident(n.Schema) + "." + sqltext.Ident(n.Table) }

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func arrayElement(item string) string { return `"` + arrayEscapes.Replace(item) + `"` }

// textArray formats a text[] constant, to be passed as an argument.
func textArray(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = arrayElement(item)
	}
	return "{" + strings.Join(quoted, ",") + "}"
}

func oidArray(oids []uint32) string {
	items := make([]string, len(oids))
	for i, oid := range oids {
		items[i] = strconv.FormatUint(uint64(oid), 10)
	}
	return "{" + strings.Join(items, ",") + "}"
}

// namedTablesSQL joins $1 and $2, from nameArrays, to pg_class c and pg_namespace n.
const namedTablesSQL = `unnest($1::text[], $2::text[]) AS given (schema, name)
	JOIN pg_namespace n ON n.nspname = given.schema::name
	JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = given.name::name`

func nameArrays(names []change.Name) []string {
	schemas := make([]string, len(names))
	tables := make([]string, len(names))
	for i, n := range names {
		schemas[i], tables[i] = n.Schema, n.Table
	}
	return []string{textArray(schemas), textArray(tables)}
}
