package hub

import (
	"context"

	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/query"
)

// Lineage tells which tables and columns each view and each copied table comes from.
type Lineage struct {
	Views    []query.Trace           `json:"views"`
	Tables   []channels.TableLineage `json:"tables"`
	Problems []string                `json:"problems,omitempty" doc:"Why a view or a channel is missing"`
}

// Lineage asks the sources for their tables. It has the views that a user may read, and all channels.
func (h *Hub) Lineage(ctx context.Context, who query.Asker) (Lineage, error) {
	views, problems, err := h.Queries.Lineage(ctx, who)
	if err != nil {
		return Lineage{}, err
	}
	l := Lineage{Views: append([]query.Trace{}, views...), Tables: []channels.TableLineage{}, Problems: problems}
	for _, spec := range h.specs() {
		tables, err := spec.Lineage(ctx, h.env)
		if err != nil {
			l.Problems = append(l.Problems, "cannot trace "+spec.Name+": "+err.Error())
		}
		l.Tables = append(l.Tables, tables...)
	}
	return l, nil
}
