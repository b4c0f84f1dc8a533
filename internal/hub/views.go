package hub

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/cache"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/scheduler"
)

// Queryable returns the locations and views that are right, and the first error.
func Queryable(
	defs config.Definitions, drivers connector.Registry, passes agent.Passes,
) (d query.Definitions, first error) {
	d = query.Definitions{
		Locations: map[string]catalog.Location{},
		Views:     map[string]query.View{},
		Policies:  map[string][]query.Policy{},
	}
	for _, name := range defs.Names(config.Locations) {
		opened, settings, err := defs.Location(name, drivers)
		policies, invalid := policiesOf(settings.Policies, config.Locations)
		if err = cmp.Or(err, checkReaders(settings.Readers), invalid); err != nil {
			first = cmp.Or(first, config.Within(config.Locations, name, err))
			continue
		}
		agent.Admit(passes, opened)
		driver, _ := drivers.Find(settings.URL) // which has just opened it
		l := catalog.Location{
			Engine:   driver.Engine,
			Location: opened,
			Readers:  settings.Readers,
			Local:    catalog.IsLocal(settings.URL, opened.Address()),
		}
		l.Fingerprint, l.Revision = settings.Fingerprints()
		d.Locations[name] = l
		if policies != nil {
			d.Policies[name] = policies
		}
	}
	for _, name := range defs.Names(config.Views) {
		settings, err := defs.View(name)
		v := query.View{
			Query:       settings.Query,
			At:          settings.At,
			Description: settings.Description,
			Columns:     settings.Columns,
			Readers:     settings.Readers,
			NeedsReview: settings.NeedsReview,
		}
		if err == nil {
			v.Policies, err = policiesOf(settings.Policies, config.Views)
		}
		if err == nil {
			v.Cache, err = cacheSettings(settings.Cache, d)
		}
		if err = cmp.Or(err, checkView(v, d)); err != nil {
			first = cmp.Or(first, config.Within(config.Views, name, err))
		} else {
			d.Views[name] = v
		}
	}
	return d, first
}

func checkView(v query.View, d query.Definitions) error {
	if err := checkReaders(v.Readers); err != nil {
		return err
	}
	if v.Query == "" {
		return errors.New("it has no query")
	}
	if v.At != "" && (d.Locations[v.At].Engine != "trino" || v.Cache.Mode == cache.Live) {
		return errors.New("at takes a Trino location, and the view can then have no live cache")
	}
	return nil
}

// policiesOf checks those of a view, or those of a location, which list their tables.
func policiesOf(all []config.Policy, kind config.Kind) (policies []query.Policy, _ error) {
	for _, given := range all {
		switch {
		case kind == config.Locations && len(given.Tables) == 0:
			return nil, errors.New(`a policy lists no tables. Fix: name them, or write tables: ["*"]`)
		case kind == config.Views && (given.Tables != nil || given.Where == "" && len(given.Mask) == 0):
			return nil, errors.New("a view's policy has where or mask, and no tables")
		}
		if err := checkReaders(given.Readers); err != nil {
			return nil, err
		}
		p := query.Policy{Readers: given.Readers, Tables: given.Tables}
		p.Where = string(given.Where)
		p.Mask = map[string]builtin.Mask{}
		for column, m := range given.Mask {
			p.Mask[column] = builtin.Mask{Hash: m.Hashes(), Constant: m.Constant}
		}
		policies = append(policies, p)
	}
	return policies, nil
}

func cacheSettings(c config.Cache, d query.Definitions) (cache.Settings, error) {
	caching := cache.Settings{Mode: c.Mode, Location: c.Location}
	_, remote := d.Locations[c.Location].Location.(*agent.Location)
	switch {
	case c == config.Cache{}:
		return caching, nil
	case c.Mode == "":
		return caching, errors.New("its cache has no mode. Fix: write partial, full or live")
	case c.Size != "" && c.Mode != cache.Partial, c.Schedule != "" && c.Mode != cache.Full, c.Schedule == "continuous":
		return caching, errors.New("only a partial cache has a size, and only a full one a schedule, " +
			"which is a cron line. Fix: leave it out, or choose another mode")
	case c.Location != "" && (remote || d.Locations[c.Location].Engine != "postgres"):
		return caching, fmt.Errorf("%s cannot hold a cache. Fix: name a PostgreSQL location without an agent, or none",
			c.Location)
	}
	schedule, err := scheduler.Parse(cmp.Or(c.Schedule, "on-demand"), c.Timezone)
	if c.Schedule != "" && c.Schedule != "on-demand" {
		caching.Schedule, caching.Next = schedule.Text, schedule.Next
	}
	var errs [2]error
	caching.Size, errs[0] = config.Size(cmp.Or(c.Size, "64MB"))
	defaultTTL := "0s"
	if c.Mode == cache.Partial {
		defaultTTL = "5m"
	}
	caching.TTL, errs[1] = config.Duration(cmp.Or(c.TTL, defaultTTL))
	if errs[1] == nil && c.TTL != "" && caching.TTL == 0 {
		errs[1] = errors.New("a ttl cannot be zero. Fix: leave it out, or the whole cache")
	}
	return caching, cmp.Or(err, errs[0], errs[1])
}
