package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/allowlist"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/hub/cluster"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/retry"
)

// Default is the hub that every server has.
const Default = "default"

// Options is what a server is started with.
type Options struct {
	State string
	// Repository is a postgres:// URL, or empty for a file in State.
	Repository string
	// LogStore makes the server a node of a cluster, with the name Node.
	LogStore, Node string
	Standby        bool
	// Recovery keeps hubs dormant until they are promoted.
	Recovery bool
	// RecoveryKey is a file with the key that opens the secrets of an import.
	RecoveryKey string
	// Key is 32 bytes in hex, or empty for a file in State.
	Key       string
	Drivers   connector.Registry
	Allowed   allowlist.List
	Directory *auth.Directory
	Provider  *auth.Provider
	// History is how long events, figures and the records of queries are kept.
	History time.Duration
	// SampleEvery is how often figures are kept, or zero for the usual.
	SampleEvery time.Duration
	// Passes, if it is set, gives the passes for agents, which are then another hub's.
	Passes agent.Passes
	// Engine opens the engine of a hub's queries. Limits are the defaults if they are zero.
	Engine func(context.Context, queryapi.EngineOptions) (queryapi.Engine, error)
	Limits query.Limits
	// Console also gets what is logged.
	Console *slog.Logger
}

// Server may be used from several goroutines.
type Server struct {
	Options
	Repo *repository.Repository
	Auth *auth.Service
	Log  *slog.Logger
	// Lost gets an error if another server has taken the repository.
	Lost chan error

	// cluster is nil for a server on its own.
	cluster *cluster.Cluster
	// revision is the repository's, when this node last took in the changes of the others. It is guarded by loading.
	loading  sync.Mutex
	revision string
	// secret is the key of the repository and the router logs.
	secret  []byte
	lock    *flock.Flock
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	names   repository.Facts[bool]

	// naming is held while hubs are opened or closed.
	naming  sync.Mutex
	started bool
	mu      sync.Mutex
	hubs    map[string]*Hub
}

