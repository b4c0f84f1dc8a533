package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/allowlist"
	"github.com/millrace/millrace/internal/connector"
)

// Confine fails if a new or changed entry of next would use the server's files or credentials beyond what is allowed.
func (d Definitions) Confine(next Definitions, allowed allowlist.List, drivers connector.Registry) error {
	for _, name := range next.Names(Locations) {
		var was, l Location
		if before, _ := d.entry(Locations, name); before != nil {
			_ = d.decode(before, &was) // or it counts as changed
		}
		now, _ := next.entry(Locations, name)
		err := next.decode(now, &l)
		// An agent guards its own machine.
		if err == nil && l.Agent == "" && !l.usesSameResources(was) {
			err = l.confine(allowed, drivers)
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
		if command := routes[0].Channel.After.Command; command != "" &&
			(len(before) == 0 || before[0].Channel.After.Command != command) {
			return Within(Channels, name,
				errors.New("its after would run a command on the server. Fix: define it in the hub's --config"))
		}
		for _, sql := range unconfined(routes) {
			if !slices.Contains(unconfined(before), sql) {
				return Within(Channels, name,
					errors.New("a query on DuckDB, or one with a semicolon on SQLite, "+
						"can read any of the server's files. Fix: define it in the hub's --config"))
			}
		}
	}
	return nil
}

// usesSameResources reports whether two versions of a location reach the same place with the same credentials.
func (l Location) usesSameResources(was Location) bool {
	sameKeys := slices.Equal(was.keys().Files(), l.keys().Files())
	return was.Agent == l.Agent && was.URL == l.URL && was.Password == l.Password && sameKeys
}

// unconfined lists a channel's queries that could open a file of the hub's machine.
func unconfined(routes []Route) (queries []string) {
	for _, route := range routes {
		opensFiles := route.SourceDriver.OpensFiles
		if opensFiles == nil || route.Job.AgentFilters {
			continue
		}
		for _, r := range route.Job.Rules {
			for _, sql := range []string{r.Query, r.Polling.Deletes} {
				if sql != "" && opensFiles(sql) {
					queries = append(queries, sql)
				}
			}
		}
	}
	return queries
}

func (l Location) confine(a allowlist.List, drivers connector.Registry) error {
	files, err := drivers.Files(l.URL)
	if err = cmp.Or(err, within(a, append(files, l.keys().Files()...)...)); err != nil {
		return err
	}
	at, err := l.open(drivers)
	if err != nil {
		return err
	}
	driver, _ := drivers.Find(l.URL)
	if err := endpoints(a, driver, l.URL); err != nil {
		return err
	}
	if place := connector.PathOf(at); place != "" {
		return within(a, place)
	}
	store, rest := connector.CutStore(l.URL)
	if driver.LoadsLibraries {
		return errors.New("an ODBC string can load any of the server's libraries. " +
			"Fix: define it in the hub's --config, or reach it through an agent")
	}
	if driver.SelfContained {
		return nil
	}
	u, err := url.Parse(rest)
	if err != nil {
		return errors.New("its URL cannot be read")
	}
	// What a URL leaves out, a driver takes from the server's environment and home folder.
	password, _ := u.User.Password()
	switch query := u.Query(); {
	case u.Scheme == "s3" || u.Scheme == "azblob":
		if !a.Covers(drivers.Bare(l.URL)) {
			return errors.New("it would use the server's credentials for that bucket. " +
				"Fix: start the hub with --allow and the bucket's URL")
		}
	case u.Scheme == "http" || u.Scheme == "https":
		if !a.Covers(drivers.Bare(l.URL)) {
			return errors.New("it would make requests from inside the server's network. " +
				"Fix: start the hub with --allow and the start of that URL")
		}
	case u.Hostname() == "", strings.Contains(u.Host, "/"), u.User.Username() == "", len(u.Path) < 2 && store == "",
		l.Password+password == "" && (u.Scheme != "sftp" || query.Get("key") == ""),
		slices.ContainsFunc([]string{"service", "password", "user", "host"}, query.Has):
		return errors.New("it would use the server's own settings or credentials. " +
			"Fix: write it as scheme://user@host/db, and give it a password")
	}
	return nil
}

// endpoints fails if an option names a server that is not allowed.
func endpoints(a allowlist.List, driver connector.Driver, address string) error {
	if !slices.ContainsFunc(driver.Options, func(o connector.Option) bool { return o.Endpoint }) {
		return nil
	}
	_, query, _ := strings.Cut(address, "?")
	_, err := driver.ReadOptions(query, func(name, value string) error {
		option, _ := driver.Option(name)
		if endpoint, err := url.Parse(value); option.Endpoint && (err != nil || !a.Covers(endpoint)) {
			return errors.New("it would make requests from inside the server's network. " +
				"Fix: start the hub with --allow and the URL of its option " + name)
		}
		return nil
	})
	return err
}

func within(a allowlist.List, files ...string) error {
	for _, file := range files {
		if !a.Has(file) {
			return fmt.Errorf("%s is outside the folders that the hub may be sent to. "+
				"Fix: start the hub with --allow and a folder, and give a full path in that", file)
		}
	}
	return nil
}
