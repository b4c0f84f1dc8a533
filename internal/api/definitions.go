package api

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/repository"
)

// Proposal is a file of definitions.
type Proposal struct {
	YAML    string    `json:"yaml,omitempty" doc:"With no references but ${stored}"`
	Entry   *Proposed `json:"entry,omitempty" doc:"In place of yaml"`
	Merge   bool      `json:"merge,omitempty" doc:"Keep the entries that it lacks"`
	Slots   hub.Slots `json:"slots,omitempty" enum:"drop,keep" doc:"Needed if a channel goes or gets another source"`
	Version int64     `json:"version,omitempty" doc:"Refuse unless this is the present version"`
}

// Proposed is one entry to define, or without a definition to remove.
type Proposed struct {
	Kind       config.Kind     `json:"kind" enum:"locations,groups,channels,views,alerts"`
	Name       string          `json:"name"`
	Definition json.RawMessage `json:"definition,omitempty" doc:"As in the file"`
}

func (p Proposal) edit(v *caller) (e hub.Edit, err error) {
	e = hub.Edit{Author: v.Name, Slots: p.Slots, Version: p.Version}
	defs := config.Empty()
	one := p.Entry
	switch {
	case one != nil && one.Definition == nil:
		e.Next = func(was config.Definitions) config.Definitions { return was.Without(one.Kind, one.Name) }
		return e, nil
	case one != nil:
		defs, err = config.ReadEntry(one.Kind, one.Name, one.Definition)
	case p.YAML != "" || !p.Merge:
		defs, err = config.Read([]byte(p.YAML))
	}
	e.Next = func(was config.Definitions) config.Definitions {
		if p.Merge || one != nil {
			return was.With(defs)
		}
		return defs
	}
	return e, err
}

func (p Proposal) apply(ctx context.Context, v *caller) (hub.Plan, error) {
	edit, err := p.edit(v)
	if err != nil {
		return hub.Plan{}, err
	}
	return v.hub.Apply(ctx, edit)
}

// Probe is what a location is good for.
type Probe struct {
	hub.Probe
	AsSource Report `json:"as_source"`
	AsTarget Report `json:"as_target"`
}

// propose registers a route that takes a Proposal.
func propose[O any](s *service, verb, summary string, run func(*hub.Hub, context.Context, hub.Edit) (O, error)) {
	add(s, "POST /hubs/{hub}/"+verb, auth.Editor, summary, func(ctx context.Context, v *caller, in *struct {
		InHub
		Body Proposal
	}) (out O, _ error) {
		edit, err := in.Body.edit(v)
		if err != nil {
			return out, err
		}
		return run(v.hub, ctx, edit)
	})
}

// Export is a version of the definitions.
type Export struct {
	Version int64  `json:"version"`
	YAML    string `json:"yaml" doc:"With ${stored} in place of secrets, or in the version N ${stored:N}"`
}

// Entry is a location, a group, a channel, a view or an alert.
type Entry struct {
	Name       string `json:"name"`
	Definition any    `json:"definition" doc:"As in the file, with ${stored} in place of secrets"`
}

// OneEntry is the input of a route that changes one.
type OneEntry struct {
	InHub
	Named
	Slots hub.Slots `query:"slots" enum:"drop,keep" doc:"Needed if a channel goes or gets another source"`
}

func (s *service) addDefinitions() {
	propose(s, "plan", "Plan definitions", (*hub.Hub).Plan)
	propose(s, "apply", "Apply definitions", (*hub.Hub).Apply)
	propose(s, "vet", "Check definitions", func(h *hub.Hub, ctx context.Context, e hub.Edit) (Report, error) {
		problems, err := h.CheckEdit(ctx, e)
		return ReportOf(problems), err
	})
	add(s, "POST /hubs/{hub}/locations/{name}/probe", auth.Editor, "Probe a location",
		func(ctx context.Context, v *caller, in *struct {
			OneOfHub
			Body *Proposal `doc:"Definitions that are not applied yet"`
		}) (p Probe, _ error) {
			edit, err := cmp.Or(in.Body, &Proposal{Merge: true}).edit(v)
			if err == nil {
				p.Probe, err = v.hub.Probe(ctx, edit, in.Name)
			}
			p.AsSource, p.AsTarget = ReportOf(p.Source), ReportOf(p.Target)
			return p, err
		})
	add(s, "GET /hubs/{hub}/export", auth.Viewer, "Export definitions",
		func(ctx context.Context, v *caller, in *struct {
			InHub
			Version int64 `query:"version" minimum:"0" maximum:"1000000000" doc:"Default: the present one"`
		}) (Export, error) {
			defs, number := v.hub.Definitions()
			if in.Version == 0 {
				return Export{number, string(defs.Redacted().Text())}, nil
			}
			defs, err := v.hub.Version(ctx, in.Version)
			if err != nil {
				return Export{}, err
			}
			return Export{in.Version, string(defs.RedactedAs(in.Version).Text())}, nil
		})
	add(s, "GET /hubs/{hub}/versions", auth.Viewer, "List versions", func(ctx context.Context, _ *caller, in *struct {
		InHub
		Paging
	}) (Page[repository.Version], error) {
		return pageBy(in.Paging, func(v repository.Version) int64 { return v.Number },
			func(before int64, limit int) ([]repository.Version, error) {
				return s.Repo.Versions(ctx, in.Hub, before, limit)
			})
	})
	for _, kind := range config.Kinds {
		s.addEntries(kind)
	}
}

func (s *service) addEntries(kind config.Kind) {
	at := " /hubs/{hub}/" + string(kind)
	noun := strings.TrimSuffix(string(kind), "s")
	find := func(v *caller, name string) (Entry, error) {
		defs, _ := v.hub.Definitions()
		if value := defs.Redacted().Value(kind, name); value != nil {
			return Entry{name, value}, nil
		}
		return Entry{}, huma.Error404NotFound("there is no such " + noun)
	}
	add(s, "GET"+at, auth.Viewer, "List "+string(kind), func(_ context.Context, v *caller, in *struct {
		InHub
		Paging
	}) (Page[Entry], error) {
		defs, _ := v.hub.Definitions()
		names := pageOf(defs.Names(kind), in.Paging)
		shown := defs.Redacted()
		page := Page[Entry]{Items: []Entry{}, Next: names.Next}
		for _, name := range names.Items {
			page.Items = append(page.Items, Entry{name, shown.Value(kind, name)})
		}
		return page, nil
	})
	add(s, "GET"+at+"/{name}", auth.Viewer, "Get one "+noun, func(_ context.Context, v *caller, in *struct {
		InHub
		Named
	}) (Entry, error) {
		return find(v, in.Name)
	})
	add(s, "PUT"+at+"/{name}", auth.Editor, "Define one "+noun, func(ctx context.Context, v *caller, in *struct {
		OneEntry
		Body json.RawMessage `doc:"As in the file"`
	}) (hub.Plan, error) {
		return Proposal{Entry: &Proposed{kind, in.Name, in.Body}, Slots: in.Slots}.apply(ctx, v)
	})
	add(s, "DELETE"+at+"/{name}", auth.Editor, "Remove one "+noun,
		func(ctx context.Context, v *caller, in *OneEntry) (hub.Plan, error) {
			if _, err := find(v, in.Name); err != nil {
				return hub.Plan{}, err
			}
			return Proposal{Entry: &Proposed{Kind: kind, Name: in.Name}, Slots: in.Slots}.apply(ctx, v)
		})
}
