package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/program"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/inspect"
	"github.com/millrace/millrace/internal/pump/rules"
)

// flags are the options of the commands that take a source and a target.
type flags struct {
	job                     pump.Job
	state, config, from, to string
	metricsListen           string
	// channel is what a file would say.
	channel                          config.Channel
	tables, key                      []string
	schema, onSchema, onGap, onError string
	// plans means that the command decides which tables the sync has, and how.
	plans bool
	// narrows means that --tables and --exclude choose among the tables of a channel.
	narrows bool
	json    bool
	logFlags
	// hub is the hub that the file's agents belong to.
	hub client
	// named is the file's channel, and onSites what a command for one pair does with one between sites.
	named   string
	onSites func(context.Context, []config.Route) error
}

// choice is a flag that takes one of a few words, the first by default.
type choice struct {
	value *string
	words []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.words, "|") }

func (c choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("it takes %s", strings.Join(c.words, " or "))
	}
	*c.value = word
	return nil
}

func addChoice(c *cobra.Command, value *string, name, usage string, words ...string) {
	*value = words[0]
	c.Flags().Var(choice{value, words}, name, usage)
}

func twoLocations(c *cobra.Command, args []string) error {
	if len(args) != 2 {
		return fmt.Errorf("%s takes two locations, SOURCE and TARGET, and was given %d", c.Name(), len(args))
	}
	return nil
}

// pairCommand makes a command for one source and one target.
func (a *app) pairCommand(f *flags, use, short string, run func(*cobra.Command, pump.Job) error) *cobra.Command {
	return a.routesCommand(f, use, short, func(c *cobra.Command, routes []config.Route) error {
		if routes[0].Job.Mesh != nil && f.onSites == nil {
			return problem.Newf(problem.Config, "%s is not for a channel between sites", use)
		}
		if routes[0].Job.Mesh != nil {
			return f.onSites(c.Context(), routes)
		}
		if len(routes) > 1 {
			return errSeveralRoutes(len(routes), use, routes[0].SourceLabel, routes[0].To)
		}
		return run(c, routes[0].Job)
	})
}

func errSeveralRoutes(routes int, command, from, to string) error {
	if from == "" {
		return problem.Newf(problem.Config, "the channel has %d targets, and %s takes one", routes, command).
			Fixf("add --to %s, or another of them", to)
	}
	return problem.Newf(problem.Config, "the channel has %d routes, and %s takes one", routes, command).
		Fixf("add --from %s --to %s, or another pair", from, to)
}

// routesCommand makes a command that takes a source and a target, or a channel of a file.
func (a *app) routesCommand(
	f *flags, use, short string, run func(*cobra.Command, []config.Route) error,
) *cobra.Command {
	c := &cobra.Command{
		Use: use + " SOURCE TARGET | --config FILE CHANNEL", Short: short,
		Args: func(c *cobra.Command, args []string) error {
			if f.config == "" {
				return twoLocations(c, args)
			}
			if len(args) != 1 {
				return fmt.Errorf("with --config, %s takes a channel's name, and was given %d arguments", use,
					len(args))
			}
			for _, name := range []string{
				"tables", "exclude", "mode", "system-columns", "capture", "cursor", "overlap", "key", "max-deletes",
				"changes", "sequence", "operation", "columns", "exclude-columns", "names", "target-schema",
			} {
				if (f.plans || name != "tables" && name != "exclude") && c.Flags().Changed(name) {
					return fmt.Errorf("with --config, the file says what --%s would", name)
				}
			}
			return nil
		},
		RunE: func(c *cobra.Command, args []string) error {
			routes, err := f.routes(a, c, args)
			if err == nil {
				err = f.applyTo(routes)
			}
			if err != nil {
				return err
			}
			return run(c, routes)
		},
	}
	f.job.Workers = pump.DefaultWorkers
	c.Flags().StringVar(&f.config, "config", "", "the `file` that has the channel")
	if use != "replay" { // whose --to is a commit
		c.Flags().StringVar(&f.to, "to", "", "only this `location` among the channel's targets")
		c.Flags().StringVar(&f.from, "from", "", "only this `location` among the channel's sources")
	}
	if !slices.Contains([]string{"drop", "cutover", "diff", "apply", "status"}, use) {
		f.addReading(c)
		f.addWriting(c)
	}
	f.hub.addFlags(c)
	c.Flags().StringVar(&f.job.Name, "name", "", "the sync's name (default: derived from the two locations)")
	c.Flags().StringVar(&f.state, "state", "",
		"the folder for row hashes, and for the state of a target that is no database (default: "+
			"millrace in the user's state folder)")
	c.Flags().DurationVar(&f.job.Timeout, "timeout", time.Minute,
		"how long a server may be silent before it counts as lost")
	c.Flags().BoolVar(&f.json, "json", false, "print the result as one JSON object")
	return c
}

func (f *flags) addSelection(c *cobra.Command) {
	c.Flags().StringSliceVar(&f.tables, "tables", nil,
		"only the tables that match these `patterns`, as in 'orders,sales.*'")
	c.Flags().StringSliceVar((*[]string)(&f.channel.Exclude), "exclude", nil,
		"not the tables that match these `patterns`")
}

