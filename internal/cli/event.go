package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/repository"
)

func eventLine(e repository.Event) string {
	text := e.Message
	if !e.NamesActor() {
		text = cmp.Or(e.Actor, e.Job) + " " + text
	}
	return escapeControls(fmt.Sprintf("%s %-7s %-5s %s", e.At.Local().Format(time.DateTime), e.Level, e.Kind, text))
}

// events makes a command that shows them, for a job if it is given one.
func (a *app) events(use, short string) *cobra.Command {
	var kind, level, job, channel, user string
	var since timeFlag
	follow, server, limit := false, false, 0
	c := a.onHub(use, short, func(ctx context.Context, r *client, args []string) error {
		query := url.Values{}
		route := r.route("GET ~/events")
		filters := map[string]string{
			"kind": kind, "level": level, "job": append(args, job)[0], "channel": channel, "user": user,
		}
		for key, value := range filters {
			if value != "" {
				query.Set(key, value)
			}
		}
		if !since.IsZero() {
			query.Set("since", since.Format(time.RFC3339Nano))
		}
		if server {
			route = "GET /events"
		} else if len(args) > 0 {
			if err := r.call(ctx, r.route("GET ~/jobs/%s", args[0]), nil, nil); err != nil {
				return err
			}
		}
		var events []repository.Event
		for cursor := "0"; cursor != "" && len(events) < max(limit, 1); {
			var page api.Page[repository.Event]
			err := r.call(ctx, fmt.Sprintf("%s?limit=%d&cursor=%s&%s", route, min(max(limit-len(events), 1), 1000),
				cursor, query.Encode()), nil, &page)
			if err != nil {
				return err
			}
			events = append(events, page.Items...)
			cursor = page.Next
		}
		out := a.list(&flags{json: r.json}, "events")
		last := int64(0)
		show := func(e repository.Event) bool {
			last = e.ID
			return out.add(e, eventLine(e)) == nil && out.out.Flush() == nil
		}
		for _, e := range slices.Backward(events) {
			show(e)
		}
		if follow {
			err := r.follow(ctx, route+"/stream?"+query.Encode(), last, show)
			if ctx.Err() == nil {
				return out.end(err)
			}
		}
		return out.end(nil)
	})
	c.Flags().BoolVar(&follow, "follow", false, "go on with new events until interrupted")
	c.Flags().IntVar(&limit, "limit", 50, "how many of the last events to show")
	c.Flags().Var(&since, "since", "only those at or after this time, in UTC")
	c.Flags().Var(choice{&level, []string{"info", "warning", "error"}}, "level", "only those of this level")
	if use == "event" {
		c.Flags().Var(choice{&kind, []string{repository.Audit, repository.State, repository.Alert, repository.Log}},
			"kind", "only those of this kind")
		c.Flags().StringVar(&job, "job", "", "only those of this `job`")
		c.Flags().StringVar(&channel, "channel", "", "only those of this `channel`")
		c.Flags().StringVar(&user, "user", "", "only what this `user` did")
		c.Flags().BoolVar(&server, "server", false, "the server's own log and audit trail, in place of a hub's")
	}
	return c
}
