package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/transform"
)

// Rules returns the tables that a channel selects, and the rules for them.
func (c Channel) Rules() (rules.Selection, []rules.Rule, error) {
	selection, list, _, err := c.rules()
	return selection, list, err
}

// rules is Rules, and also returns the index in Tables of the entry that caused an error, or -1.
func (c Channel) rules() (_ rules.Selection, list []rules.Rule, entry int, err error) {
	all := rules.Rule{Pattern: "*", Transform: transform.Rule{Fivetran: c.Integrate.SystemColumns == "fivetran"}}
	if c.Integrate.Mode != "mirror" {
		all.Transform.Mode = change.Mode(c.Integrate.Mode)
	}
	if !slices.Contains([]change.Mode{"", change.SoftDelete, change.History, change.Append}, all.Transform.Mode) {
		err = fmt.Errorf("there is no mode %s", all.Transform.Mode)
	} else if all.Transform.Fivetran && all.Transform.Mode == "" {
		err = errors.New("a mirror has no system columns. Fix: choose the mode soft-delete or history")
	}
	all.Transform.TypesBySource = c.Types
	all.Transform.TargetSchema = c.TargetSchema
	all.Names = rules.Names(c.Names)
	if err = cmp.Or(err, checkTypes(c.Types), c.Capture.apply(&all)); err != nil {
		return rules.Selection{}, nil, -1, err
	}
	list = append(list, all)
	for _, schema := range slices.Sorted(maps.Keys(c.Schemas)) {
		list = append(list, rules.Rule{Pattern: schema + ".*", Transform: transform.Rule{Schema: c.Schemas[schema]}})
	}
	var include []string
	for i, t := range c.Tables {
		rule, err := t.rule()
		if err != nil {
			return rules.Selection{}, nil, i, err
		}
		include = append(include, t.Name)
		list = append(list, rule)
	}
	return rules.Select(include, c.Exclude), list, 0, nil
}

// implied sets the method that the keys changes or cursor imply.
func (c Capture) implied() Capture {
	if c.Method == "" && c.Changes != "" {
		c.Method = string(rules.ChangeTable)
	} else if c.Method == "" && c.Cursor != "" {
		c.Method = string(rules.Cursor)
	}
	return c
}

func (c Capture) apply(r *rules.Rule) error {
	c = c.implied()
	r.Polling = rules.Polling{
		Method:    rules.Capture(c.Method),
		Cursor:    c.Cursor,
		Overlap:   c.Overlap,
		Deletes:   c.Deletes,
		Changes:   c.Changes,
		Sequence:  c.Sequence,
		Operation: c.Operation,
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

func (t Table) rule() (rules.Rule, error) {
	r := rules.Rule{Pattern: strings.TrimSpace(t.Name), Query: t.Query, Key: t.Key, Transform: transform.Rule{
		Where:   t.Where,
		Include: t.Include,
		Exclude: t.Exclude,
		Rename:  t.Rename,
		Types:   t.Types,
		Compute: maps.Clone(t.Compute),
		Table:   t.As,
	}}
	r.Transform.Mode = change.Mode(t.Integrate.Mode)
	r.Transform.Fivetran = t.Integrate.SystemColumns == "fivetran"
	if len(t.PartitionBy)+len(t.SortBy) > 0 {
		r.Transform.Arrangement = &change.Arrangement{PartitionBy: t.PartitionBy, SortBy: t.SortBy}
	}
	r.OwnNames = t.Integrate.SystemColumns == "millrace"
	c, i := t.Capture, t.Integrate
	if c.OnGap+c.OnSchemaChange+c.MaxRate+c.Schedule+i.OnError+i.Overwrite+i.Workers+i.Schedule != "" {
		return r, errors.New("this table has a setting that holds for a whole source or target. " +
			"Fix: move it to the channel or the location")
	}
	if schema, table, dotted := strings.Cut(t.As, "."); dotted {
		r.Transform.Schema, r.Transform.Table = schema, table
	}
	if r.Pattern == "" {
		return r, errors.New("this table has no name")
	}
	if strings.ContainsAny(t.Name, "*?") && t.Query+t.As != "" {
		return r, errors.New("query and as are for one table, not for a pattern")
	}
	for name, value := range t.Constants {
		if r.Transform.Compute == nil {
			r.Transform.Compute = map[string]string{}
		}
		r.Transform.Compute[name] = string(value)
	}
	for name, m := range t.Mask {
		if r.Transform.Mask == nil {
			r.Transform.Mask = map[string]transform.Mask{}
		}
		r.Transform.Mask[name] = transform.Mask{Hash: m.hash, Constant: m.Constant}
	}
	return r, cmp.Or(checkTypes(t.Types), t.Capture.apply(&r))
}

func checkTypes(types map[string]string) error {
	for _, text := range types {
		if !transform.IsType(text) {
			return fmt.Errorf("%q is no type. Fix: use %s", text, transform.TypeNames)
		}
	}
	return nil
}