func (f *flags) addModes(c *cobra.Command) {
	addChoice(c, &f.channel.Integrate.Mode, "mode", "how the target keeps changes", "mirror", "soft-delete", "history",
		"append")
	addChoice(c, &f.channel.Integrate.SystemColumns, "system-columns", "whose names the mode's columns have",
		"millrace", "fivetran")
}

// addModeAndKey adds what says how the target keeps a table's rows.
func (f *flags) addModeAndKey(c *cobra.Command) {
	f.addModes(c)
	c.Flags().StringSliceVar(&f.key, "key", nil,
		"the `columns` that identify the rows of tables and views without a key")
}

func (f *flags) addRate(c *cobra.Command) {
	c.Flags().IntVar(&f.job.MaxRate, "max-rate", 0,
		"the most `rows` read from the source in a second (default: no limit)")
}

func (f *flags) addPlan(c *cobra.Command) {
	f.addSelection(c)
	f.addModeAndKey(c)
	f.plans = true
	capture := &f.channel.Capture
	c.Flags().Var(choice{&f.schema, []string{"tables", "full"}}, "schema",
		"what a PostgreSQL target gets; full is all of the schema, with later migrations (default: as before, "+
			"else tables)")
	f.addPrivileges(c)
	c.Flags().Var(choice{&f.channel.Names, []string{"keep", "lower"}}, "names",
		"the letter case of the target's names (default: as before, else keep)")
	c.Flags().StringVar(&f.channel.TargetSchema, "target-schema", "",
		"the `schema` for all tables in the target (default: as before, else the source's)")
	addChoice(c, &capture.Method, "capture", "how changes are found; auto is the log where it can, else hashing",
		"auto", "log", "hash", "cursor", "xmin", "table")
	c.Flags().StringVar(&capture.Cursor, "cursor", "", "a `column` that rises with each change")
	c.Flags().StringVar(&capture.Overlap, "overlap", "",
		"how far below the cursor rows are read again (default: 5m for a time, 1000 for a number)")
	c.Flags().StringVar(&capture.Changes, "changes", "", "the change `table`; {table} stands for each table's name")
	c.Flags().StringVar(&capture.Sequence, "sequence", "", "the change table's `column` that numbers its entries")
	c.Flags().StringVar(&capture.Operation, "operation", "", "the change table's `column` with I, U or D")
	c.Flags().StringVar(&capture.MaxDeletes, "max-deletes", "",
		"the `share` of a polled table's rows that one run may delete, as in 20%")
	c.Flags().BoolVar(&f.job.Overwrite, "overwrite", false,
		"replace rows in the target that this sync did not put there")
}

func (f *flags) addPrivileges(c *cobra.Command) {
	c.Flags().BoolVar(&f.job.Privileges, "privileges", false, "count owners and grants as a part of the schema")
}

func (f *flags) addPumping(c *cobra.Command) {
	addChoice(c, &f.onGap, "on-gap", "what to do when the source's log has lost changes", "stop", "refresh")
	addChoice(c, &f.onError, "on-error", "what to do with a change that the target refuses", "stop", "park")
	c.Flags().IntVar(&f.job.Workers, "workers", pump.DefaultWorkers, "how many parts of tables are copied at once")
	f.addRate(c)
	c.Flags().IntVar(&f.job.BundleSize, "bundle-size", 0, "the most `bytes` of changes applied at once")
	_ = c.Flags().MarkHidden("bundle-size")
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)

// routes makes the jobs of a command line.
func (f *flags) routes(a *app, c *cobra.Command, args []string) (routes []config.Route, err error) {
	if f.config == "" {
		job, err := f.build(a, args[0], args[1])
		return []config.Route{{Job: job}}, err
	}
	file, err := config.Load(f.config)
	if err == nil {
		routes, err = file.Routes(args[0], drivers)
	}
	if err != nil {
		return nil, err
	}
	f.named = args[0]
	routes = slices.DeleteFunc(routes, func(r config.Route) bool { return f.to != "" && r.To != f.to })
	if len(routes) == 0 {
		return nil, problem.Newf(problem.Config, "%s is not among the channel's targets", f.to)
	}
	routes = slices.DeleteFunc(routes, func(r config.Route) bool { return f.from != "" && r.From != f.from })
	if len(routes) == 0 {
		return nil, problem.Newf(problem.Config, "%s is not among the channel's sources", f.from)
	}
	if len(routes) > 1 && f.job.Name != "" {
		return nil, problem.Newf(problem.Config,
			"each target of the channel has a sync of its own, which --name cannot all name").
			Fixf("add --to")
	}
	for i, r := range routes {
		job := f.job
		job.Source = r.Job.Source
		job.Target = r.Job.Target
		job.Tables = r.Job.Tables
		job.Rules = r.Job.Rules
		job.MaskKey = r.Job.MaskKey
		agent.Admit(f.hub.pass, job.Source, job.Target)
		job.Configured = true
		job.AgentFilters = r.Job.AgentFilters
		job.Mesh = r.Job.Mesh
		if f.narrows {
			job.Tables = job.Tables.Only(rules.Select(f.tables, f.channel.Exclude))
		} else if !f.plans {
			job.Tables = rules.Select(f.tables, f.channel.Exclude)
		}
		identity := args[0] + "\n" + r.To
		name := args[0] + "-" + r.To
		if r.SourceLabel != "" {
			identity += "\n" + r.SourceLabel // with dashes, two routes could spell one name
		} else if validName.MatchString(name) {
			job.Name = cmp.Or(job.Name, name)
		}
		routes[i].Job, err = f.complete(a, job, identity)
		if err != nil {
			return nil, err
		}
		to, file := &routes[i].Job, r.Job
		unlessFlag(c, "on-gap", &to.RefreshOnGap, file.RefreshOnGap)
		unlessFlag(c, "on-schema-change", &to.StopOnSchemaChange, file.StopOnSchemaChange)
		unlessFlag(c, "on-error", &to.Park, file.Park)
		unlessFlag(c, "overwrite", &to.Overwrite, file.Overwrite)
		unlessFlag(c, "workers", &to.Workers, file.Workers)
		unlessFlag(c, "max-rate", &to.MaxRate, file.MaxRate)
	}
	return routes, nil
}

