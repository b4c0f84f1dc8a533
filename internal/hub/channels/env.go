package channels

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/hub/recovery"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/retry"
	"github.com/millrace/millrace/internal/store"
)

// Env is what the channels of one hub run in.
type Env struct {
	// Hub is the hub's name, and Node the server's name in its cluster.
	Hub, Node string
	// State is the server's folder, and Dir the hub's folder in it.
	State, Dir string
	// LogStore holds the router logs of a cluster, and LogFiles is its open form. LogFiles is nil outside a cluster.
	LogStore store.Location
	LogFiles store.Store
	// Secret encrypts the router logs.
	Secret []byte

	Repo    *repository.Repository
	Store   *Store
	Drivers connector.Registry
	Passes  agent.Passes
	// Role returns the hub's failover role, whose Identity is set.
	Role func() recovery.Role
	// Logger returns the logger of a job, or for "" that of the hub.
	Logger func(job string) *slog.Logger
	Record func(repository.Event)
}

// SyncName returns the name of a capture's sync, or with a target that of an integrate job's. It differs between
// repositories, so that no hub takes another's replication slot.
func (e *Env) SyncName(channel, label string, target ...string) string {
	parts := append([]string{dotted(channel, label)}, target...)
	sum := sha256.Sum256([]byte(e.Role().Identity + "\n" + strings.Join(parts, "\n")))
	return fmt.Sprintf("%.28s-%x", strings.ReplaceAll(strings.Join(parts, "-"), ".", "-"), sum[:4])
}

// dotted joins the parts of a name that are not empty.
func dotted(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

const (
	// Round is how often channels are maintained and alerts are checked.
	Round = 2 * time.Second
	// InteractiveTimeout is how long a server may be silent while a person waits.
	InteractiveTimeout = 10 * time.Second
	// PersistTimeout is how long the repository may take over a write that must not be skipped.
	PersistTimeout = 5 * time.Second
)

// NextRound sleeps until the next round, and returns false if ctx ends first. All channels wake at once, which costs
// less than each at its own time.
func NextRound(ctx context.Context) bool {
	return retry.Sleep(ctx, time.Until(time.Now().Truncate(Round).Add(Round)))
}

// Persist runs a write to the repository that must happen even while the server stops.
func Persist(write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), PersistTimeout)
	defer cancel()
	return write(ctx)
}

// WarnOnce returns a function that logs a failure when it begins, and not again in each round.
func WarnOnce(log *slog.Logger) func(what string, err error) {
	var mu sync.Mutex
	failing := map[string]bool{}
	return func(what string, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil && !failing[what] && !errors.Is(err, context.Canceled) {
			log.Warn(what + ": " + err.Error())
		}
		failing[what] = err != nil
	}
}
