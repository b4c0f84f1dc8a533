package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/web"
)

const adminPassword, keyVariable = "MILLRACE_ADMIN_PASSWORD", hub.KeyVariable

type hubFlags struct {
	hub.Options
	config, listen, ldap, oidc, certificate, key string
	sqlListen                                    string
	reset, sqlGiven                              bool
	slots                                        hub.Slots
	agent                                        agent.Flags
	push                                         pusher
	// password is that of admin at the first start, and ready, if set, is called once the server listens.
	password string
	ready    func(address string, site *web.Site)
}

func (a *app) hub() *cobra.Command {
	f := new(hubFlags)
	c := &cobra.Command{
		Use:   "hub",
		Short: "Run channels unattended, with a web UI and a REST API",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			f.password, f.sqlGiven = os.Getenv(adminPassword), c.Flags().Changed("sql-listen")
			return a.serve(c.Context(), f)
		},
	}
	c.Example = `  millrace hub --config millrace.yaml
  millrace hub --listen :4340 --tls-cert hub.pem --tls-key hub.key --repository postgres://millrace@db/hub --allow ` +
		`/srv/copies`
	c.Flags().StringVar(&f.config, "config", "", "a `file` whose definitions the hub default gets at the start")
	c.Flags().Var(slotsChoice(&f.slots), "slots",
		"what becomes of the slot of a channel that --config gives another source")
	c.Flags().StringVar(&f.State, "state", "",
		"the `folder` for the repository, the key and the router logs (default: millrace/hub, or hub-NODE, "+
			"in the user's state folder)")
	c.Flags().StringVar(&f.listen, "listen", defaultListen, "the `address` of the web UI and the API")
	c.Flags().StringVar(&f.sqlListen, "sql-listen", "127.0.0.1:4341", "the `address` for PostgreSQL's clients, or off")
	c.Flags().StringVar(&f.Repository, "repository", "", "a postgres:// `URL` (default: a SQLite file in --state)")
	c.Flags().StringVar(&f.LogStore, "log-store", "",
		"the `store` that the nodes of a cluster share: a folder, or a URL of S3, Azure Blob or SFTP")
	c.Flags().StringVar(&f.Node, "node", "",
		"this node's `name` in a cluster (default: the machine's, with the port of --listen)")
	c.Flags().BoolVar(&f.Standby, "standby", false, "run no job, and fail /readyz, until no active node is left")
	c.Flags().BoolVar(&f.Recovery, "recovery", false,
		"be another site's recovery hub: run nothing until millrace promote, and let its definitions use all of this "+
			"machine")
	c.Flags().StringVar(&f.RecoveryKey, "recovery-key", "",
		"a `file` with the secret key that opens what is pushed here")
	f.push.addFlags(c)
	c.Flags().StringVar(&f.certificate, "tls-cert", "", "a `file` with the server's certificates, in PEM")
	c.Flags().StringVar(&f.key, "tls-key", "", "a `file` with their key")
	c.Flags().StringVar(&f.ldap, "ldap", "", "a `file` that describes an LDAP directory")
	c.Flags().StringVar(&f.oidc, "oidc", "", "a `file` that describes a provider of OpenID Connect")
	c.Flags().StringArrayVar((*[]string)(&f.Allowed), "allow", nil,
		"a `folder`, or the URL of a bucket or an HTTP server, that definitions sent by the API may use")
	c.Flags().DurationVar(&f.History, "history", 7*24*time.Hour,
		"how long logs, events, figures and the records of queries are kept; the audit trail is kept for good")
	c.Flags().BoolVar(&f.reset, "reset-admin", false, "set the password of admin as at the first start")
	addLimits(c.Flags(), &f.Limits, query.DefaultLimits.Timeout)
	c.Flags().IntVar(&f.Limits.Concurrency, "query-concurrency", f.Limits.Concurrency,
		"how many queries each hub runs at once; others wait")
	c.Flags().IntVar(&f.Limits.PerUser, "query-concurrency-per-user", 0,
		"how many of those one user may have (default: three quarters)")
	f.agent.Add(c.Flags(), "agent-", "")
	c.AddCommand(
		listCommand(a, "list", "List the hubs that you have a role in", "/hubs", "HUB\tROLE",
			func(m api.Member) []string {
				return []string{m.Name, string(m.Role)}
			}),
		a.actionCommand("add NAME", "Add a hub to a server", "PUT /hubs/%s"),
		a.actionCommand("remove NAME", "Remove a hub that has no channels or views", "DELETE /hubs/%s"))
	return c
}

