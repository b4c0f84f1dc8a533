package connector

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/problem"
)

// Driver is a kind of location.
type Driver struct {
	// Title is what people call it.
	Title   string
	Schemes []string
	// Engine is set if federated queries treat its locations specially: postgres can hold caches, trino can run a view
	// in its own SQL, and millrace takes the SQL of a hub.
	Engine string
	// Example shows the form of a URL.
	Example string
	// Path says what follows the scheme, unless that is //user@host/db.
	Path string
	// Options are those of its URLs that forms offer, which include all that name a file or a socket.
	Options []Option
	// Fragment means that the options follow a #, and not a ?.
	Fragment bool
	// WriteOnly means that a target cannot read its rows back.
	WriteOnly bool
	// AppendOnly means that a target's only mode is append.
	AppendOnly bool
	// Store means that a store follows the scheme: a folder, or the URL of a bucket or a file server.
	Store bool
	// ConnectionString means that an ODBC connection string follows the scheme, and not the rest of a URL.
	ConnectionString bool
	// ExclusiveFile means that a location is a file which only one process can have open.
	ExclusiveFile bool
	// ChangeLog means that a location is a change log: it takes OpenPGP keys and only one source, and all that follows
	// its scheme is the URL of its store.
	ChangeLog bool
	// LoadsLibraries means that a location can make the process load any library of its machine.
	LoadsLibraries bool
	// OpensFiles, if it is set, reports whether a user's query could open a file other than the location's own.
	OpensFiles func(query string) bool
	// Site is nil unless a location can be a site of a mesh.
	Site *SiteTraits
	// Permanent is Destination.Permanent for all tables, known without a connection.
	Permanent bool
	// Portable means that a URL has the same Address on any machine.
	Portable bool
	// SelfContained means that it takes no settings or credentials from its machine, but for the files that its options
	// name.
	SelfContained bool
	// Database and User, if they are set, say what those parts of its URLs stand for.
	Database, User Part
	// Parse must not quote a secret in its errors.
	Parse func(url string) (Location, error)
}

// SiteTraits describe the locations of a driver as sites of a mesh. Each driver has one value of its own.
type SiteTraits struct {
	// StateSchema has Millrace's own tables. If it is empty, a location is a single schema, and their names have a
	// prefix.
	StateSchema string
}

// Part is how a form asks for a part of a URL.
type Part struct {
	Label, Help string
	Optional    bool
}

// Option is a parameter in a URL's query.
type Option struct {
	Name, Doc string
	// It takes one of its Choices, or any Text, or else the path of a file or a socket.
	Choices []string
	Text    bool
	// Endpoint means that the Text is a URL to which requests go.
	Endpoint bool
	// Secret means that no form shows the Text.
	Secret bool
}

// StoreOptions are those of a store's URL that name files.
var StoreOptions = []Option{
	{Name: "key", Doc: "For SFTP, a file with the user's key"},
	{Name: "known_hosts", Doc: "For SFTP, a file with the server's key"},
	{Name: "ca", Doc: "For FTPS, a file with the authority of the server's certificate"},
}

// Option finds an option by name. A dash in the name counts as an underscore.
func (d Driver) Option(name string) (Option, bool) {
	at := slices.IndexFunc(d.Options, func(o Option) bool { return o.Name == strings.ReplaceAll(name, "-", "_") })
	if at < 0 {
		return Option{}, false
	}
	return d.Options[at], true
}

// ReadOptions calls set for each of the driver's options in a URL's query, and returns the pairs that it does not know.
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
			return nil, problem.Newf(problem.Config, "the option %s cannot be read", name).
				Fixf("write a %% in it as %%25")
		case o.Choices != nil && !slices.Contains(o.Choices, value):
			return nil, problem.Newf(problem.Config, "the option %s takes %s", name, strings.Join(o.Choices, " or "))
		default:
			if err := set(o.Name, value); err != nil {
				return nil, problem.Newf(problem.Config, "%v", err)
			}
		}
	}
	return rest, nil
}

// Unknown returns the error for the pairs that ReadOptions did not know, or nil if there are none.
func (d Driver) Unknown(rest []string) error {
	if len(rest) == 0 {
		return nil
	}
	var names []string
	for _, o := range d.Options {
		names = append(names, o.Name)
	}
	name, _, _ := strings.Cut(rest[0], "=")
	return problem.Newf(problem.Config, "%s has no option %.20q", d.Schemes[0], name).
		Fixf("use %s", strings.Join(names, ", "))
}

// ReadURL takes apart a URL of the form //user@host/path, with the Driver's options.
func (d Driver) ReadURL(text string) (*url.URL, map[string]string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") == "" || HasStrayPassword(u) {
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

// HasStrayPassword reports whether a part of a password seems to have ended up elsewhere in a URL, as happens when it
// has a /, ? or # that is not percent-encoded. Such a URL must not be shown.
func HasStrayPassword(u *url.URL) bool {
	return strings.Contains(u.Path+u.RawQuery, "@") || u.Fragment != ""
}

// Unreadable is the error for a URL that lacks the form of the Example.
func (d Driver) Unreadable() error {
	return problem.Newf(problem.Config, "the URL cannot be read").
		Fixf("write it as %s, and percent-encode any of @ / ? # %% in a password", d.Example)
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
	p := problem.Newf(problem.Config, "not a location URL")
	if found && strings.Trim(strings.ToLower(scheme), "abcdefghijklmnopqrstuvwxyz0123456789+") == "" {
		p = problem.Newf(problem.Config, "unknown kind of location %q", scheme+":")
	}
	return Driver{}, p.Fixf("write it as %s", strings.Join(examples, " or "))
}
