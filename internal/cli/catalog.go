package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/catalog"
)

// tableLine joins the cells of a line.
func tableLine(texts ...string) string { return lists.Join(texts, "\t", escapeControls) }

func (a *app) catalog() *cobra.Command {
	return a.onHub("catalog [WORDS]", "List what you may query on a hub, or search its names and descriptions",
		func(ctx context.Context, r *client, args []string) error {
			words := append(args, "")[0]
			var found catalog.Catalog
			err := r.call(ctx, r.route("GET ~/catalog?columns=true&descriptions=true&search=%s", words), nil, &found)
			lines := []string{"NAME\tTYPE\tDESCRIPTION"}
			for _, t := range found.Tables {
				lines = append(lines, relationLines(t, words)...)
			}
			a.warnOf(found.Problems)
			return a.answer(r.json, err, found, lines...)
		})
}

// relationLines has a line for a table or a view, and one for each column that mentions any of some words.
func relationLines(t catalog.Relation, words string) []string {
	name, kind := t.Schema+"."+t.Table, "table"
	if t.Location == "" {
		name = t.Table
	}
	if t.View {
		kind = "view"
	}
	lines := []string{tableLine(name, kind, t.Comment)}
	for _, c := range t.Columns {
		text := strings.ToLower(c.Name + " " + c.Comment)
		lacks := func(word string) bool { return !strings.Contains(text, word) }
		if !lists.All(strings.Fields(strings.ToLower(words)), lacks) {
			lines = append(lines, tableLine("  "+c.Name, cmp.Or(c.SQLType, c.Type), c.Comment))
		}
	}
	return lines
}

func (a *app) warnOf(problems []string) {
	for _, cause := range problems {
		a.console.log.Warn(escapeControls(cause))
	}
}

func (a *app) lineage() *cobra.Command {
	return a.onHub("lineage [NAME]", "Show where the columns of views and copied tables come from, or go to",
		func(ctx context.Context, r *client, args []string) error {
			var found hub.Lineage
			err := r.call(ctx, r.route("GET ~/lineage"), nil, &found)
			lines := []string{"COLUMN\tCOMES FROM\tTHROUGH"}
			for _, line := range lineageLines(found) {
				if strings.Contains(line, append(args, "")[0]) {
					lines = append(lines, line)
				}
			}
			a.warnOf(found.Problems)
			return a.answer(r.json, err, found, lines...)
		})
}

func lineageLines(l hub.Lineage) (lines []string) {
	for _, view := range l.Views {
		for _, c := range view.Columns {
			lines = append(
				lines,
				tableLine(view.View+"."+c.Name, lists.Join(c.From, ", ", query.Origin.String), "view"),
			)
		}
	}
	for _, t := range l.Tables {
		for _, c := range t.Columns {
			column := query.Origin{Location: t.To, Schema: t.Schema, Table: t.Table, Column: c.Name}
			from := lists.Join(c.From, ", ", func(name string) string { return t.From + "." + t.Source + "." + name })
			through := "channel " + t.Channel
			if c.Masked {
				through += ", masked"
			}
			lines = append(lines, tableLine(column.String(), from, through))
		}
	}
	return lines
}
