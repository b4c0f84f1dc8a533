package channels

import (
	"context"

	"github.com/millrace/millrace/internal/pump/admin"
)

// TableLineage tells where a table of a target comes from.
type TableLineage struct {
	Channel string `json:"channel"`
	From    string `json:"from" doc:"The source's location"`
	To      string `json:"to" doc:"The target's location"`
	admin.TableLineage
}

// ColumnLineage tells where a column of a target comes from.
type ColumnLineage = admin.ColumnLineage

// Targets lists the locations that the channel writes to.
func (s *Spec) Targets() (names []string) {
	for _, from := range s.sources {
		for _, r := range from.routes {
			names = append(names, r.To)
		}
	}
	return names
}

// Lineage asks the sources for the tables that the channel copies.
func (s *Spec) Lineage(ctx context.Context, env *Env) (all []TableLineage, _ error) {
	for _, from := range s.sources {
		for _, r := range from.routes {
			tables, err := admin.Lineage(ctx, s.previewJob(env, from, r))
			if err != nil {
				return nil, err
			}
			for _, t := range tables {
				all = append(all, TableLineage{s.Name, r.From, r.To, t})
			}
		}
	}
	return all, nil
}