var nodeName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,99}$`)

// validate checks the flags that depend on each other.
func (f *hubFlags) validate() error {
	clustered := f.LogStore != "" || f.Standby || f.Node != ""
	switch {
	case f.History <= 0 || (f.certificate == "") != (f.key == ""):
		return problem.Newf(problem.Config, "--history has to be positive, and --tls-cert and --tls-key go together")
	case f.Limits != (query.Limits{}) && (f.Limits.Concurrency < 1 || f.Limits.Timeout < 0 || f.Limits.PerUser < 0):
		return problem.Newf(problem.Config,
			"--query-concurrency has to be positive, and --query-timeout and --query-concurrency-per-user "+
				"cannot be negative")
	case clustered && (f.LogStore == "" || f.Repository == ""):
		return problem.Newf(problem.Config, "a node of a cluster needs both --repository and --log-store")
	case f.Node != "" && !nodeName.MatchString(f.Node):
		return problem.Newf(problem.Config, "a node's name has up to 100 letters, digits and any of _ . -")
	}
	return nil
}

// read checks the flags, and reads the files that they name.
func (f *hubFlags) read() (defs config.Definitions, secure *tls.Config, err error) {
	if err := f.validate(); err != nil {
		return defs, nil, err
	}
	if err := f.push.read(); err != nil {
		return defs, nil, err
	}
	if f.config != "" {
		if defs, err = loadDefinitions(f.config); err != nil {
			return defs, nil, err
		}
	}
	if err := f.readDirectories(); err != nil {
		return defs, nil, err
	}
	if f.certificate == "" {
		return defs, nil, nil
	}
	pair, err := tls.LoadX509KeyPair(f.certificate, f.key)
	if err != nil {
		return defs, nil, problem.Newf(problem.Config, "--tls-cert and --tls-key: %v", err)
	}
	return defs, &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// readDirectories reads the files of --ldap and --oidc.
func (f *hubFlags) readDirectories() error {
	if f.ldap != "" {
		settings, err := config.LoadLDAP(f.ldap)
		if err == nil {
			f.Directory, err = auth.NewDirectory(settings)
		}
		if err != nil {
			return err
		}
	}
	if f.oidc == "" {
		return nil
	}
	settings, err := config.LoadOIDC(f.oidc)
	if err == nil {
		f.Provider, err = auth.NewProvider(settings)
	}
	return err
}

func defaultHubState() string { return filepath.Join(stateFolder(""), "hub") }

func (a *app) serve(ctx context.Context, f *hubFlags) error {
	defs, secure, err := f.read()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return problem.Newf(problem.Config, "%v", err).Fixf("name a free address with --listen")
	}
	defer func() { _ = listener.Close() }()
	state := defaultHubState()
	host, _ := os.Hostname()
	if f.LogStore != "" { // or the port is enough
		f.Node = cmp.Or(f.Node, fmt.Sprint(cmp.Or(host, "node"), "-", listener.Addr().(*net.TCPAddr).Port))
		state += "-" + f.Node
	}
	f.Key = os.Getenv(keyVariable)
	f.State = cmp.Or(f.State, state)
	f.Drivers = drivers
	f.Console = a.console.log
	f.Engine = openEngine
	server, err := hub.Open(ctx, f.Options)
	if err != nil {
		return err
	}
	defer server.Close()
	err = server.Repo.Exclusively(ctx, "configuration", func() error {
		server.Refresh(ctx)
		first, _ := server.Hub(hub.Default)
		if f.config != "" {
			if err := first.Configure(ctx, defs, f.slots); err != nil {
				return problem.Newf(problem.Config, "--config: %v", err)
			}
		}
		return a.makeAdmin(ctx, server, f.password, f.reset)
	})
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	if f.agent.Listen+f.agent.Token != "" || len(f.agent.Allow) > 0 {
		f.agent.Listen = cmp.Or(f.agent.Listen, agent.DefaultListen)
		f.agent.State = filepath.Join(f.State, "agent")
		f.agent.Drivers = drivers
		f.agent.Log = server.Log
		serve, err := f.agent.Open()
		if err != nil {
			return err
		}
		go func() { ended <- serve(ctx) }()
	}
	closeSQL, err := f.serveSQL(ctx, server, secure)
	if err != nil {
		return err
	}
	defer closeSQL()
	address := "http://" + listener.Addr().String()
	if secure != nil {
		listener, address = tls.NewListener(listener, secure), "https://"+listener.Addr().String()
	} else if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		server.Log.Warn("passwords and tokens reach this hub in the clear. Fix: add --tls-cert and --tls-key")
	}
	server.Log.Info("listening on " + address)
	server.Start()
	defer f.push.start(ctx, server)()
	site := &web.Site{API: api.Handler(ctx, server), Drivers: drivers, Allowed: f.Allowed}
	if f.Provider != nil {
		site.HubURL = f.Provider.HubURL
	}
	front := &http.Server{
		Handler:           site.Handler(),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(a.console, slog.LevelWarn),
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	go func() { ended <- front.Serve(listener) }()
	if f.ready != nil {
		f.ready(address, site)
	}
	select {
	case err = <-ended:
	case err = <-server.Lost:
	case <-ctx.Done():
		server.Log.Info("stopping")
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_ = front.Shutdown(last) // a request that takes longer is cut off
	return err
}

func (a *app) makeAdmin(ctx context.Context, server *hub.Server, given string, reset bool) error {
	users, err := server.Auth.Users(ctx)
	if err != nil || len(users) > 0 && !reset {
		return err
	}
	password := cmp.Or(given, rand.Text())
	if _, err := server.Auth.SetUser(ctx, "admin", password, new(true)); err != nil {
		return problem.Newf(problem.Config, "%s: %v", adminPassword, err)
	}
	server.Record(repository.Event{Kind: repository.Audit, Message: "the password of admin was set at the start"})
	if given == "" {
		return a.show("The user admin has the password " + password + ". It is not shown again.")
	}
	return nil
}
