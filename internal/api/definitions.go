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
	YAML    string    `json:"yaml" doc:"With no references but ${stored}"`
	Merge   bool      `json:"merge,omitempty" doc:"Keep the entries that it lacks"`
	Slots   hub.Slots `json:"slots,omitempty" enum:"drop,keep" doc:"Needed where a channel is removed or gets another source"`
	Version int64     `json:"version,omitempty" doc:"Refuse unless this is the present version"`
}

func (p Proposal) edit(v *visit) (hub.Edit, error) {
	defs, err := config.Read([]byte(p.YAML))
	return hub.Edit{Author: v.Name, Slots: p.Slots, Version: p.Version, Next: func(was config.Definitions) config.Definitions {
		if p.Merge {
			return was.With(defs)
		}
		return defs
	}}, err
}

// Export is a version of the definitions.
type Export struct {
	Version int64  `json:"version"`
	YAML    string `json:"yaml" doc:"With ${stored} in place of secrets"`
}

// Entry is a location, a group, a channel or an alert.
type Entry struct {
	Name       string `json:"name"`
	Definition any    `json:"definition" doc:"As in the file, with ${stored} in place of secrets"`
}

// OneEntry is the input of a route that changes one.
type OneEntry struct {
	InHub
	Named
	Slots hub.Slots `query:"slots" enum:"drop,keep" doc:"Needed where a channel is removed or gets another source"`
}

func (s *service) addDefinitions() {
	for summary, run := range map[string]func(*hub.Hub, context.Context, hub.Edit) (hub.Plan, error){"Plan": (*hub.Hub).Plan, "Apply": (*hub.Hub).Apply} {
		add(s, "POST /hubs/{hub}/"+strings.ToLower(summary), auth.Editor, summary+" definitions", func(ctx context.Context, v *visit, in *struct {
			InHub
			Body Proposal
		}) (hub.Plan, error) {
			edit, err := in.Body.edit(v)
			if err != nil {
				return hub.Plan{}, err
			}
			return run(v.hub, ctx, edit)
		})
	}
	add(s, "GET /hubs/{hub}/export", auth.Viewer, "Export definitions", func(ctx context.Context, v *visit, in *struct {
		InHub
		Version int64 `query:"version" minimum:"0" maximum:"1000000000" doc:"Default: the present one"`
	}) (Export, error) {
		defs, number := v.hub.Definitions()
		if in.Version != 0 {
			found, err := s.Repo.Versions(ctx, in.Hub, in.Version+1, 1)
			if err != nil || len(found) == 0 || found[0].Number != in.Version {
				return Export{}, cmp.Or(err, error(huma.Error404NotFound("there is no such version")))
			} else if defs, err = config.Read(found[0].Text); err != nil {
				return Export{}, err
			}
		}
		return Export{cmp.Or(in.Version, number), string(defs.Redacted().Text())}, nil
	})
	add(s, "GET /hubs/{hub}/versions", auth.Viewer, "List versions", func(ctx context.Context, _ *visit, in *struct {
		InHub
		Paging
	}) (Page[repository.Version], error) {
		return pageBy(in.Paging, func(v repository.Version) int64 { return v.Number }, func(before int64, limit int) ([]repository.Version, error) {
			return s.Repo.Versions(ctx, in.Hub, before, limit)
		})
	})
	for _, kind := range config.Kinds {
		s.addEntries(kind)
	}
}

func (s *service) addEntries(kind config.Kind) {
	at, noun := " /hubs/{hub}/"+string(kind), strings.TrimSuffix(string(kind), "s")
	find := func(v *visit, name string) (Entry, error) {
		defs, _ := v.hub.Definitions()
		if value := defs.Redacted().Value(kind, name); value != nil {
			return Entry{name, value}, nil
		}
		return Entry{}, huma.Error404NotFound("there is no such " + noun)
	}
	add(s, "GET"+at, auth.Viewer, "List "+string(kind), func(_ context.Context, v *visit, in *struct {
		InHub
		Paging
	}) (Page[Entry], error) {
		defs, _ := v.hub.Definitions()
		names, shown := pageOf(defs.Names(kind), in.Paging), defs.Redacted()
		page := Page[Entry]{Items: []Entry{}, Next: names.Next}
		for _, name := range names.Items {
			page.Items = append(page.Items, Entry{name, shown.Value(kind, name)})
		}
		return page, nil
	})
	add(s, "GET"+at+"/{name}", auth.Viewer, "Get one "+noun, func(_ context.Context, v *visit, in *struct {
		InHub
		Named
	}) (Entry, error) {
		return find(v, in.Name)
	})
	add(s, "PUT"+at+"/{name}", auth.Editor, "Define one "+noun, func(ctx context.Context, v *visit, in *struct {
		OneEntry
		Body json.RawMessage `doc:"As in the file"`
	}) (hub.Plan, error) {
		one, err := config.ReadEntry(kind, in.Name, in.Body)
		if err != nil {
			return hub.Plan{}, err
		}
		return v.hub.Apply(ctx, hub.Edit{Author: v.Name, Slots: in.Slots, Next: func(was config.Definitions) config.Definitions { return was.With(one) }})
	})
	add(s, "DELETE"+at+"/{name}", auth.Editor, "Remove one "+noun, func(ctx context.Context, v *visit, in *OneEntry) (hub.Plan, error) {
		if _, err := find(v, in.Name); err != nil {
			return hub.Plan{}, err
		}
		return v.hub.Apply(ctx, hub.Edit{Author: v.Name, Slots: in.Slots, Next: func(was config.Definitions) config.Definitions { return was.Without(kind, in.Name) }})
	})
}
