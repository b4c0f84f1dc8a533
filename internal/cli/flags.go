package cli

import (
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

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
)

// flags are the options of the commands that take a source and a target.
type flags struct {
	job                               pump.Job
	state                             string
	tables, exclude                   []string
	capture, onSchema, onGap, onError string
	json                              bool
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

// pairCommand makes a command that takes a source and a target.
func (a *app) pairCommand(f *flags, use, short string, run func(*cobra.Command, pump.Job) error) *cobra.Command {
	c := &cobra.Command{
		Use: use + " SOURCE TARGET", Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("%s takes two locations, SOURCE and TARGET, and was given %d", use, len(args))
			}
			return nil
		},
		RunE: func(c *cobra.Command, args []string) error {
			job, err := f.build(a, args[0], args[1])
			if err != nil {
				return err
			}
			return run(c, job)
		},
	}
	f.job.Workers, f.capture = defaultWorkers, string(pump.Auto)
	c.Flags().StringVar(&f.job.Name, "name", "", "the sync's name (default: derived from the two locations)")
	c.Flags().StringVar(&f.state, "state", "", "the folder for row hashes (default: millrace in the user's state folder)")
	c.Flags().DurationVar(&f.job.Timeout, "timeout", time.Minute, "how long a server may be silent before it counts as lost")
	c.Flags().BoolVar(&f.json, "json", false, "print the result as one JSON object")
	return c
}

const defaultWorkers = 4

func (f *flags) addSelection(c *cobra.Command) {
	c.Flags().StringSliceVar(&f.tables, "tables", nil, "only the tables that match these `patterns`, as in 'orders,sales.*'")
	c.Flags().StringSliceVar(&f.exclude, "exclude", nil, "not the tables that match these `patterns`")
}

func (f *flags) addPlan(c *cobra.Command) {
	f.addSelection(c)
	addChoice(c, &f.capture, "capture", "how changes are found; auto is the log where it can, else hashing", "auto", "log", "hash")
	c.Flags().BoolVar(&f.job.Overwrite, "overwrite", false, "replace rows in the target that this sync did not put there")
}

func (f *flags) addPumping(c *cobra.Command) {
	addChoice(c, &f.onGap, "on-gap", "what to do when the source's log has lost changes", "stop", "refresh")
	addChoice(c, &f.onError, "on-error", "what to do with a change that the target refuses", "stop", "park")
	c.Flags().IntVar(&f.job.Workers, "workers", defaultWorkers, "how many parts of tables are copied at once")
	c.Flags().IntVar(&f.job.MaxRate, "max-rate", 0, "the most `rows` read from the source in a second (default: no limit)")
	c.Flags().IntVar(&f.job.BundleSize, "bundle-size", 0, "the most `bytes` of changes applied at once")
	_ = c.Flags().MarkHidden("bundle-size")
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$`)

func (f *flags) build(a *app, source, target string) (job pump.Job, err error) {
	job = f.job
	if job.Source, err = drivers.Parse(source); err != nil {
		return job, fmt.Errorf("SOURCE: %w", err)
	}
	if job.Target, err = drivers.Parse(target); err != nil {
		return job, fmt.Errorf("TARGET: %w", err)
	}
	if job.Name == "" {
		sum := sha256.Sum256([]byte(job.Source.Address() + "\n" + job.Target.Address()))
		job.Name = hex.EncodeToString(sum[:6])
	}
	switch {
	case !validName.MatchString(job.Name):
		return job, connector.Problemf(connector.Config, "--name takes up to 40 letters, digits, _ and -")
	case job.Workers < 1 || job.Workers > 64:
		return job, connector.Problemf(connector.Config, "--workers takes a number from 1 to 64")
	case job.MaxRate < 0:
		return job, connector.Problemf(connector.Config, "--max-rate takes a number of rows, or 0 for no limit")
	case job.Timeout < time.Second:
		return job, connector.Problemf(connector.Config, "--timeout takes a second or more, as in 30s")
	}
	// Two targets may each have a sync of this name.
	sum := sha256.Sum256([]byte(job.Target.Address()))
	job.StateDir = filepath.Join(stateFolder(f.state), job.Name+"-"+hex.EncodeToString(sum[:4]))
	job.Tables, job.Capture = pump.Select(f.tables, f.exclude), pump.Capture(f.capture)
	job.StopOnSchemaChange, job.RefreshOnGap, job.Park = f.onSchema == "stop", f.onGap == "refresh", f.onError == "park"
	job.Log, job.Progress = a.console.log, a.console
	a.console.following = job.Follow
	return job, nil
}

func stateFolder(given string) string {
	if given != "" {
		return given
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "millrace")
	}
	home, _ := os.UserHomeDir() // without one, the current folder
	return filepath.Join(home, ".local", "state", "millrace")
}

var secrets = regexp.MustCompile(`(?s)(://).*@|(?i)(password=).*`)

// withoutSecrets hides credentials in a message that quotes the command line.
func withoutSecrets(message string) string { return secrets.ReplaceAllString(message, "$1$2…") }
