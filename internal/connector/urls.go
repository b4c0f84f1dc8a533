package connector

import (
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// plainOptions are read alike here and by every driver.
var plainOptions = regexp.MustCompile(`^([A-Za-z_-]+=[^\s&;#@]*(&|$))*$`)

// Files lists the files that the options of a URL name. A driver reads them as it parses the URL.
func (r Registry) Files(address string) (files []string, _ error) {
	driver, _ := r.Find(address) // an unknown driver has no options
	separator := "?"
	if driver.Fragment {
		separator = "#"
	}
	address = driver.WithoutEndpoints(address)
	_, options, _ := strings.Cut(address, separator)
	query, err := url.ParseQuery(options)
	isURL := strings.Contains(address, "://") && !driver.ConnectionString
	if isURL && (err != nil || !plainOptions.MatchString(options)) {
		return nil, errors.New("the options of its URL cannot be read. Fix: write them as ?name=value&name=value, " +
			"and percent-encode spaces and any of ; # @")
	}
	for name, values := range query {
		option, known := driver.Option(name)
		systemRoots := name == "sslrootcert" && slices.Equal(values, []string{"system"})
		if known && option.Choices == nil && !option.Text && !systemRoots {
			files = append(files, values...)
		}
	}
	return files, nil
}

// WithoutEndpoints returns a store's URL without the options that are URLs themselves, and so may have a user's name.
func (d Driver) WithoutEndpoints(address string) string {
	place, options, found := strings.Cut(address, "?")
	if !found || !d.Store {
		return address
	}
	return place + "?" + strings.Join(slices.DeleteFunc(strings.Split(options, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		option, _ := d.Option(name)
		return option.Endpoint
	}), "&")
}

// PathOf returns the file or folder that a location is, or "".
func PathOf(l Location) string {
	if _, place, _ := strings.Cut(l.Address(), ":"); filepath.IsAbs(place) && !strings.HasPrefix(place, "//") {
		return place
	}
	return ""
}

// Bare returns the URL of a bucket or an HTTP server without the options for reading and writing. It is empty if the
// address cannot be parsed.
func (r Registry) Bare(address string) *url.URL {
	d, _ := r.Find(address)
	_, rest := CutStore(address)
	u, err := url.Parse(rest)
	if err != nil {
		return new(url.URL)
	}
	// A location that has been opened has no error.
	others, _ := d.ReadOptions(u.RawQuery, func(string, string) error { return nil })
	u.RawQuery = strings.Join(others, "&")
	if d.Fragment {
		u.RawQuery = ""
	}
	return u
}

// CutStore splits an address such as csv:s3://bucket into "csv:" and the URL of the store. For any other address,
// scheme is empty and rest is the whole address.
func CutStore(address string) (scheme, rest string) {
	if match := nestedURL.FindStringSubmatch(address); match != nil {
		scheme = match[1]
	}
	return scheme, address[len(scheme):]
}

var nestedURL = regexp.MustCompile(`^([A-Za-z]+:)[A-Za-z][A-Za-z0-9]*://`)