// unlessFlag takes a setting from the file, unless its flag is given.
func unlessFlag[T any](c *cobra.Command, flag string, setting *T, value T) {
	if !c.Flags().Changed(flag) {
		*setting = value
	}
}

const headersVariable, signingVariable = "MILLRACE_HTTP_HEADERS", "MILLRACE_HTTP_SIGNING_KEY"

// locate reads a URL of the command line, where secrets would show in the list of processes.
func locate(url string) (connector.Location, error) {
	location, err := drivers.Parse(url)
	if requester, is := location.(connector.Requester); is && err == nil {
		err = requester.SetSecrets(connector.Keys{
			Headers:    os.Getenv(headersVariable),
			SigningKey: os.Getenv(signingVariable),
		})
	}
	return location, err
}

// build makes the job between two URLs.
func (f *flags) build(a *app, source, target string) (job pump.Job, err error) {
	job = f.job
	from, _ := drivers.Find(source)
	to, _ := drivers.Find(target)
	if from.Fragment && to.Fragment && os.Getenv(headersVariable) != "" {
		return job, problem.Newf(problem.Config, "%s would be sent to both servers", headersVariable).
			Fixf("give each location its headers in a --config file")
	}
	job.Source, err = locate(source)
	if err != nil {
		return job, fmt.Errorf("SOURCE: %w", err)
	}
	job.Target, err = locate(target)
	if err != nil {
		return job, fmt.Errorf("TARGET: %w", err)
	}
	channel := f.channel.For(to)
	if channel.Capture.Method == string(rules.Auto) {
		channel.Capture.Method = ""
	}
	_, job.Rules, err = channel.Rules()
	if err != nil {
		return job, problem.Newf(problem.Config, "%v", err)
	}
	job.Tables = rules.Select(f.tables, channel.Exclude)
	job.Rules[0].Key = f.key
	return f.complete(a, job, between(job))
}

func between(job pump.Job) string { return job.Source.Address() + "\n" + job.Target.Address() }

func nameOf(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return hex.EncodeToString(sum[:6])
}

// complete adds what only flags say. Without a name, the job gets one made from an identity.
func (f *flags) complete(a *app, job pump.Job, identity string) (pump.Job, error) {
	job.Name = cmp.Or(job.Name, nameOf(identity))
	job.Opposite = nameOf(between(pump.Job{Source: job.Target, Target: job.Source}))
	switch {
	case !validName.MatchString(job.Name):
		return job, problem.Newf(problem.Config, "--name takes up to 40 letters, digits, _ and -")
	case job.Workers < 1 || job.Workers > pump.MaxWorkers:
		return job, problem.Newf(problem.Config, "--workers takes a number from 1 to %d", pump.MaxWorkers)
	case job.MaxRate < 0:
		return job, problem.Newf(problem.Config, "--max-rate takes a number of rows, or 0 for no limit")
	case job.Timeout < time.Second:
		return job, problem.Newf(problem.Config, "--timeout takes a second or more, as in 30s")
	}
	// Two targets may each have a sync of this name.
	sum := sha256.Sum256([]byte(job.Target.Address()))
	job.StateDir = filepath.Join(stateFolder(f.state), job.Name+"-"+hex.EncodeToString(sum[:4]))
	job.StopOnSchemaChange = f.onSchema == "stop"
	job.RefreshOnGap = f.onGap == "refresh"
	job.Park = f.onError == "park"
	job.Schema = inspect.SchemaMode(f.schema)
	job.Log = a.console.log
	job.Progress = a.console
	a.console.following = job.Follow
	return job, nil
}

func stateFolder(given string) string { return cmp.Or(given, program.StateFolder()) }
