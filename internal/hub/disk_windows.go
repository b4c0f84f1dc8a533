package hub

import (
	"golang.org/x/sys/windows"

	"github.com/millrace/millrace/internal/alert"
)

// disk returns zeros if the system does not tell.
func disk(dir string) alert.Disk {
	var free, size uint64
	if path, err := windows.UTF16PtrFromString(dir); err == nil {
		_ = windows.GetDiskFreeSpaceEx(path, &free, &size, nil)
	}
	return alert.Disk{Free: int64(free), Size: int64(size)}
}
