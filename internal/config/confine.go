package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/connector"
)

// Allowed lists the folders, and the buckets with a prefix, that definitions from outside may use.
type Allowed []string

// Confine fails if a new or changed entry of next would use the server's files or credentials beyond what is allowed.
func (d Definitions) Confine(next Definitions, allowed Allowed, drivers connector.Registry) error {
	for _, name := range next.Names(Locations) {
		var was, l Location
		if before, _ := d.entry(Locations, name); before != nil {
			_ = d.decode(before, &was) // or it counts as changed
		}
		now, _ := next.entry(Locations, name)
		err := next.decode(now, &l)
		if err == nil && (was.URL != l.URL || was.Password != l.Password || !slices.Equal(was.keyFiles(), l.keyFiles())) {
			err = allowed.location(l, drivers)
		}
		if err != nil {
			return Within(Locations, name, err)
		}
	}
	for _, name := range next.Names(Channels) {
		routes, err := next.Routes(name, drivers)
		if err != nil {
			return Within(Channels, name, err)
		}
		before, _ := d.Routes(name, drivers)
		for _, sql := range unconfined(routes) {
			if !slices.Contains(unconfined(before), sql) {
				return Within(Channels, name, errors.New("a query on DuckDB, or one with a semicolon on SQLite, can read any of the server's files. Fix: define it in the hub's --config"))
			}
		}
	}
	return nil
}

// unconfined lists a channel's queries that could open a file. SQLite's need a statement of their own for that.
func unconfined(routes []Route) (queries []string) {
	if len(routes) == 0 {
		return nil
	}
	engine, _, _ := strings.Cut(routes[0].Job.Source.Address(), ":")
	for _, r := range routes[0].Job.Rules {
		queries = append(queries, r.Query, r.Polling.Deletes)
	}
	return slices.DeleteFunc(queries, func(sql string) bool {
		return sql == "" || engine != "duckdb" && (engine != "sqlite" || !strings.Contains(strings.TrimRight(sql, "; \n\t"), ";"))
	})
}

// plainOptions are read alike here and by every driver.
var plainOptions = regexp.MustCompile(`^([A-Za-z_-]+=[^\s&;#@]*(&|$))*$`)

func (a Allowed) location(l Location, drivers connector.Registry) error {
	scheme, rest, _ := strings.Cut(l.URL, ":")
	if scheme = strings.ToLower(scheme); scheme != "log" {
		rest = l.URL
	}
	// A driver reads the files that options name as it parses them, so these come first.
	files := l.keyFiles()
	_, options, _ := strings.Cut(rest, "?")
	query, err := url.ParseQuery(options)
	if strings.Contains(rest, "://") && (err != nil || !plainOptions.MatchString(options)) {
		return errors.New("the options of its URL cannot be read. Fix: write them as ?name=value&name=value, and percent-encode spaces and any of ; # @")
	}
	for _, driver := range drivers {
		for option, values := range query {
			if o, known := driver.Option(option); slices.Contains(driver.Schemes, scheme) && known && o.Choices == nil && (option != "sslrootcert" || !slices.Equal(values, []string{"system"})) {
				files = append(files, values...)
			}
		}
	}
	if err := a.have(files...); err != nil {
		return err
	}
	at, err := l.open(drivers)
	if err != nil {
		return err
	} else if _, place, _ := strings.Cut(at.Address(), ":"); filepath.IsAbs(place) && !strings.HasPrefix(place, "//") {
		return a.have(place)
	}
	u, err := url.Parse(rest)
	if err != nil {
		return errors.New("its URL cannot be read")
	}
	// What a URL leaves out, a driver takes from the server's environment and home folder.
	switch password, _ := u.User.Password(); {
	case u.Scheme == "s3" || u.Scheme == "azblob":
		if !slices.ContainsFunc(a, func(text string) bool { return covers(text, u) }) {
			return errors.New("it would use the server's credentials for that bucket. Fix: start the hub with --allow and the bucket's URL")
		}
	case u.Hostname() == "", strings.Contains(u.Host, "/"), u.User.Username() == "", len(u.Path) < 2 && scheme != "log", l.Password+password == "" && (u.Scheme != "sftp" || query.Get("key") == ""),
		slices.ContainsFunc([]string{"service", "password", "user", "host"}, query.Has):
		return errors.New("it would use the server's own settings or credentials. Fix: write it as scheme://user@host/db, and give it a password")
	}
	return nil
}

func (a Allowed) have(files ...string) error {
	for _, file := range files {
		if !a.has(file) {
			return fmt.Errorf("%s is outside the folders that the hub may be sent to. Fix: start the hub with --allow and a folder, and give a full path in that", file)
		}
	}
	return nil
}

func covers(allowed string, u *url.URL) bool {
	a, err := url.Parse(allowed)
	return err == nil && a.Scheme == u.Scheme && a.Host == u.Host && a.Query().Encode() == u.Query().Encode() && !strings.Contains(u.Path, "..") &&
		strings.HasPrefix(path.Join("/", u.Path)+"/", strings.TrimSuffix(path.Join("/", a.Path), "/")+"/")
}

func (a Allowed) has(file string) bool {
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
