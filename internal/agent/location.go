package agent

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

// Location is a location that the hub reaches through an agent.
type Location struct {
	// Agent is host:port.
	Agent string

	pass       Passes
	url, shown string
	keys       connector.Keys
	driver     connector.Driver
}

// Passes returns the credentials for a connection to an agent.
type Passes func(ctx context.Context, agent string) (Pass, error)

// Admit gives locations behind agents their source of passes, which they need before they are opened. It ignores other
// locations.
func Admit(pass Passes, locations ...connector.Location) {
	for _, l := range locations {
		if far, is := l.(*Location); is {
			far.pass = pass
		}
	}
}

// CheckAddress fails unless an agent's address is host:port.
func CheckAddress(address string) error {
	host, port, _ := net.SplitHostPort(address)
	n, _ := strconv.ParseUint(port, 10, 16)
	if n == 0 || host == "" || strings.ContainsFunc(host, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`/@?#\"'`, r)
	}) {
		return problem.Newf(problem.Config, "an agent's address cannot be read").
			Fixf("write it as host:port, as in db2.example:4343")
	}
	return nil
}

// Locate returns a location behind an agent. The agent parses the URL, because its files and defaults are those of the
// agent's machine.
func Locate(agent, address string, keys connector.Keys, drivers connector.Registry) (connector.Location, error) {
	driver, err := drivers.Find(address)
	if err = cmp.Or(CheckAddress(agent), err); err != nil {
		return nil, err
	}
	place := driver.WithoutEndpoints(address)
	_, rest, _ := strings.Cut(place, ":")
	_, bare := connector.CutStore(place)
	if driver.Portable {
		at, err := drivers.Parse(address)
		if err != nil {
			return nil, err
		}
		_, rest, _ = strings.Cut(at.Address(), ":")
	} else if strings.Contains(rest, "//") && driver.Path == "" || strings.Contains(rest, "://") {
		u, err := url.Parse(bare)
		if err != nil || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || u.Fragment != "" {
			return nil, problem.Newf(problem.Config, "the URL cannot be read").
				Fixf("write it as %s, and percent-encode any of @ / ? # %% in the password", driver.Example)
		}
		rest = "//" + u.Host + u.Path
		if bare != place {
			rest = u.Scheme + ":" + rest
		}
	} else if driver.Path == "" {
		return nil, problem.Newf(problem.Config, "the URL cannot be read").Fixf("write it as %s", driver.Example)
	} else if driver.Store && !driver.ChangeLog {
		rest, _, _ = strings.Cut(rest, "?")
	}
	return &Location{Agent: agent, url: address, keys: keys, driver: driver, shown: driver.Schemes[0] + ":" + rest}, nil
}

// Address implements connector.Location.
func (l *Location) Address() string { return l.shown + " at " + l.Agent }

// Source implements connector.Location.
func (l *Location) Source(ctx context.Context, o connector.Options) (connector.Source, error) {
	end, err := l.open(ctx, o, false)
	if err != nil {
		return nil, err
	}
	return source{end, new(sync.Map)}, nil
}

// Target implements connector.Location.
func (l *Location) Target(ctx context.Context, o connector.Options) (connector.Target, error) {
	end, err := l.open(ctx, o, true)
	if err != nil {
		return nil, err
	}
	return &target{end: end, file: l.driver.ExclusiveFile}, nil
}

// end is the source or target that a session was opened for.
type end struct {
	*object
	opening *exchange
	ended   chan struct{}
}

func (l *Location) open(ctx context.Context, o connector.Options, target bool) (_ *end, err error) {
	pass, err := l.pass(ctx, l.Agent)
	if err != nil {
		return nil, err
	}
	e := &end{object: new(object), ended: make(chan struct{})}
	e.link, err = dial(l.Agent, pass)
	if err != nil {
		return nil, err
	}
	unhook := context.AfterFunc(ctx, e.close)
	// next logs the agent's notes until it has something else.
	next := func() (session string, first objectInfo, _ error) {
		for {
			var n logLine
			f, err := e.opening.receive()
			if err = cmp.Or(err, unpack(f.Values, &session, &first, &n)); err != nil || len(f.Values) < 3 {
				return session, first, err
			}
			o.Log.Log(ctx, slog.Level(n.Level), n.Text)
		}
	}
	e.opening, err = e.begin(context.WithoutCancel(ctx), "Open", openRequest{l.url, l.keys, o, target})
	if err == nil {
		e.session, e.objectInfo, err = next()
	}
	if !unhook() || err != nil {
		e.close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	// Two machines may each have a file of one name.
	if l.driver.Store || strings.HasPrefix(e.objectInfo.Identity, "file:") {
		e.objectInfo.Identity += " at " + l.Agent
	}
	go func() {
		defer close(e.ended)
		_, _, _ = next()
		e.close() // or each further call would wait for a new connection, on which the session is unknown
	}()
	return e, nil
}

// Close waits until the agent has let go of everything.
func (e *end) Close() {
	defer e.close()
	_ = e.opening.send(frame{Last: true})
	select {
	case <-e.ended:
	case <-time.After(lostAfter):
	}
}
