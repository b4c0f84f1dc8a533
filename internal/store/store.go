// Package store keeps files in a folder, in S3 or Azure Blob, or on an FTP or SFTP server.
package store

import (
	"bytes"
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
	// Create fails with fs.ErrExist if the file is there. Only a Location that Fences tells two that race apart.
	Create(ctx context.Context, name string, data []byte) error
	// List returns the names in a folder in order, unfinished uploads too. A missing folder is empty.
	List(ctx context.Context, folder string) ([]string, error)
	// Delete removes a file or an empty folder, if it is there.
	Delete(ctx context.Context, name string) error
	Close()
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
	options, known := map[string][]string{"s3": nil, "azblob": nil, "ftp": {}, "ftps": {"ca"}, "sftp": {"key", "known_hosts"}}[strings.ToLower(scheme)]
	if text == "" {
		return Location{}, errors.New("the store is missing")
	} else if !known && !strings.Contains(text, "://") {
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
	case err != nil || u.Host == "" || u.Fragment != "" || strings.Contains(rest, "@") || strings.ContainsFunc(u.Path+u.User.Username(), unicode.IsControl):
		return Location{}, errors.New("the store's URL cannot be read; after ://, write / and # in a password as %2F and %23, and @ in a path as %40")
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
	if !fs.ValidPath(name) || strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || unicode.IsControl(r) }) {
		return denied{fmt.Errorf("%q is no name inside the store", name)}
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

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// denied is an error that trying again will not cure.
type denied struct{ error }

func (denied) Is(target error) bool { return target == fs.ErrPermission }

// unfinished names a file while it is being written.
func unfinished(name string) string { return name + "." + rand.Text()[:10] + ".tmp" }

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
