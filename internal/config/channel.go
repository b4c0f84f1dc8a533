package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"reflect"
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
	// From and To are the names in the file.
	From, To string
	// Job has its two ends, its tables, its rules and its settings.
	Job pump.Job
	// Channel has the settings of the two locations laid over its own.
	Channel Channel
}

// Routes reads a channel.
func (d *Document) Routes(name string, drivers connector.Registry) (routes []Route, err error) {
	channels, _ := child(d.root, "channels")
	node, known := child(channels, name)
	if node == nil {
		return nil, connector.Problemf(connector.Config, "%s has no channel %q", d.path, name).Fixf("the nearest is %s", nearest(name, known))
	}
	var c Channel
	if err := d.decode(node, &c); err != nil {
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
		return nil, d.at(node, "a channel has one source and at least one target").Fixf("give it from and to")
	}
	source, settings, err := d.location(node, from[0], drivers)
	if err != nil {
		return nil, err
	}
	c.Capture = over(c.Capture.implied(), settings.Capture.implied())
	for _, name := range to {
		r := Route{From: from[0], To: name, Job: pump.Job{Source: source, MaskKey: c.MaskKey, Configured: true}, Channel: c}
		if r.Job.Target, settings, err = d.location(node, name, drivers); err != nil {
			return nil, err
		} else if r.Channel.Integrate = over(c.Integrate, settings.Integrate); settings.Integrate.Mode == string(pump.Mirror) {
			r.Channel.Integrate.SystemColumns = settings.Integrate.SystemColumns
		}
		entry := -1
		if err = r.Channel.settle(&r.Job); err == nil {
			r.Job.Tables, r.Job.Rules, entry, err = r.Channel.rules()
		}
		if tables, _ := child(node, "tables"); err != nil && entry >= 0 && tables != nil {
			return nil, d.at(tables.Content[entry], "%v", err)
		} else if err != nil {
			return nil, d.at(node, "%v", err)
		}
		routes = append(routes, r)
	}
	return routes, nil
}

// over lays the settings that are given in narrow over those in wide.
func over[T Capture | Integrate](wide, narrow T) T {
	to, from := reflect.ValueOf(&wide).Elem(), reflect.ValueOf(narrow)
	for i := range from.NumField() {
		if !from.Field(i).IsZero() {
			to.Field(i).Set(from.Field(i))
		}
	}
	return wide
}

// settle gives a job the settings that are not of single tables.
func (c Channel) settle(job *pump.Job) (err error) {
	job.RefreshOnGap, job.StopOnSchemaChange = c.Capture.OnGap == "refresh", c.Capture.OnSchemaChange == "stop"
	job.Park, job.Overwrite = c.Integrate.OnError == "park", c.Integrate.Overwrite == "true"
	if job.MaxRate, err = strconv.Atoi(cmp.Or(c.Capture.MaxRate, "0")); err != nil || job.MaxRate < 0 {
		return errors.New("max_rate takes a number of rows, or 0 for no limit")
	} else if job.Workers, err = strconv.Atoi(cmp.Or(c.Integrate.Workers, strconv.Itoa(pump.UsualWorkers))); err != nil || job.Workers < 1 || job.Workers > pump.MostWorkers {
		return fmt.Errorf("workers takes a number from 1 to %d", pump.MostWorkers)
	}
	return nil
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

func (d *Document) location(channel *yaml.Node, name string, drivers connector.Registry) (_ connector.Location, l Location, _ error) {
	locations, _ := child(d.root, "locations")
	node, known := child(locations, name)
	if node == nil {
		return nil, l, d.at(channel, "there is no location %q", name).Fixf("the nearest is %s", nearest(name, known))
	} else if err := d.decode(node, &l); err != nil {
		return nil, l, err
	}
	location, err := l.open(drivers)
	if err != nil {
		return nil, l, d.at(node, "%v", err)
	}
	return location, l, nil
}

func (l Location) open(drivers connector.Registry) (connector.Location, error) {
	if l.Agent != "" {
		return nil, errors.New("this version has no agents. Fix: remove agent, to connect directly")
	}
	if l.Password != "" {
		bare := strings.TrimPrefix(l.URL, "log:")
		u, err := url.Parse(bare)
		if err != nil || u.User == nil {
			return nil, errors.New("a password needs a URL with a user's name. Fix: write it as scheme://user@host/db")
		}
		u.User = url.UserPassword(u.User.Username(), l.Password)
		l.URL = strings.TrimSuffix(l.URL, bare) + u.String()
	}
	location, err := drivers.Parse(l.URL)
	if log, is := location.(*changelog.Location); is {
		log.Keys = changelog.KeyFiles{EncryptTo: l.EncryptTo, SignWith: l.SignWith, Secret: l.KeyFile, Trust: l.Trust, Passphrase: l.Passphrase}
	} else if err == nil && len(l.keyFiles()) > 0 {
		return nil, errors.New("only a log: takes keys. Fix: remove them")
	}
	return location, err
}

func (l Location) keyFiles() []string {
	return slices.Concat(l.EncryptTo, l.SignWith, l.KeyFile, l.Trust)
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

// implied fills in the method where its own setting is given.
func (c Capture) implied() Capture {
	if c.Method == "" && c.Changes != "" {
		c.Method = string(pump.Table)
	} else if c.Method == "" && c.Cursor != "" {
		c.Method = string(pump.Cursor)
	}
	return c
}

func (c Capture) apply(r *pump.Rule) error {
	c = c.implied()
	r.Polling = pump.Polling{
		Method: pump.Capture(c.Method), Cursor: c.Cursor, Overlap: c.Overlap, Deletes: c.Deletes, Changes: c.Changes, Sequence: c.Sequence, Operation: c.Operation,
	}
	if c.MaxDeletes == "" {
		return nil
	}
	share, err := Share(c.MaxDeletes)
	if err != nil {
		return err
	}
	// A limit of nothing is not the lack of one.
	r.MaxDeletes = max(share, math.SmallestNonzeroFloat64)
	return nil
}

func (t Table) rule() (pump.Rule, error) {
	r := pump.Rule{Pattern: strings.TrimSpace(t.Name), Query: t.Query, Key: t.Key, Shape: shape.Rule{
		Where: t.Where, Include: t.Include, Exclude: t.Exclude, Rename: t.Rename, Types: t.Types, Compute: maps.Clone(t.Compute), Table: t.As,
	}}
	r.Shape.Mode, r.Shape.Fivetran, r.OwnNames = change.Mode(t.Integrate.Mode), t.Integrate.SystemColumns == "fivetran", t.Integrate.SystemColumns == "millrace"
	if c, i := t.Capture, t.Integrate; c.OnGap+c.OnSchemaChange+c.MaxRate+c.Schedule+i.OnError+i.Overwrite+i.Workers+i.Schedule != "" {
		return r, errors.New("this table has a setting that holds for a whole source or target. Fix: move it to the channel or the location")
	}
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
