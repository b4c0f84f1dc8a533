package connector

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/store"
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
	// Park means that what the target refuses is parked, so a copy may put off a refusal until Promote.
	Park bool
	// State is the sync's own folder.
	State string
	// Shared, unless it is nil, takes the place of State for all that another machine needs to go on.
	Shared store.Store `cbor:"-"`
	// MaskKey is the secret of hashed columns, for an end that masks them itself.
	MaskKey []byte
	// Confined means that SQL may open no file but the location's own.
	Confined bool
	Log      *slog.Logger `cbor:"-"`
}

// TypesFolder is where, in State, a source keeps the types that it has inferred.
const TypesFolder = "types"

// Proxy is an end that has the methods of all abilities, of which it passes on only some.
type Proxy interface {
	Able(ability reflect.Type) bool
}

// As returns an end's ability T, if it has that.
func As[T any](end any) (able T, ok bool) {
	if p, is := end.(Proxy); !is || p.Able(reflect.TypeFor[T]()) {
		able, ok = end.(T)
	}
	return able, ok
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
	// Fragment means that they follow a #, and not a ?.
	Fragment bool
	// As a target, it is Blind if it cannot look at its rows, and takes Events if its only mode is append.
	Blind, Events bool
	// Permanent is as in Site.
	Permanent bool
	// Portable means that a URL has the same Address on any machine.
	Portable bool
	// SelfContained means that it takes no settings or credentials from its machine, but for the files that its options name.
	SelfContained bool
	// Database and User, if they are set, say what those parts of its URLs stand for.
	Database, User Part
	// Parse must not quote a secret in its errors.
	Parse func(url string) (Location, error)
}

// Part is how a form asks for a part of a URL.
type Part struct {
	Label, Help string
	Optional    bool
}

// Option is one in a URL's query.
type Option struct {
	Name, Doc string
	// It takes one of its Choices, or any Text, or else the path of a file or a socket.
	Choices []string
	Text    bool
	// Endpoint means that the Text is a URL to which requests go.
	Endpoint bool
}

// StoreOptions are those of a store's URL that name files.
var StoreOptions = []Option{
	{Name: "key", Doc: "For SFTP, a file with the user's key"},
	{Name: "known_hosts", Doc: "For SFTP, a file with the server's key"},
	{Name: "ca", Doc: "For FTPS, a file with the authority of the server's certificate"},
}

// Option finds one. A dash in its name counts as an underscore.
func (d Driver) Option(name string) (Option, bool) {
	at := slices.IndexFunc(d.Options, func(o Option) bool { return o.Name == strings.ReplaceAll(name, "-", "_") })
	if at < 0 {
		return Option{}, false
	}
	return d.Options[at], true
}

// ReadOptions calls set with the name and the value of each of its options in a query, and returns the rest of that.
func (d Driver) ReadOptions(query string, set func(name, value string) error) (rest []string, _ error) {
	for pair := range strings.SplitSeq(query, "&") {
		name, text, _ := strings.Cut(pair, "=")
		o, known := d.Option(name)
		value, err := url.PathUnescape(text)
		switch {
		case pair == "":
		case !known:
			rest = append(rest, pair)
		case err != nil:
			return nil, Problemf(Config, "the option %s cannot be read", name).Fixf("write a %% in it as %%25")
		case o.Choices != nil && !slices.Contains(o.Choices, value):
			return nil, Problemf(Config, "the option %s takes %s", name, strings.Join(o.Choices, " or "))
		default:
			if err := set(o.Name, value); err != nil {
				return nil, Problemf(Config, "%v", err)
			}
		}
	}
	return rest, nil
}

// Unknown is the error for what ReadOptions has left, or nil.
func (d Driver) Unknown(rest []string) error {
	if len(rest) == 0 {
		return nil
	}
	var names []string
	for _, o := range d.Options {
		names = append(names, o.Name)
	}
	name, _, _ := strings.Cut(rest[0], "=")
	return Problemf(Config, "%s has no option %.20q", d.Schemes[0], name).Fixf("use %s", strings.Join(names, ", "))
}

