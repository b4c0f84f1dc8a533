//go:build unix

package hub

import (
	"syscall"

	"github.com/millrace/millrace/internal/alert"
)

// disk returns zeros if the system does not tell.
func disk(dir string) alert.Disk {
	var s syscall.Statfs_t
	_ = syscall.Statfs(dir, &s)
	return alert.Disk{Free: int64(s.Bavail * uint64(s.Bsize)), Size: int64(s.Blocks * uint64(s.Bsize))}
}
