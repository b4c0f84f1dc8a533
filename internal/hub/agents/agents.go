// Package agents keeps the agents that a hub has invited. It holds their certificate authority, greets each of them
// regularly, renews their certificates, and gives out the passes with which jobs connect to them.
package agents

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/retry"
)

// Agent is one that the hub has invited.
type Agent struct {
	Address string `json:"address"`
	State   string `json:"state" enum:"invited,connected,unreachable"`
	agent.Greeting
	Expires   time.Time `json:"expires" doc:"Its token does, or later its certificate, which the hub renews"`
	Seen      time.Time `json:"seen,omitzero"`
	Problem   string    `json:"problem,omitempty"`
	Locations []string  `json:"locations,omitempty"`
}

// enrolled is an agent that has not been revoked. Revoking it ends its life.
type enrolled struct {
	life context.Context
	end  context.CancelFunc
	// greeting is held while it is asked, and guards its enrolment in the repository.
	greeting sync.Mutex

	mu        sync.Mutex
	enrolment agent.Enrolment
	status    Agent
}

func (e *enrolled) current() (agent.Enrolment, Agent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.enrolment, e.status
}

const (
	// An agent is greeted once in greetEvery, or in retryEvery while it does not answer.
	greetEvery, retryEvery = 10 * time.Second, 2 * time.Second
	greetTimeout           = 10 * time.Second
)

// Options is what a Registry needs of its hub.
type Options struct {
	Hub    string
	Repo   *repository.Repository
	Log    *slog.Logger
	Record func(repository.Event)
	// Dormant reports whether the agents are the primary's for now, and must not be greeted.
	Dormant func() bool
}

// Registry is the agents of one hub. It may be used from several goroutines.
type Registry struct {
	Options
	ctx         context.Context
	running     sync.WaitGroup
	authorities repository.Facts[agent.Authority]
	authority   atomic.Pointer[agent.Authority]
	// enrolments go by address, and are changed under inviting.
	enrolments repository.Facts[agent.Enrolment]
	inviting   sync.Mutex

	mu     sync.Mutex
	agents map[string]*enrolled
}

// New returns a registry that is empty until Load. It greets its agents until ctx ends.
func New(ctx context.Context, o Options) *Registry {
	return &Registry{
		Options:     o,
		ctx:         ctx,
		authorities: repository.NewFacts[agent.Authority](o.Repo, o.Hub, "authority").Watched(),
		enrolments:  repository.NewFacts[agent.Enrolment](o.Repo, o.Hub, "agent").Watched(),
		agents:      map[string]*enrolled{},
	}
}

// Wait returns once the greetings have ended with the registry's context.
func (r *Registry) Wait() { r.running.Wait() }

// Export returns the authority and the enrolments, for a recovery server.
func (r *Registry) Export(ctx context.Context) (agent.Authority, map[string]agent.Enrolment, error) {
	enrolments, err := r.enrolments.All(ctx)
	return *r.authority.Load(), enrolments, err
}

// Import replaces the authority and the enrolments.
func (r *Registry) Import(ctx context.Context, authority agent.Authority, enrolments map[string]agent.Enrolment) error {
	return errors.Join(r.authorities.Put(ctx, "agents", authority), r.enrolments.Replace(ctx, enrolments), r.Load(ctx))
}

// Load takes in what the repository has. It makes the authority if there is none.
func (r *Registry) Load(ctx context.Context) error {
	r.inviting.Lock()
	defer r.inviting.Unlock()
	authority, err := r.authorities.Get(ctx, "agents")
	if err == nil && authority.Key == nil {
		err = r.Repo.Exclusively(ctx, "authority", func() (err error) {
			if authority, err = r.authorities.Get(ctx, "agents"); err != nil || authority.Key != nil {
				return err
			}
			if authority, err = agent.NewAuthority(); err != nil {
				return err
			}
			return r.authorities.Put(ctx, "agents", authority)
		})
	}
	all, failed := r.enrolments.All(ctx)
	if err = cmp.Or(err, failed); err != nil {
		return err
	}
	r.authority.Store(&authority)
	r.mu.Lock()
	for address, e := range r.agents {
		e.mu.Lock()
		if e.enrolment.ID != all[address].ID {
			e.end()
			delete(r.agents, address)
		} else if now := all[address]; now.Invited == nil {
			e.enrolment = now
		}
		e.mu.Unlock()
		if e.life.Err() == nil {
			delete(all, address)
		}
	}
	r.mu.Unlock()
	for address, enrolment := range all {
		r.enrol(address, enrolment)
	}
	return nil
}

// reenrol stores an agent's new certificate, unless another node has revoked it.
func (r *Registry) reenrol(ctx context.Context, address string, now agent.Enrolment) error {
	return r.Repo.Exclusively(ctx, "agents", func() error {
		if stored, err := r.enrolments.Get(ctx, address); err != nil || stored.ID != now.ID {
			return cmp.Or(err, error(problem.Missing("agent", address)))
		}
		return r.enrolments.Put(ctx, address, now)
	})
}

