package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/rules"
)

// Route is one source and one target of a channel.
type Route struct {
	// From and To are the names in the file.
	From, To string
	// SourceLabel equals From in a channel that has, or may get, several sources. Otherwise it is empty.
	SourceLabel string
	// Job has its two ends, its tables, its rules and its settings.
	Job pump.Job
	// Channel has the settings of the two locations laid over its own.
	Channel Channel
	// SourceDriver and TargetDriver are those of the two locations.
	SourceDriver, TargetDriver connector.Driver
}

// Routes returns a route for each pair of a source and a target of a channel.
func (d *Document) Routes(name string, drivers connector.Registry) (routes []Route, err error) {
	channels, _ := child(d.root, "channels")
	node, known := child(channels, name)
	if node == nil {
		return nil, problem.Newf(problem.Config, "%s has no channel %q", d.path, name).
			Fixf("the nearest is %s", nearest(name, known))
	}
	var c Channel
	if err := d.decode(node, &c); err != nil {
		return nil, err
	}
	if err := c.After.check(); err != nil {
		return nil, d.errorAt(node, "%v", err)
	}
	from, to, sites, err := d.endsOf(node, c)
	if err != nil {
		return nil, err
	}
	if len(sites) == 0 && len(from) > 1 {
		c.SourceColumn = cmp.Or(c.SourceColumn, "plain")
	}
	for _, source := range from {
		for _, target := range to {
			if source == target && len(sites) > 1 {
				continue
			}
			r, err := d.route(node, c, source, target, drivers)
			if err != nil {
				return nil, err
			}
			if len(sites) > 0 {
				if err := r.join(name, sites); err != nil {
					return nil, d.errorAt(node, "%v", err)
				}
			}
			routes = append(routes, r)
		}
	}
	return routes, nil
}

// endsOf lists a channel's sources and targets. In a channel between sites, each site is both.
func (d *Document) endsOf(node *yaml.Node, c Channel) (from, to, sites []string, _ error) {
	from, fromErr := d.members(node, c.From)
	to, toErr := d.members(node, c.To)
	sites, sitesErr := d.members(node, c.Between)
	switch err := cmp.Or(fromErr, toErr, sitesErr); {
	case err != nil:
		return nil, nil, nil, err
	case len(sites) > 0 && len(from)+len(to) == 0:
		return sites, sites, sites, nil
	case len(from) == 0 || len(to) == 0 || len(sites) > 0:
		return nil, nil, nil, d.errorAt(node, "a channel has sources and targets, or else sites").
			Fixf("give it from and to, or only between")
	case c.Seed != "" || c.Conflicts != (Conflicts{}):
		return nil, nil, nil, d.errorAt(node, "only sites have conflicts and a seed").
			Fixf("remove those, or write between in place of from and to")
	}
	return from, to, nil, nil
}

func (d *Document) route(node *yaml.Node, c Channel, from, to string, drivers connector.Registry) (Route, error) {
	source, settings, err := d.location(node, from, drivers)
	r := Route{
		From:    from,
		To:      to,
		Job:     pump.Job{Source: source, AgentFilters: settings.Agent != "", MaskKey: c.MaskKey, Configured: true},
		Channel: c,
	}
	r.Channel.Capture = overlay(c.Capture.implied(), settings.Capture.implied())
	if err != nil {
		return r, err
	}
	r.SourceDriver, _ = drivers.Find(settings.URL) // the location has been opened
	r.Job.Target, settings, err = d.location(node, to, drivers)
	if err != nil {
		return r, err
	}
	r.Channel.Integrate = overlay(c.Integrate, settings.Integrate)
	if settings.Integrate.Mode == string(rules.Mirror) {
		r.Channel.Integrate.SystemColumns = settings.Integrate.SystemColumns
	}
	r.TargetDriver, _ = drivers.Find(settings.URL)
	r.Channel = r.Channel.For(r.TargetDriver)
	entry := -1
	if err = r.Channel.applySettings(&r.Job); err == nil {
		r.Job.Tables, r.Job.Rules, entry, err = r.Channel.rules()
	}
	if tables, _ := child(node, "tables"); err != nil && entry >= 0 && tables != nil {
		return r, d.errorAt(tables.Content[entry], "%v", err)
	}
	if err != nil {
		return r, d.errorAt(node, "%v", err)
	}
	if c.SourceColumn == "" {
		return r, nil
	}
	r.SourceLabel = from
	r.Job.Rules[0].Transform.Source = from
	r.Job.Rules[0].Transform.SourceInKey = c.SourceColumn == "key"
	if r.TargetDriver.ChangeLog {
		return r, d.errorAt(node, "the change log %s takes one source", to).
			Fixf("give each source a channel and a log of its own")
	}
	if c.MaskKey == "" && slices.ContainsFunc(r.Job.Rules, func(r rules.Rule) bool { return r.Transform.Hashes() }) {
		return r, d.errorAt(node, "each source would hash with a key of its own").Fixf("give the channel a mask_key")
	}
	return r, nil
}

// For adapts the channel to a kind of target: one that can only append gets the mode append by default.
func (c Channel) For(target connector.Driver) Channel {
	if target.AppendOnly && cmp.Or(c.Integrate.Mode, "mirror") == "mirror" {
		c.Integrate.Mode = string(change.Append)
	}
	return c
}

// overlay lays the settings that are given in narrow over those in wide.
func overlay[T Capture | Integrate](wide, narrow T) T {
	to := reflect.ValueOf(&wide).Elem()
	from := reflect.ValueOf(narrow)
	for i := range from.NumField() {
		if !from.Field(i).IsZero() {
			to.Field(i).Set(from.Field(i))
		}
	}
	return wide
}

// applySettings gives a job the settings that hold for all of its tables.
func (c Channel) applySettings(job *pump.Job) (err error) {
	job.RefreshOnGap = c.Capture.OnGap == "refresh"
	job.StopOnSchemaChange = c.Capture.OnSchemaChange == "stop"
	job.Park = c.Integrate.OnError == "park"
	job.Overwrite = c.Integrate.Overwrite == "true"
	job.MaxRate, err = strconv.Atoi(cmp.Or(c.Capture.MaxRate, "0"))
	if err != nil || job.MaxRate < 0 {
		return errors.New("max_rate takes a number of rows, or 0 for no limit")
	}
	job.Workers, err = strconv.Atoi(cmp.Or(c.Integrate.Workers, strconv.Itoa(pump.DefaultWorkers)))
	if err != nil || job.Workers < 1 || job.Workers > pump.MaxWorkers {
		return fmt.Errorf("workers takes a number from 1 to %d", pump.MaxWorkers)
	}
	return nil
}

func (a After) check() error {
	u, err := url.Parse(a.Webhook)
	if a.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("the webhook of after is no http:// or https:// URL")
	}
	return nil
}