// ReadURL takes apart a URL of the form //user@host/path, with the Driver's options.
func (d Driver) ReadURL(text string) (*url.URL, map[string]string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") == "" || strings.Contains(u.Path+u.RawQuery, "@") || u.Fragment != "" {
		return nil, nil, d.Unreadable()
	}
	chosen := map[string]string{}
	rest, err := d.ReadOptions(u.RawQuery, func(name, value string) error {
		chosen[name] = value
		return nil
	})
	u.Path = strings.Trim(u.Path, "/")
	return u, chosen, cmp.Or(err, d.Unknown(rest))
}

// Unreadable is the error for a URL that lacks the form of the Example.
func (d Driver) Unreadable() error {
	return Problemf(Config, "the URL cannot be read").Fixf("write it as %s, and percent-encode any of @ / ? # %% in a password", d.Example)
}

// Registry is the kinds of location that a program knows.
type Registry []Driver

// Parse reads a URL.
func (r Registry) Parse(url string) (Location, error) {
	d, err := r.Find(url)
	if err != nil {
		return nil, err
	}
	scheme, rest, _ := strings.Cut(url, ":")
	return d.Parse(strings.ToLower(scheme) + ":" + rest)
}

// Find returns the driver for a URL.
func (r Registry) Find(url string) (Driver, error) {
	scheme, _, found := strings.Cut(url, ":")
	var examples []string
	for _, d := range r {
		if found && slices.Contains(d.Schemes, strings.ToLower(scheme)) {
			return d, nil
		}
		examples = append(examples, d.Example)
	}
	// Text that is no URL may be a connection string with a password in it.
	p := Problemf(Config, "not a location URL")
	if found && strings.Trim(strings.ToLower(scheme), "abcdefghijklmnopqrstuvwxyz0123456789+") == "" {
		p = Problemf(Config, "unknown kind of location %q", scheme+":")
	}
	return Driver{}, p.Fixf("write it as %s", strings.Join(examples, " or "))
}

// Keys are the secrets of a location besides its URL: the files with the OpenPGP keys of a change log, or what an HTTP request carries.
type Keys struct {
	// EncryptTo and SignWith are for writing, Secret and Trust for reading.
	EncryptTo, SignWith, Secret, Trust []string
	// Passphrase opens the secret keys.
	Passphrase string
	// Headers has one in each line. SigningKey signs requests.
	Headers, SigningKey string
}

// Files lists them all.
func (k Keys) Files() []string { return slices.Concat(k.EncryptTo, k.SignWith, k.Secret, k.Trust) }

// Keyed is a Location that takes the files among Keys.
type Keyed interface{ SetKeys(Keys) }

// Requester is a Location that takes Headers and a SigningKey.
type Requester interface{ SetSecrets(Keys) error }

// Open is Parse for a location that may have keys.
func (r Registry) Open(url string, keys Keys) (Location, error) {
	location, err := r.Parse(url)
	if err != nil {
		return nil, err
	} else if keyed, is := location.(Keyed); is {
		keyed.SetKeys(keys)
	} else if len(keys.Files()) > 0 {
		return nil, Problemf(Config, "only a log: takes keys").Fixf("remove them")
	}
	if requester, is := location.(Requester); is {
		err = requester.SetSecrets(keys)
	} else if keys.Headers+keys.SigningKey != "" {
		return nil, Problemf(Config, "only an HTTP location takes headers and a signing key").Fixf("remove them")
	}
	return location, err
}

// CutStore splits a URL into its scheme and its store, or else into nothing and itself.
func CutStore(address string) (scheme, rest string) {
	scheme = storeScheme.FindString(address)
	return scheme, address[len(scheme):]
}

var storeScheme = regexp.MustCompile(`^(?i)(log|csv|jsonl|parquet|blob):`)
