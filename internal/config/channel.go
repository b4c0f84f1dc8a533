package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/changelog"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/shape"
)

// Route is a channel's way to one of its targets.
type Route struct {
	// To is the target's name in the file.
	To string
	// Job has its two ends, its tables and its rules.
	Job pump.Job
}

// Routes reads a channel, for a run without a hub.
func (d *Document) Routes(name string, drivers connector.Registry) (routes []Route, err error) {
	channels, _ := child(d.root, "channels")
	node, known := child(channels, name)
	if node == nil {
		return nil, connector.Problemf(connector.Config, "%s has no channel %q", d.path, name).Fixf("the nearest is %s", nearest(name, known))
	}
	// What only a hub reads need not have its references set.
	var c Channel
	own := *node
	own.Content = nil
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value != "compare" {
			own.Content = append(own.Content, pair...)
		}
	}
	if err := d.decode(&own, &c); err != nil {
		return nil, err
	}
	from, err := d.members(node, c.From)
	if err != nil {
		return nil, err
	}
	to, err := d.members(node, c.To)
	if err != nil {
		return nil, err
	} else if len(from) != 1 || len(to) == 0 || len(c.Between) > 0 {
		return nil, d.at(node, "without a hub, a channel has one source and at least one target").Fixf("give it from and to")
	}
	job := pump.Job{MaskKey: c.MaskKey}
	var entry int
	if job.Tables, job.Rules, entry, err = c.rules(); err != nil {
		if tables, _ := child(node, "tables"); entry >= 0 && tables != nil {
			node = tables.Content[entry]
		}
		return nil, d.at(node, "%v", err)
	}
	if job.Source, err = d.location(node, from[0], drivers); err != nil {
		return nil, err
	}
	for _, name := range to {
		if job.Target, err = d.location(node, name, drivers); err != nil {
			return nil, err
		}
		routes = append(routes, Route{name, job})
	}
	return routes, nil
}

// members replaces groups by their locations.
func (d *Document) members(channel *yaml.Node, names Names) (all []string, _ error) {
	groups, _ := child(d.root, "groups")
	locations, _ := child(d.root, "locations")
	for _, name := range names {
		members := Names{name}
		if group, _ := child(groups, name); group != nil {
			if same, _ := child(locations, name); same != nil {
				return nil, d.at(channel, "%s is both a location and a group", name).Fixf("rename one")
			} else if err := d.decode(group, &members); err != nil {
				return nil, err
			}
		}
		all = append(all, slices.DeleteFunc(members, func(m string) bool { return slices.Contains(all, m) })...)
	}
	return all, nil
}

func (d *Document) location(channel *yaml.Node, name string, drivers connector.Registry) (connector.Location, error) {
	locations, _ := child(d.root, "locations")
	node, known := child(locations, name)
	if node == nil {
		return nil, d.at(channel, "there is no location %q", name).Fixf("the nearest is %s", nearest(name, known))
	}
	var l Location
	if err := d.decode(node, &l); err != nil {
		return nil, err
	} else if l.Agent != "" {
		return nil, d.at(node, "only a hub reaches a location through an agent").Fixf("remove agent, to connect directly")
	}
	if l.Password != "" {
		bare := strings.TrimPrefix(l.URL, "log:")
		u, err := url.Parse(bare)
		if err != nil || u.User == nil {
			return nil, d.at(node, "a password needs a URL with a user's name").Fixf("write it as scheme://user@host/db")
		}
		u.User = url.UserPassword(u.User.Username(), l.Password)
		l.URL = strings.TrimSuffix(l.URL, bare) + u.String()
	}
	location, err := drivers.Parse(l.URL)
	if err != nil {
		return nil, d.at(node, "%v", err)
	}
	keys := changelog.KeyFiles{EncryptTo: l.EncryptTo, SignWith: l.SignWith, Secret: l.KeyFile, Trust: l.Trust, Passphrase: l.Passphrase}
	if log, is := location.(*changelog.Location); is {
		log.Keys = keys
	} else if len(slices.Concat(l.EncryptTo, l.SignWith, l.KeyFile, l.Trust)) > 0 {
		return nil, d.at(node, "only a log: takes keys").Fixf("remove them")
	}
	return location, nil
}

