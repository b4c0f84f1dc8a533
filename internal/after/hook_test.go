//go:build unix

package after

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestACommandDoesNotGetMillracesSecrets(t *testing.T) {
	for _, name := range []string{"MILLRACE_SECRET_KEY", "MILLRACE_ADMIN_PASSWORD", "MILLRACE_KEY_PASSPHRASE"} {
		t.Setenv(name, "hush")
	}
	t.Setenv("DBT_TARGET", "prod")
	const command = `test "$MILLRACE_SECRET_KEY$MILLRACE_ADMIN_PASSWORD$MILLRACE_KEY_PASSPHRASE$DBT_TARGET" = prod`
	if err := (Hook{Command: command}).call(t.Context(), Cycle{}); err != nil {
		t.Fatal(err)
	}
}

func TestACancelledCommandLeavesNoChild(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Hook{Command: "(sleep 30; echo survived) > " + pipe + "; true"}.call(ctx, Cycle{}) }()
	child, err := os.Open(pipe) // which waits for the child to open it too
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Close() }()
	cancel()
	if <-ended == nil {
		t.Error("a cancelled call has succeeded")
	}
	if written, err := io.ReadAll(child); len(written) > 0 || err != nil {
		t.Error(string(written), err)
	}
}
