// Package store keeps files in a folder, in S3 or Azure Blob, or on an FTP or SFTP server.
//
// Parse reads a Location, and Location.Open returns its Store. Each back end has a file, and turns its library's errors
// into fs.ErrNotExist, fs.ErrExist and fs.ErrPermission. Any other error may pass if the call is tried again.
package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Store is some files under names with slashes. A file is there whole or not at
// all. It may be used from several goroutines, and connects when it has to.
//
// Errors that trying again will not cure match fs.ErrPermission.
type Store interface {
	// Get fails with fs.ErrNotExist, or with ErrTooLarge for more than limit bytes.
	Get(ctx context.Context, name string, limit int64) ([]byte, error)
	// Put writes or replaces a file.
	Put(ctx context.Context, name string, data []byte) error
	// Create fails with fs.ErrExist if the file is there. Two racing calls may both succeed, unless Location.Fences.
	Create(ctx context.Context, name string, data []byte) error
	// List returns the names in a folder in order, unfinished uploads too. A missing folder is empty.
	List(ctx context.Context, folder string) ([]string, error)
	// Delete removes a file or an empty folder, if it is there.
	Delete(ctx context.Context, name string) error
	// Entries describes what is in a folder, in order. A missing one fails with fs.ErrNotExist, where the store has
	// folders.
	Entries(ctx context.Context, folder string) ([]Entry, error)
	// Describe returns the Entry of a file, with only its Stamp.
	Describe(ctx context.Context, name string) (Entry, error)
	// Open returns a file of any size. A file on a server is first downloaded to a temporary file.
	Open(ctx context.Context, name string) (*os.File, error)
	// Upload is Put for a file of any size.
	Upload(ctx context.Context, name string, from *io.SectionReader) error
	// Rename puts a file of up to 5 GB in the place of another, or of none. If it is interrupted, both names may have
	// it.
	Rename(ctx context.Context, from, to string) error
	Close()
}

// Entry is a file or a folder.
type Entry struct {
	Name   string
	Folder bool
	Size   int64
	// Stamp changes when the file does, except maybe within a second.
	Stamp string
	// Changed is zero where the store's clock cannot be relied on.
	Changed time.Time
}

// ErrTooLarge means that a file is past its reader's limit.
var ErrTooLarge = errors.New("the file is too large")

// Location is where a store is.
type Location struct{ url *url.URL }

// Folder returns the location of an absolute path.
func Folder(path string) Location { return Location{&url.URL{Path: path}} }

// Parse reads a path or a URL. Its errors quote no secret.
func Parse(text string) (Location, error) {
	scheme, rest, _ := strings.Cut(text, ":")
	options, known := map[string][]string{
		"s3":     nil,
		"azblob": nil,
		"ftp":    {},
		"ftps":   {"ca"},
		"sftp":   {"key", "known_hosts"},
	}[strings.ToLower(scheme)]
	if text == "" {
		return Location{}, errors.New("the store is missing")
	}
	if !known && !strings.Contains(text, "://") {
		// A shell leaves the tilde alone after a colon.
		if rest, found := strings.CutPrefix(text, "~/"); found {
			home, _ := os.UserHomeDir()
			text = filepath.Join(home, rest)
		}
		absolute, err := filepath.Abs(text)
		return Folder(absolute), err
	}
	// An @ after the host means that a password with a stray sign would pass for other parts.
	rest = strings.TrimPrefix(rest, "//")
	rest = rest[strings.IndexAny(rest+"/", "/?#"):]
	u, err := url.Parse(text)
	switch {
	case !known:
		return Location{}, errors.New("that kind of store is unknown")
	case err != nil, u.Host == "", u.Fragment != "", strings.Contains(rest, "@"),
		strings.ContainsFunc(u.Path+u.User.Username(), unicode.IsControl):
		return Location{}, errors.New("the store's URL cannot be read; after ://, write / and # in a password as %2F " +
			"and %23, and @ in a path as %40")
	case options == nil && u.User != nil:
		return Location{}, fmt.Errorf("%s takes its credentials from the environment, not from the URL", u.Scheme)
	}
	for name := range u.Query() {
		if options != nil && !slices.Contains(options, name) {
			return Location{}, fmt.Errorf("%s has no option %q", u.Scheme, name)
		}
	}
	u.Path = path.Clean("/" + u.Path)
	return Location{u}, nil
}

// Address holds no user name or secret.
func (l Location) Address() string {
	if l.Local() {
		return l.url.Path
	}
	return l.url.Scheme + "://" + l.url.Host + strings.TrimSuffix(l.url.Path, "/")
}

// Local reports whether the store is a folder of this machine.
func (l Location) Local() bool { return l.url.Scheme == "" }

// Option returns a parameter of the store's URL.
func (l Location) Option(name string) string { return l.url.Query().Get(name) }

// Split returns the folder that a location is in, and its name there.
func (l Location) Split() (Location, string) {
	u := *l.url
	name := filepath.Base(l.url.Path)
	u.Path = path.Dir(l.url.Path)
	if l.Local() {
		u.Path = filepath.Dir(l.url.Path)
	}
	return Location{&u}, name
}

