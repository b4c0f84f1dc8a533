package agent

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/allowlist"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

// permissions is what an agent's owner allows.
type permissions struct {
	// places are the folders and buckets.
	places allowlist.List
	// addresses are single locations, and files the files that the options of those name.
	addresses []string
	files     []string
}

func parsePermissions(entries []string, drivers connector.Registry) (l permissions, _ error) {
	for _, entry := range entries {
		scheme, _, isURL := strings.Cut(entry, ":")
		if slices.Contains([]string{"s3", "azblob", "http", "https"}, scheme) {
			l.places = append(l.places, entry)
			continue
		}
		if !isURL || filepath.VolumeName(entry) != "" || filepath.IsAbs(entry) {
			folder, err := filepath.Abs(entry)
			l.places = append(l.places, folder)
			if err != nil {
				return l, err
			}
			continue
		}
		at, err := drivers.Parse(entry)
		if err != nil {
			return l, problem.Newf(problem.Config, "--allow: %v", err)
		}
		files, _ := drivers.Files(entry) // without them, the hub's URL is refused with the cause
		l.addresses = append(l.addresses, at.Address())
		if accompanied, ok := at.(connector.Accompanied); ok {
			l.addresses = append(l.addresses, accompanied.Companions()...)
		}
		l.files = append(l.files, files...)
	}
	if len(entries) == 0 {
		return l, problem.Newf(problem.Config, "an agent serves only what its owner allows, and nothing is").
			Fixf("add --allow with a database's URL, or with a folder")
	}
	return l, nil
}

// open returns a location, if it is allowed.
func (l permissions) open(o openRequest, drivers connector.Registry) (connector.Location, error) {
	refuse := func(what string) error {
		return problem.Newf(problem.Config, "the agent's owner has not allowed %s", what).
			Fixf("start the agent with --allow for it, spelled as in the location's URL")
	}
	files, err := drivers.Files(o.URL)
	if err != nil {
		return nil, problem.Newf(problem.Config, "%v", err)
	}
	for _, file := range append(files, o.Keys.Files()...) {
		if !l.places.Has(file) && !slices.Contains(l.files, file) {
			return nil, refuse("the file " + file)
		}
	}
	at, err := drivers.Open(o.URL, o.Keys)
	if err != nil {
		return nil, err
	}
	allowed := slices.Contains(l.addresses, at.Address())
	driver, _ := drivers.Find(o.URL)
	switch path := connector.PathOf(at); {
	case path != "":
		allowed = allowed || l.places.Has(path)
	case !driver.Portable && !hasOneHost(o.URL):
		// An address shows only the first of several hosts.
		return nil, problem.Newf(problem.Config, "an agent takes a URL with one host").Fixf("name the one beside it")
	default:
		allowed = allowed || l.places.Covers(drivers.Bare(o.URL))
	}
	if !allowed {
		return nil, refuse(at.Address())
	}
	if accompanied, ok := at.(connector.Accompanied); ok {
		for _, address := range accompanied.Companions() {
			if !slices.Contains(l.addresses, address) {
				return nil, refuse(address)
			}
		}
	}
	return at, nil
}

func hasOneHost(address string) bool {
	_, bare := connector.CutStore(address)
	u, err := url.Parse(bare)
	if err != nil {
		return false
	}
	parts := slices.Concat([]string{u.Host}, u.Query()["host"], u.Query()["port"])
	return !strings.Contains(strings.Join(parts, ""), ",")
}
