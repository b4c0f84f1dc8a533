// Package after tells another program, such as dbt, when changes have landed in a target.
//
// A Hook is what is called, and a Trigger decides when.
package after

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/webhook"
)

// Hook has a webhook, a command or both. Its errors quote neither, as they may hold secrets.
type Hook struct {
	Webhook, Command string
}

// Cycle is what a webhook gets.
type Cycle struct {
	Channel string `json:"channel"`
	Target  string `json:"target"`
	change.Counts
}

func (h Hook) call(ctx context.Context, c Cycle) error {
	if h.Command != "" {
		if err := h.runCommand(ctx, c); err != nil {
			return fmt.Errorf("the command of after has failed: %w", err)
		}
	}
	if h.Webhook != "" {
		if err := webhook.Call(ctx, time.Minute, http.MethodPost, h.Webhook, c); err != nil {
			return fmt.Errorf("the webhook of after has failed: %w", err)
		}
	}
	return nil
}

// runCommand sends all output to standard error, as standard output is for results.
func (h Hook) runCommand(ctx context.Context, c Cycle) error {
	command := exec.CommandContext(ctx, "sh", "-c", h.Command)
	inherited := slices.DeleteFunc(os.Environ(), isOwnSecret)
	command.Env = append(inherited, "MILLRACE_CHANNEL="+c.Channel, "MILLRACE_TARGET="+c.Target)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	killChildrenOnCancel(command)
	return command.Run()
}

// ownSecrets are the variables that only Millrace has a use for. Whoever writes a dbt model can read the environment.
var ownSecrets = []string{
	"MILLRACE_SECRET_KEY", "MILLRACE_ADMIN_PASSWORD", "MILLRACE_KEY_PASSPHRASE", "MILLRACE_AGENT_TOKEN",
	"MILLRACE_HTTP_HEADERS", "MILLRACE_HTTP_SIGNING_KEY",
}

func isOwnSecret(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(ownSecrets, name)
}
