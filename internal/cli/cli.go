// Package cli is the millrace command, with a file for each subcommand. drivers.go registers the connectors.
//
// A command either works on two locations itself (see pairCommand), or is a client of a hub's API (see onHub). Some do
// both, depending on their arguments (see orChannel). Results go to standard output, and progress to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/program"
)

// The exit statuses.
const (
	exitDone = iota
	exitDiffers
	exitUsage
	exitUnfinished
)

// errDiffers ends a command that has shown why its check failed.
var errDiffers = errors.New("a check failed")

// app is where commands write.
type app struct {
	stdout  io.Writer
	console *console
	// started means that the command line was understood.
	started bool
	// interrupted says what to do after an interrupt.
	interrupted string
}

// Main runs the command that the process was started with, and returns its
// exit status. A first interrupt stops it cleanly, and a second at once.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

func (a *app) root() *cobra.Command {
	logFormat := "text"
	root := &cobra.Command{
		Use:   "millrace",
		Short: "Millrace copies databases and keeps the copies current",
		Long: `Millrace copies databases and keeps the copies current.

A SOURCE or TARGET is one of these. A STORE is a folder, or a URL of S3, Azure Blob, FTP or SFTP.

` + kinds() + `
Exit status: 0 done, 1 data differs or a check failed, 2 wrong usage or configuration, 3 could not finish.`,
		Version: program.Release(), SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			a.started = true
			if logFormat == "json" {
				a.console.useJSON()
			}
			return readSecretFiles()
		},
	}
	root.PersistentFlags().Var(choice{&logFormat, []string{"text", "json"}}, "log-format",
		"how logs are written to standard error")
	root.AddCommand(a.demo(), a.init(), a.check(), a.sync(), a.compare(), a.refresh(), a.schema(), a.cutover(),
		a.replay(),
		a.log(), a.parked(), a.drop(), a.query(), a.version(), manual())
	root.AddCommand(append(a.definitions(), a.hub(), a.agent(), a.status(), a.job(), a.table(), a.conflict(),
		a.events("event", "Show a hub's events, or its audit trail"), a.alert(), a.cache(), a.user(), a.token(),
		a.queries(), a.catalog(), a.lineage(), a.cluster(), a.ping(), a.promote())...)
	return root
}

// Run runs a command line, and returns its exit status.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{
		stdout:      stdout,
		console:     newConsole(stderr),
		interrupted: "Run the same command to go on, or millrace drop to remove the sync",
	}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	a.console.close()
	status := exitUnfinished
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errDiffers):
		return exitDiffers
	case !a.started:
		status = exitUsage
		err = fmt.Errorf("%s. See %s --help", problem.WithoutSecrets(err.Error()), command.CommandPath())
	case ctx.Err() != nil:
		err = errors.New("interrupted. " + a.interrupted)
	case problem.Is(err, problem.Config), problem.Is(err, problem.NotFound):
		status = exitUsage
	}
	if a.console.json != nil {
		a.console.log.Error(err.Error(), "exit_status", status)
		return status
	}
	// A message may quote a file that an outsider wrote.
	for i, line := range strings.Split(err.Error(), "\n") {
		_, _ = fmt.Fprintln(stderr, []string{"millrace: ", ""}[min(i, 1)]+escapeControls(line))
	}
	return status
}

// readSecretFiles sets each variable of a secret from the file that the same variable with _FILE names.
func readSecretFiles() error {
	for _, name := range []string{adminPassword, keyVariable, "MILLRACE_PASSWORD", "MILLRACE_TOKEN"} {
		file := os.Getenv(name + "_FILE")
		if file == "" || os.Getenv(name) != "" {
			continue
		}
		text, err := os.ReadFile(file)
		if err == nil {
			err = os.Setenv(name, strings.TrimRight(string(text), "\r\n"))
		}
		if err != nil {
			return problem.Newf(problem.Config, "%s_FILE: %v", name, err)
		}
	}
	return nil
}
