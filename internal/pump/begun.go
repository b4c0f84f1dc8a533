package pump

import (
	"context"
	"os"
	"path/filepath"
)

// begunFile is an empty file which shows that a sync has run before, even while its servers are down.
func (j Job) begunFile() string { return j.StateDir + ".begun" }

// noteBegun does without the file if that cannot be written.
func (j Job) noteBegun() {
	if j.Hub == nil && j.StateDir != "" && os.MkdirAll(filepath.Dir(j.StateDir), 0o700) == nil {
		_ = os.WriteFile(j.begunFile(), nil, 0o600)
	}
}

// hasBegun reports whether a sync is known to have run before, on this machine or by its target.
func (j Job) hasBegun(ctx context.Context) bool {
	if _, err := os.Stat(j.begunFile()); err == nil {
		return true
	}
	target, _, err := j.OpenExisting(ctx)
	if err == nil {
		target.Close()
	}
	return err == nil
}
