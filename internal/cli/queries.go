package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/hub/history"
)

func (a *app) queries() *cobra.Command {
	user, running, limit := "", false, 0
	list := a.onHub("list", "List the latest queries: your own, or as an operator those of all users",
		func(ctx context.Context, r *client, _ []string) error {
			var page api.Page[history.Record]
			route := r.route("GET ~/queries?user=%s&running=%s&limit=%s", user, fmt.Sprint(running), fmt.Sprint(limit))
			err := r.call(ctx, route, nil, &page)
			lines := []string{"ID\tSTARTED\tUSER\tSTATE\tTIME\tROWS\tSQL"}
			for _, q := range page.Items {
				lines = append(lines, queryLine(q))
			}
			return a.answer(r.json, err, map[string][]history.Record{"queries": page.Items}, lines...)
		})
	list.Flags().StringVar(&user, "user", "", "only those of this `name`")
	list.Flags().BoolVar(&running, "running", false, "only those that are waiting or running")
	list.Flags().IntVar(&limit, "limit", 50, "the most to list, up to 1000")
	return group("queries", "List a hub's queries, and end one", list,
		a.actionCommand("end ID", "End a query that is waiting or running", "DELETE ~/queries/%s"))
}

func queryLine(q history.Record) string {
	took := time.Duration(q.Seconds * float64(time.Second)).Round(time.Millisecond)
	text := fmt.Sprintf("%.80s", strings.Join(strings.Fields(q.SQL), " "))
	return fmt.Sprintf("%d\t%s\t%s\t%s\t%s\t%d\t%s", q.ID, q.Started.Local().Format(time.DateTime),
		escapeControls(q.User), q.State, took, q.Rows, escapeControls(text))
}
