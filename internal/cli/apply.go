package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
)

func loadDefinitions(path string) (config.Definitions, error) {
	file, err := config.Load(path)
	if err != nil {
		return config.Definitions{}, err
	}
	return file.Definitions()
}

// definitionsCommand makes plan, apply or import. References in the file are replaced here, so the hub never sees them.
func (a *app) definitionsCommand(name, short, route string, p api.Proposal) *cobra.Command {
	path := ""
	site := importFlags{}
	c := a.onHub(name+" [FILE]", short, func(ctx context.Context, r *client, args []string) error {
		bundle := bundleIn(append(args, path)[0])
		if bundle != nil && name != "apply" {
			return a.importAll(ctx, r, site, bundle, name == "plan")
		}
		if bundle != nil || site != (importFlags{}) {
			return problem.Newf(problem.Config,
				"a file from export --all, --key-file and --override go together, and with plan or import")
		}
		defs, err := loadDefinitions(append(args, path)[0])
		if err != nil {
			return err
		}
		var plan hub.Plan
		p.YAML = string(defs.Text())
		err = r.call(ctx, r.route(route), p, &plan)
		return a.answer(r.json, err, plan, planLines(plan, name != "plan")...)
	})
	c.Flags().StringVar(&path, "config", "millrace.yaml", "the `file`, unless it is given as FILE")
	if name != "apply" {
		site.addFlags(c)
	}
	if name == "plan" {
		c.Flags().BoolVar(&p.Merge, "import", false, "plan an import, which removes nothing")
		return c
	}
	c.Flags().Var(slotsChoice(&p.Slots), "slots",
		"what becomes of the slot and state of a channel that is removed, or gets another source")
	c.Flags().Int64Var(&p.Version, "if-version", 0,
		"refuse unless the definitions are still at this `number`, as plan showed it")
	return c
}

func slotsChoice(s *hub.Slots) choice {
	return choice{(*string)(s), []string{string(hub.Drop), string(hub.Keep)}}
}

func planLines(plan hub.Plan, applied bool) (lines []string) {
	for _, c := range plan.Changes {
		lines = append(lines, c.String())
	}
	for _, c := range plan.Copies {
		line := fmt.Sprintf("%s would copy %s to %s", c.Channel, escapeControls(c.Table), c.Target)
		if c.Again {
			line += " again"
		}
		if c.Rows > 0 {
			line += ", about " + change.RowCount(c.Rows)
		}
		lines = append(lines, line)
	}
	for i := 0; i < len(plan.Leaves) && !applied; i++ {
		lines = append(lines, fmt.Sprintf("%s would no longer read %s, so apply needs --slots drop or --slots keep",
			plan.Leaves[i].Channel, escapeControls(plan.Leaves[i].Source)))
	}
	for _, b := range plan.Breaks {
		verb := map[bool]string{true: "has broken", false: "would break"}[applied]
		lines = append(lines, fmt.Sprintf("this %s the view %s: %s", verb, b.View, escapeControls(b.Cause)))
	}
	for _, note := range plan.Notes {
		lines = append(lines, escapeControls(note))
	}
	switch {
	case len(plan.Changes) == 0:
		return append(lines, fmt.Sprintf("No changes. The definitions are at version %d.", plan.Version))
	case applied:
		return append(lines, fmt.Sprintf("Applied as version %d. See millrace status.", plan.Version))
	}
	return append(lines, fmt.Sprintf("Nothing was changed. The definitions are at version %d.", plan.Version))
}

func (a *app) definitions() []*cobra.Command {
	version, whole, encryptTo := int64(0), false, ""
	export := a.onHub("export", "Print a hub's definitions as YAML, without their secrets",
		func(ctx context.Context, r *client, _ []string) error {
			if whole || encryptTo != "" {
				return a.exportAll(ctx, r, encryptTo)
			}
			var out api.Export
			if err := r.call(ctx, r.route("GET ~/export?version=%s", fmt.Sprint(version)), nil, &out); err != nil ||
				r.json {
				return a.answer(r.json, err, out)
			}
			_, err := io.WriteString(a.stdout, out.YAML)
			return err
		})
	export.Flags().Int64Var(&version, "version", 0, "an earlier version's `number`")
	export.Flags().BoolVar(&whole, "all", false, "print all hubs, users and grants as JSON, for a recovery hub")
	export.Flags().StringVar(&encryptTo, "encrypt-to", "",
		"as --all, with the secrets encrypted to the public key in a `file`")
	export.AddCommand(listCommand(a, "versions", "List the versions of a hub's definitions", "~/versions",
		"VERSION\tTIME\tAUTHOR\tCHANGES", func(v repository.Version) []string {
			return []string{fmt.Sprint(v.Number), v.At.Local().Format(time.DateTime), v.Author, v.Note}
		}))
	return []*cobra.Command{
		a.definitionsCommand("plan", "Show what a file would change in a hub, and what would be copied", "POST ~/plan",
			api.Proposal{}),
		a.definitionsCommand("apply", "Make a hub's definitions those of a file", "POST ~/apply", api.Proposal{}),
		a.definitionsCommand("import",
			"Add a file's definitions to a hub's, and remove none; or take in an export --all",
			"POST ~/apply", api.Proposal{Merge: true}),
		export,
	}
}