// Join returns a folder in a location.
func (l Location) Join(folder string) Location {
	u := *l.url
	u.Path = path.Join(l.url.Path, folder)
	if l.Local() {
		u.Path = filepath.Join(l.url.Path, folder)
	}
	return Location{&u}
}

// Fences reports whether only one of two calls of Create can succeed.
func (l Location) Fences() bool { return !strings.HasPrefix(l.url.Scheme, "ftp") }

// Open returns the store. A server that is silent for the timeout counts as lost.
func (l Location) Open(ctx context.Context, timeout time.Duration) (_ Store, err error) {
	var s Store
	switch l.url.Scheme {
	case "":
		s = folder(l.url.Path)
	case "sftp":
		s, err = openSFTP(l.url, timeout)
	case "ftp", "ftps":
		s, err = openFTP(l.url, timeout)
	default:
		s, err = openBucket(ctx, l.url, timeout)
	}
	return confined{s}, err
}

// confined keeps names inside a store.
type confined struct{ Store }

func inside(name string, do func() error) error {
	if !fs.ValidPath(name) ||
		strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || unicode.IsControl(r) }) {
		return permanentError{fmt.Errorf("%q is no name inside the store", name)}
	}
	return do()
}

func (c confined) Get(ctx context.Context, name string, limit int64) (data []byte, err error) {
	err = inside(name, func() error { data, err = c.Store.Get(ctx, name, limit); return err })
	return data, err
}

func (c confined) Put(ctx context.Context, name string, data []byte) error {
	return inside(name, func() error { return c.Store.Put(ctx, name, data) })
}

func (c confined) Create(ctx context.Context, name string, data []byte) error {
	return inside(name, func() error { return c.Store.Create(ctx, name, data) })
}

func (c confined) Delete(ctx context.Context, name string) error {
	return unlessAbsent(inside(name, func() error { return c.Store.Delete(ctx, name) }))
}

func (c confined) List(ctx context.Context, folder string) (names []string, err error) {
	err = unlessAbsent(inside(folder, func() error { names, err = c.Store.List(ctx, folder); return err }))
	slices.Sort(names)
	return names, err
}

func (c confined) Entries(ctx context.Context, folder string) (entries []Entry, err error) {
	err = inside(folder, func() error { entries, err = c.Store.Entries(ctx, folder); return err })
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == "." || e.Name == ".." }), err
}

func (c confined) Describe(ctx context.Context, name string) (e Entry, err error) {
	err = inside(name, func() error { e, err = c.Store.Describe(ctx, name); return err })
	return e, err
}

func (c confined) Open(ctx context.Context, name string) (file *os.File, err error) {
	err = inside(name, func() error { file, err = c.Store.Open(ctx, name); return err })
	return file, err
}

func (c confined) Upload(ctx context.Context, name string, from *io.SectionReader) error {
	return inside(name, func() error { return c.Store.Upload(ctx, name, from) })
}

func (c confined) Rename(ctx context.Context, from, to string) error {
	return inside(from, func() error { return inside(to, func() error { return c.Store.Rename(ctx, from, to) }) })
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// permanentError is an error that trying again will not cure.
type permanentError struct{ error }

func (permanentError) Is(target error) bool { return target == fs.ErrPermission }

// temporaryName names a file while it is being written.
func temporaryName(name string) string { return name + "." + rand.Text()[:10] + ".tmp" }

// readAll reads up to limit bytes. The size is what the store claims, or zero.
func readAll(r io.Reader, size, limit int64) ([]byte, error) {
	if size > limit {
		return nil, ErrTooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, max(size, 0)+bytes.MinRead))
	n, err := data.ReadFrom(io.LimitReader(r, limit+1))
	if n > limit {
		return nil, ErrTooLarge
	}
	return data.Bytes(), err
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// rewound reads a section from its start, as an upload may be tried twice.
func rewound(from *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(from, 0, from.Size())
}

// Scratch returns a temporary file without a name, so that no kill leaves it behind. Without a folder, it is in TMPDIR.
func Scratch(folder string) (*os.File, error) {
	flags := os.O_RDWR | os.O_CREATE | os.O_EXCL
	if runtime.GOOS == "windows" {
		flags |= 0x04000000 // FILE_FLAG_DELETE_ON_CLOSE, as it keeps the name of an open file
	}
	file, err := os.OpenFile(filepath.Join(cmp.Or(folder, os.TempDir()), "millrace-"+rand.Text()), flags, 0o600)
	if err != nil && folder == "" {
		return nil, permanentError{fmt.Errorf("%w. Set TMPDIR to a writable folder", err)}
	}
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name())
	return file, nil
}

// download returns a temporary file with what the last call of keep has read.
func download(fetch func(keep func(io.Reader) error) error) (*os.File, error) {
	file, err := Scratch("")
	if err != nil {
		return nil, err
	}
	err = fetch(func(r io.Reader) error {
		n, err := io.Copy(io.NewOffsetWriter(file, 0), r)
		return errors.Join(err, file.Truncate(n))
	})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
