package api

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/hub/history"
)

func (s *service) addHistory() {
	add(s, "GET /hubs/{hub}/queries", auth.Viewer, "List queries", func(ctx context.Context, v *caller, in *struct {
		InHub
		Paging
		User    string `query:"user" maxLength:"256"`
		Running bool   `query:"running" doc:"Only those that are waiting or running"`
	}) (Page[history.Record], error) {
		return pageBy(in.Paging, func(r history.Record) int64 { return r.ID },
			func(before int64, limit int) ([]history.Record, error) {
				filter := history.Filter{User: in.User, Unfinished: in.Running, Before: before, Limit: limit}
				return v.hub.History.List(ctx, v.hub.Asker(v.Identity), filter)
			})
	})
	do(
		s,
		"DELETE /hubs/{hub}/queries/{id}",
		auth.Viewer,
		"End a query",
		func(ctx context.Context, v *caller, in *struct {
			InHub
			ID int64 `path:"id"`
		}) error {
			return v.hub.History.End(ctx, v.hub.Asker(v.Identity), in.ID)
		},
	)
}