// Open loads the hubs, and starts none of their jobs.
func Open(ctx context.Context, o Options) (*Server, error) {
	s, err := newServer(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := s.load(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func newServer(ctx context.Context, o Options) (_ *Server, err error) {
	o.State, err = filepath.Abs(o.State)
	if err == nil {
		err = os.MkdirAll(o.State, 0o700)
	}
	s := &Server{
		Options: o,
		Lost:    make(chan error, 1),
		lock:    flock.New(filepath.Join(o.State, "lock")),
		hubs:    map[string]*Hub{},
	}
	free := false
	if err == nil {
		free, err = s.lock.TryLock()
	}
	if err != nil || !free {
		return nil, problem.Newf(problem.Config, "cannot use %s: %v", o.State,
			cmp.Or(err, errors.New("another hub runs there"))).
			Fixf("name another folder with --state")
	}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

func (s *Server) load(ctx context.Context) error {
	key, err := s.key(ctx)
	if err != nil {
		return err
	}
	s.secret = key
	file := filepath.Join(s.State, repositoryFile)
	if s.Repository == "" {
		// SQLite would make it readable by all.
		f, err := os.OpenFile(file, os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		_ = f.Close()
	} else if !strings.Contains(s.Repository, "://") {
		return errNoURL
	}
	s.Repo, err = repository.Open(ctx, cmp.Or(s.Repository, file), key, s.Node)
	if err != nil {
		return err
	}
	s.Auth = auth.New(s.Repo, s.Directory, s.Provider)
	s.Log = s.logger("", "")
	s.names = repository.NewFacts[bool](s.Repo, "", "hub").Watched()
	node := cluster.Options{Repo: s.Repo, Node: s.Node, State: s.State, LogStore: s.LogStore, Standby: s.Standby}
	err = s.Repo.Exclusively(ctx, "start", func() (err error) {
		s.cluster, err = cluster.Join(ctx, node)
		return err
	})
	if err != nil {
		return err
	}
	return s.loadHubs(ctx)
}

const repositoryFile = "repository.db"

var errNoURL = problem.Newf(problem.Config, "--repository takes a postgres:// URL").
	Fixf("leave it out, for a SQLite file in --state")

// loadHubs opens the hubs that the repository has, and closes the others.
func (s *Server) loadHubs(ctx context.Context) error {
	s.naming.Lock()
	defer s.naming.Unlock()
	names, err := s.names.All(ctx)
	names[Default] = true
	if err != nil {
		return err
	}
	for _, h := range s.Hubs() {
		if !names[h.Name] {
			s.closeHub(h)
		} else if err := h.refresh(ctx); err != nil {
			return err
		}
		delete(names, h.Name)
	}
	for name := range names {
		if err := s.openHub(ctx, name); err != nil {
			return fmt.Errorf("the hub %s: %w", name, err)
		}
	}
	return nil
}

func (s *Server) closeHub(h *Hub) {
	h.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.hubs, h.Name)
}

// Start runs the jobs of all hubs.
func (s *Server) Start() {
	s.naming.Lock()
	defer s.naming.Unlock()
	for _, h := range s.Hubs() {
		h.start()
	}
	s.started = true
	if s.cluster != nil {
		s.running.Go(func() { s.cluster.Observe(s.ctx) })
		s.running.Go(s.balance)
	}
	s.running.Go(func() {
		for s.cluster == nil && channels.NextRound(s.ctx) {
			if err := s.Repo.Hold(s.ctx); problem.Is(err, problem.Config) {
				s.Lost <- fmt.Errorf("the repository: %w", err)
				return
			}
		}
	})
	s.running.Go(func() {
		for ok := true; ok; ok = retry.Sleep(s.ctx, min(time.Hour, max(s.History/4, time.Second))) {
			if err := s.Repo.PruneBefore(s.ctx, time.Now().Add(-s.History)); err != nil && s.ctx.Err() == nil {
				s.Log.Warn("cannot remove old events: " + err.Error())
			}
		}
	})
}

// Close ends all jobs. They go on at the next start.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
	for _, h := range s.Hubs() {
		h.stop()
	}
	if s.Repo != nil {
		s.Repo.Close()
	}
	if s.cluster != nil {
		s.cluster.Close()
	}
	_ = s.lock.Unlock()
}

// Hubs lists the hubs by name.
func (s *Server) Hubs() []*Hub {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sortedValues(s.hubs)
}

func sortedValues[T any](all map[string]T) (values []T) {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		values = append(values, all[key])
	}
	return values
}

// Hub finds a hub by its name.
func (s *Server) Hub(name string) (*Hub, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hubs[name] == nil {
		return nil, problem.Missing("hub", name).Fixf("see millrace hub list")
	}
	return s.hubs[name], nil
}

// AddHub makes an empty hub, unless there is one of that name.
func (s *Server) AddHub(ctx context.Context, name string) error {
	if !config.ValidName.MatchString(name) {
		return problem.Newf(problem.Config, "a hub's name has up to 64 letters, digits, _ and -")
	}
	if err := s.names.Put(ctx, name, true); err != nil {
		return err
	}
	return s.loadHubs(ctx)
}

// RemoveHub removes a hub that has no channels and no views.
func (s *Server) RemoveHub(ctx context.Context, name string) error {
	h, err := s.Hub(name)
	if err != nil {
		return err
	}
	err = h.exclusively(ctx, func() error {
		if name == Default || !h.isEmpty() {
			return problem.Newf(problem.Config,
				"only a hub without channels and views can be removed, and never the hub %s", Default).
				Fixf("remove those first")
		}
		if err := s.names.Delete(ctx, name); err != nil {
			return err
		}
		h.cancel()
		return nil
	})
	if err == nil {
		err = s.loadHubs(ctx)
	}
	if err != nil {
		return err
	}
	return errors.Join(s.Auth.RemoveHub(ctx, name), s.Repo.RemoveHub(ctx, name), os.RemoveAll(h.env.Dir))
}
