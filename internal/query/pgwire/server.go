// Package pgwire answers queries over PostgreSQL's protocol, version 3.0.
//
// A connection has one goroutine that handles its messages, and one that reads ahead, so that a client's leaving ends
// its queries at once. Each query runs in a goroutine of its own, which ends in time whatever the client does.
package pgwire

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/pgcatalog"
)

const (
	signInTimeout = 10 * time.Second
	// maxStartupMessage bounds the bytes of a message until the client has signed in, and maxMessage after that.
	maxStartupMessage, maxMessage = 4 << 10, 16 << 20
	maxConnections                = 1000
)

// Credentials are what a client signs in with. From is its address, without the port.
type Credentials struct {
	From, User, Database string
	// Secret is the password, or the proof of a Challenge if Proved is set.
	Secret string
	Proved bool
}

// Server is used by one call of Serve.
type Server struct {
	// Admit is asked at the start of a connection, and again before each use of a query. The connection ends after an
	// error, unless that is of the class Transient.
	Admit func(context.Context, Credentials) (*query.Service, query.Asker, error)
	// Challenge begins a sign-in by SCRAM. It returns nil for a user who has to send the password itself.
	Challenge func(ctx context.Context, user string) (Challenge, error)
	// TLS, if it is set, is required.
	TLS *tls.Config
	Log *slog.Logger

	// sessions has the sessions that have signed in, by process ID, for requests to cancel.
	sessions    sync.Map
	connections atomic.Uint32
}

// Serve closes the listener and all connections when ctx ends, and then returns.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var serving sync.WaitGroup
	defer serving.Wait()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if err == nil {
			serving.Go(func() { s.serve(ctx, conn) })
		} else if errors.Is(err, net.ErrClosed) {
			return
		} else {
			s.Log.Warn("the SQL port: " + err.Error())
			time.Sleep(time.Second)
		}
	}
}

func (s *Server) serve(ctx context.Context, conn net.Conn) {
	c := &session{
		Server:     s,
		conn:       conn,
		statements: map[string]*statement{},
		portals:    map[string]*portal{},
		status:     idle,
	}
	c.ctx, c.end = context.WithCancel(ctx)
	defer c.end()
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	s.connections.Add(1)
	defer s.connections.Add(^uint32(0))
	_ = conn.SetDeadline(time.Now().Add(signInTimeout)) // or the next read fails too
	start, err := c.startup()
	if err == nil {
		err = c.signIn(start)
	}
	if err == nil {
		_ = conn.SetDeadline(time.Time{})
		c.secret = make([]byte, 4)
		_, _ = rand.Read(c.secret) // it never fails
		for taken := true; taken; {
			c.processID = pgcatalog.NewProcessID()
			_, taken = s.sessions.LoadOrStore(c.processID, c)
		}
		defer s.sessions.Delete(c.processID)
		c.send(&pgproto3.BackendKeyData{ProcessID: c.processID, SecretKey: c.secret})
		err = c.handleMessages()
	}
	if f, is := errors.AsType[*failure](err); is {
		c.send(f.response("FATAL"))
		c.flush()
	}
}

// startup starts TLS, and deals with a request to cancel. That may come without TLS, as from libpq before version 17.
func (c *session) startup() (*pgproto3.StartupMessage, error) {
	for secure := false; ; {
		// A new reader drops what was sent in the clear behind a request for TLS.
		message, err := pgproto3.NewBackend(c.conn, nil).ReceiveStartupMessage()
		if err != nil {
			return nil, err
		}
		switch m := message.(type) {
		case *pgproto3.StartupMessage:
			if c.TLS != nil && !secure {
				return nil, failf("28000",
					"this hub takes only connections with TLS. Fix: connect with sslmode=verify-full")
			}
			return m, nil
		case *pgproto3.CancelRequest:
			other, is := c.sessions.Load(m.ProcessID)
			if is && subtle.ConstantTimeCompare(other.(*session).secret, m.SecretKey) == 1 {
				other.(*session).interrupt()
			}
			return nil, io.EOF
		case *pgproto3.SSLRequest:
			if c.TLS != nil && !secure {
				c.write([]byte("S"))
				c.conn = tls.Server(c.conn, c.TLS)
				secure = true
				continue
			}
		}
		c.write([]byte("N"))
	}
}

func (c *session) signIn(start *pgproto3.StartupMessage) error {
	var unknown []string
	for name := range start.Parameters {
		if strings.HasPrefix(name, "_pq_.") {
			unknown = append(unknown, name)
		}
	}
	if start.ProtocolVersion != pgproto3.ProtocolVersion30 || unknown != nil {
		c.send(&pgproto3.NegotiateProtocolVersion{
			NewestMinorProtocol: pgproto3.ProtocolVersion30,
			UnrecognizedOptions: unknown,
		})
	}
	if c.connections.Load() > maxConnections {
		return failf("53300", "the SQL port has %d connections already. Fix: close some", maxConnections)
	}
	if start.Parameters["user"] == "" {
		return failf("28000", "no user was named. Fix: name one, or token")
	}
	c.in = pgproto3.NewBackend(readAhead(c.ctx, c.conn, c.end), nil)
	c.in.SetMaxBodyLen(maxStartupMessage)
	c.credentials = Credentials{User: start.Parameters["user"], Database: start.Parameters["database"]}
	c.credentials.From, _, _ = net.SplitHostPort(c.conn.RemoteAddr().String())
	if err := c.authenticate(); err != nil {
		return err
	}
	c.in.SetMaxBodyLen(maxMessage)
	c.send(&pgproto3.AuthenticationOk{})
	return c.configure(start.Parameters)
}

// readAheadBuffer has the bytes that were read from a client before they were needed.
type readAheadBuffer struct {
	chunks chan []byte
	rest   []byte
}

// readAhead reads from a client in the background, and calls gone once nothing more can be read.
func readAhead(ctx context.Context, from io.Reader, gone func()) *readAheadBuffer {
	in := &readAheadBuffer{chunks: make(chan []byte, 16)}
	go func() {
		defer close(in.chunks)
		defer gone()
		for buffer := make([]byte, 8<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			select {
			case in.chunks <- append([]byte{}, buffer[:n]...):
			case <-ctx.Done():
				return
			}
		}
	}()
	return in
}

func (in *readAheadBuffer) Read(p []byte) (int, error) {
	if len(in.rest) == 0 {
		in.rest = <-in.chunks
		if in.rest == nil {
			return 0, io.EOF
		}
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}