// Rules returns what a channel selects, and asks of its tables.
func (c Channel) Rules() (pump.Selection, []pump.Rule, error) {
	selection, rules, _, err := c.rules()
	return selection, rules, err
}

// rules also tells which entry of the tables an error is in, or -1.
func (c Channel) rules() (_ pump.Selection, rules []pump.Rule, entry int, err error) {
	all := pump.Rule{Pattern: "*", Shape: shape.Rule{Fivetran: c.Integrate.SystemColumns == "fivetran"}}
	if c.Integrate.Mode != "mirror" {
		all.Shape.Mode = change.Mode(c.Integrate.Mode)
	}
	if !slices.Contains([]change.Mode{"", change.SoftDelete, change.History, change.Append}, all.Shape.Mode) {
		err = fmt.Errorf("there is no mode %s", all.Shape.Mode)
	} else if all.Shape.Fivetran && all.Shape.Mode == "" {
		err = errors.New("a mirror has no system columns. Fix: choose the mode soft-delete or history")
	}
	if err = cmp.Or(err, c.Capture.apply(&all)); err != nil {
		return pump.Selection{}, nil, -1, err
	}
	rules = append(rules, all)
	for _, schema := range slices.Sorted(maps.Keys(c.Schemas)) {
		rules = append(rules, pump.Rule{Pattern: schema + ".*", Shape: shape.Rule{Schema: c.Schemas[schema]}})
	}
	var include []string
	for i, t := range c.Tables {
		rule, err := t.rule()
		if err != nil {
			return pump.Selection{}, nil, i, err
		}
		include, rules = append(include, t.Name), append(rules, rule)
	}
	return pump.Select(include, c.Exclude), rules, 0, nil
}

func (c Capture) apply(r *pump.Rule) error {
	// A method goes without saying where its own setting is given.
	if c.Method == "" && c.Changes != "" {
		c.Method = string(pump.Table)
	} else if c.Method == "" && c.Cursor != "" {
		c.Method = string(pump.Cursor)
	}
	r.Polling = pump.Polling{
		Method: pump.Capture(c.Method), Cursor: c.Cursor, Overlap: c.Overlap, Deletes: c.Deletes, Changes: c.Changes, Sequence: c.Sequence, Operation: c.Operation,
	}
	if c.MaxDeletes == "" {
		return nil
	}
	number, percent := strings.CutSuffix(c.MaxDeletes, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err != nil || math.IsNaN(share) || share < 0 || share > 1 {
		return fmt.Errorf("%s is no share of a table's rows. Fix: write it as 20%% or 0.2", c.MaxDeletes)
	}
	// A limit of nothing is not the lack of one.
	r.MaxDeletes = max(share, math.SmallestNonzeroFloat64)
	return nil
}

func (t Table) rule() (pump.Rule, error) {
	r := pump.Rule{Pattern: strings.TrimSpace(t.Name), Query: t.Query, Key: t.Key, Shape: shape.Rule{
		Where: t.Where, Include: t.Include, Exclude: t.Exclude, Rename: t.Rename, Types: t.Types, Compute: maps.Clone(t.Compute), Table: t.As,
	}}
	if schema, table, dotted := strings.Cut(t.As, "."); dotted {
		r.Shape.Schema, r.Shape.Table = schema, table
	}
	if r.Pattern == "" {
		return r, errors.New("this table has no name")
	} else if strings.ContainsAny(t.Name, "*?") && t.Query+t.As != "" {
		return r, errors.New("query and as are for one table, not for a pattern")
	}
	for name, value := range t.Constants {
		if r.Shape.Compute == nil {
			r.Shape.Compute = map[string]string{}
		}
		r.Shape.Compute[name] = string(value)
	}
	for name, m := range t.Mask {
		if r.Shape.Mask == nil {
			r.Shape.Mask = map[string]shape.Mask{}
		}
		r.Shape.Mask[name] = shape.Mask{Hash: m.hash, Constant: m.Constant}
	}
	for _, text := range t.Types {
		if _, ok := shape.ParseType(text); !ok {
			return r, fmt.Errorf("%q is no type. Fix: use %s", text, shape.TypeNames)
		}
	}
	return r, t.Capture.apply(&r)
}