func (r *Registry) enrol(address string, enrolment agent.Enrolment) {
	e := &enrolled{
		enrolment: enrolment,
		status:    Agent{Address: address, State: "unreachable", Expires: enrolment.Expires},
	}
	e.life, e.end = context.WithCancel(context.Background())
	if enrolment.Invited != nil {
		e.status.State = "invited"
	}
	r.mu.Lock()
	r.agents[address] = e
	r.mu.Unlock()
	r.running.Go(func() {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		defer context.AfterFunc(e.life, cancel)()
		for ok := true; ok; {
			pause := greetEvery
			if r.Dormant() || r.greet(ctx, e, false) != nil {
				pause = retryEvery
			}
			ok = retry.Sleep(ctx, pause)
		}
	})
}

func (r *Registry) greet(ctx context.Context, e *enrolled, renew bool) error {
	e.greeting.Lock()
	defer e.greeting.Unlock()
	was, status := e.current()
	call, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	if e.life.Err() != nil {
		return problem.Missing("agent", status.Address)
	}
	greeting, now, err := r.authority.Load().Greet(call, status.Address, was, renew)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if call.Err() != nil && err != nil {
		err = problem.Newf(problem.Transient, "the agent at %s has not answered for %s", status.Address, greetTimeout)
	}
	if err == nil && (renew || was.Invited != nil || now.Expires.Sub(was.Expires).Abs() > time.Second) {
		if err = r.reenrol(ctx, status.Address, now); err == nil {
			r.Record(repository.Event{
				Hub:  r.Hub,
				Kind: repository.Audit,
				Message: "the agent " + status.Address + " has a certificate until " +
					now.Expires.Format(time.DateOnly),
			})
		}
	}
	if err == nil {
		was = now
		status = Agent{
			Address:  status.Address,
			State:    "connected",
			Greeting: greeting,
			Expires:  now.Expires,
			Seen:     time.Now().UTC(),
		}
	} else {
		status.Problem = err.Error()
		if status.State == "connected" {
			status.State = "unreachable"
			r.Log.Warn(status.Problem)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.enrolment, e.status = was, status
	return err
}

func (r *Registry) agent(address string) (*enrolled, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents[address] == nil {
		return nil, problem.Missing("agent", address).Fixf("run millrace agent add %s", address)
	}
	return r.agents[address], nil
}

// Pass lets its holder use an agent.
func (r *Registry) Pass(ctx context.Context, address string) (agent.Pass, error) {
	e, err := r.agent(address)
	if err != nil {
		return agent.Pass{}, err
	}
	if enrolment, _ := e.current(); enrolment.Invited != nil {
		if err := r.greet(ctx, e, false); err != nil {
			return agent.Pass{}, err
		}
	}
	enrolment, _ := e.current()
	pass, err := r.authority.Load().Pass(enrolment)
	pass.Revoked = e.life
	return pass, err
}

// PassForJob is Pass for a job, which tries again if the agent is not known, as its invitation may be on the way.
func (r *Registry) PassForJob(ctx context.Context, address string) (agent.Pass, error) {
	pass, err := r.Pass(ctx, address)
	if problem.Is(err, problem.NotFound) {
		problem.From(err).Code = problem.Transient
	}
	return pass, err
}

// Invite returns the one-time token for an agent. It revokes an earlier invitation to that address, and with replace
// also an agent that has joined.
func (r *Registry) Invite(ctx context.Context, address string, replace bool) (token string, _ error) {
	r.inviting.Lock()
	defer r.inviting.Unlock()
	if err := agent.CheckAddress(address); err != nil {
		return "", err
	}
	if e, err := r.agent(address); err == nil && !replace {
		if _, status := e.current(); status.State != "invited" {
			return "", ErrEnrolled
		}
	}
	if err := r.revoke(ctx, address); err != nil && !problem.Is(err, problem.NotFound) {
		return "", err
	}
	enrolment, token := r.authority.Load().Invite()
	if err := r.enrolments.Put(ctx, address, enrolment); err != nil {
		return "", err
	}
	r.enrol(address, enrolment)
	return token, nil
}

// ErrEnrolled means that an invitation would cut off an agent.
var ErrEnrolled = errors.New("an agent has joined at that address, and a new invitation would cut it off. " +
	"Fix: revoke it first, or add --replace")

// Revoke cuts an agent's links, and never takes its certificate again.
func (r *Registry) Revoke(ctx context.Context, address string) error {
	r.inviting.Lock()
	defer r.inviting.Unlock()
	return r.revoke(ctx, address)
}

func (r *Registry) revoke(ctx context.Context, address string) error {
	e, err := r.agent(address)
	if err != nil {
		return err
	}
	e.end()
	e.greeting.Lock()
	defer e.greeting.Unlock()
	err = r.Repo.Exclusively(ctx, "agents", func() error { return r.enrolments.Delete(ctx, address) })
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.agents, address)
	return nil
}

// Renew gives an agent a new key and certificate now.
func (r *Registry) Renew(ctx context.Context, address string) error {
	e, err := r.agent(address)
	if err != nil {
		return err
	}
	return r.greet(ctx, e, true)
}

// List returns the agents by address. Locations has the names of those that each address serves.
func (r *Registry) List(locations map[string][]string) []Agent {
	r.mu.Lock()
	known := maps.Clone(r.agents)
	r.mu.Unlock()
	all := []Agent{}
	for _, address := range slices.Sorted(maps.Keys(known)) {
		_, status := known[address].current()
		status.Locations = slices.Clone(locations[address])
		all = append(all, status)
	}
	return all
}
