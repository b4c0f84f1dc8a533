//go:build !linux

package store

import (
	"io/fs"
	"time"
)

func changeTime(info fs.FileInfo) time.Time { return info.ModTime() }

// Writing reports whether a process is known to have a file open for writing, which only Linux tells.
func (Location) Writing(string) bool { return false }
