package connector

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// Options is what every end is opened with.
type Options struct {
	// Sync is the sync's name.
	Sync string
	// Peer is the Address of the other end.
	Peer string
	// Timeout is how long a server may be silent before it counts as lost.
	Timeout time.Duration
	// BundleSize bounds a bundle in bytes. Zero leaves that to the source.
	BundleSize int
	// Workers is the number of scans that may run at once.
	Workers int
	// Follow means that the sync goes on until it is interrupted.
	Follow bool
	// Hosted means that it is one of many in its process, and should wake seldom while it is idle.
	Hosted bool
	// Keeps means that the target keeps past rows, which a later copy cannot bring.
	Keeps bool
	// State is the sync's own folder.
	State string
	Log   *slog.Logger
}

// Location is a parsed URL.
type Location interface {
	// Address names the place. It holds no user name or secret, so it can be
	// shown, and stays the same when those change.
	Address() string
	Source(ctx context.Context, o Options) (Source, error)
	Target(ctx context.Context, o Options) (Target, error)
}

// Driver is a kind of location.
type Driver struct {
	// Title is what people call it.
	Title   string
	Schemes []string
	// Example shows the form of a URL.
	Example string
	// Path says what follows the scheme, unless that is //user@host/db.
	Path string
	// Options are those of its URLs that forms offer, which include all that name a file or a socket.
	Options []Option
	// Parse must not quote a secret in its errors.
	Parse func(url string) (Location, error)
}

// Option is one in a URL's query.
type Option struct {
	Name, Doc string
	// Choices is nil for the path of a file or a socket.
	Choices []string
}

// Option finds one. A dash in its name counts as an underscore.
func (d Driver) Option(name string) (Option, bool) {
	at := slices.IndexFunc(d.Options, func(o Option) bool { return o.Name == strings.ReplaceAll(name, "-", "_") })
	if at < 0 {
		return Option{}, false
	}
	return d.Options[at], true
}

// Registry is the kinds of location that a program knows.
type Registry []Driver

// Parse finds the driver for a URL.
func (r Registry) Parse(url string) (Location, error) {
	scheme, _, found := strings.Cut(url, ":")
	var examples []string
	for _, d := range r {
		if found && slices.Contains(d.Schemes, strings.ToLower(scheme)) {
			return d.Parse(strings.ToLower(scheme) + url[len(scheme):])
		}
		examples = append(examples, d.Example)
	}
	// Text that is no URL may be a connection string with a password in it.
	p := Problemf(Config, "not a location URL")
	if found && strings.Trim(strings.ToLower(scheme), "abcdefghijklmnopqrstuvwxyz0123456789+") == "" {
		p = Problemf(Config, "unknown kind of location %q", scheme+":")
	}
	return nil, p.Fixf("write it as %s", strings.Join(examples, " or "))
}
