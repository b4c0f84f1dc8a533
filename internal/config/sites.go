package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/pump"
)

// join makes a route one of a mesh.
func (r *Route) join(channel string, sites []string) error {
	c := r.Channel
	for _, site := range []string{c.Seed, c.Conflicts.Prefer} {
		if site != "" && !slices.Contains(sites, site) {
			return fmt.Errorf("%s is none of the sites. Fix: name one of %s", site, strings.Join(sites, ", "))
		}
	}
	ruled := slices.ContainsFunc(r.Job.Rules, func(rule pump.Rule) bool {
		if rule.Pattern, rule.OwnNames = "", false; rule.Polling.Method == pump.Auto || rule.Polling.Method == pump.Log {
			rule.Polling.Method = ""
		}
		if rule.Shape.Mode == pump.Mirror {
			rule.Shape.Mode = ""
		}
		return !reflect.ValueOf(rule).IsZero()
	})
	continuous := func(schedule string) bool { return schedule == "" || schedule == "continuous" }
	switch {
	case len(sites) < 2:
		return errors.New("between takes two sites or more")
	case !mesh.Takes(r.Job.Source):
		return fmt.Errorf("%s cannot be a site. Fix: name only PostgreSQL and MySQL locations", r.From)
	case ruled:
		return errors.New("sites are kept equal from their logs, so they take no rules, no mode and no other capture. Fix: list the tables by name only")
	case r.Job.Park || r.Job.Overwrite || c.Compare.Repair == "true":
		return errors.New("sites take neither on_error: park, nor overwrite, nor repair. Fix: remove it; seed and millrace refresh --from say whose rows win")
	case !continuous(c.Capture.Schedule) || !continuous(c.Integrate.Schedule):
		return errors.New("the jobs of sites wait for each other, so they take no schedule. Fix: remove it")
	}
	sites = slices.Sorted(slices.Values(sites))
	id := sha256.Sum256([]byte(channel + " " + strings.Join(sites, " ")))
	r.Lane, r.Job.Rules[0].Shape.Peer = r.From, true
	r.Job.Mesh = &mesh.Route{ID: fmt.Sprintf("%x", id[:8]), From: r.From, To: r.To, Sites: sites, Origin: r.Job.Source, Prefer: c.Conflicts.Prefer, Stop: c.Conflicts.stop, Seed: c.Seed}
	return nil
}
