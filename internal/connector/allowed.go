package connector

import (
	"errors"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Allowed lists the folders, and the buckets with a prefix, that locations from outside may use.
type Allowed []string

// plainOptions are read alike here and by every driver.
var plainOptions = regexp.MustCompile(`^([A-Za-z_-]+=[^\s&;#@]*(&|$))*$`)

// Files lists those that the options of a URL name. A driver reads them as it parses the URL.
func (r Registry) Files(address string) (files []string, _ error) {
	scheme, _, _ := strings.Cut(strings.ToLower(address), ":")
	_, options, _ := strings.Cut(address, "?")
	if d, _ := r.Find(address); d.Fragment {
		_, options, _ = strings.Cut(address, "#")
	}
	query, err := url.ParseQuery(options)
	if strings.Contains(address, "://") && scheme != "odbc" && (err != nil || !plainOptions.MatchString(options)) {
		return nil, errors.New("the options of its URL cannot be read. Fix: write them as ?name=value&name=value, and percent-encode spaces and any of ; # @")
	}
	for _, driver := range r {
		for option, values := range query {
			if o, known := driver.Option(option); slices.Contains(driver.Schemes, scheme) && known && o.Choices == nil && !o.Text && (option != "sslrootcert" || !slices.Equal(values, []string{"system"})) {
				files = append(files, values...)
			}
		}
	}
	return files, nil
}

// PathOf returns the file or folder that a location is, or "".
func PathOf(l Location) string {
	if _, place, _ := strings.Cut(l.Address(), ":"); filepath.IsAbs(place) && !strings.HasPrefix(place, "//") {
		return place
	}
	return ""
}

// Bare returns the URL of a bucket or an HTTP server without what says how it is read or written, or an empty one.
func (r Registry) Bare(address string) *url.URL {
	d, _ := r.Find(address)
	_, rest := CutStore(address)
	u, err := url.Parse(rest)
	if err != nil {
		return new(url.URL)
	}
	others, _ := d.ReadOptions(u.RawQuery, func(string, string) error { return nil }) // a location that has been opened has no error
	if u.RawQuery = strings.Join(others, "&"); d.Fragment {
		u.RawQuery = ""
	}
	return u
}

// Covers reports whether a Bare URL is among them.
func (a Allowed) Covers(u *url.URL) bool {
	return slices.ContainsFunc(a, func(text string) bool { return covers(text, u) })
}

func covers(allowed string, u *url.URL) bool {
	a, err := url.Parse(allowed)
	return err == nil && u.Host != "" && a.Scheme == u.Scheme && a.Host == u.Host && a.Query().Encode() == u.Query().Encode() && !strings.Contains(u.Path, "..") &&
		strings.HasPrefix(path.Join("/", u.Path)+"/", strings.TrimSuffix(path.Join("/", a.Path), "/")+"/")
}

// Has reports whether a file is in one of the folders.
func (a Allowed) Has(file string) bool {
	return !slices.Contains(strings.Split(filepath.ToSlash(file), "/"), "..") && slices.ContainsFunc(a, func(folder string) bool {
		rest, err := filepath.Rel(realPath(folder), realPath(file))
		return err == nil && filepath.IsLocal(rest) && !strings.Contains(folder, "://")
	})
}

// realPath follows the links in as much of a path as exists. It returns "" for a link that leads nowhere.
func realPath(file string) string {
	file, _ = filepath.Abs(file)
	if real, err := filepath.EvalSymlinks(file); err == nil {
		return real
	} else if _, err := os.Lstat(file); err == nil {
		return ""
	} else if folder := realPath(filepath.Dir(file)); folder != "" {
		return filepath.Join(folder, filepath.Base(file))
	}
	return ""
}
