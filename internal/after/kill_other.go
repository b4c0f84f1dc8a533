//go:build !unix

package after

import "os/exec"

// killChildrenOnCancel needs process groups. Without them, only the shell is ended.
func killChildrenOnCancel(*exec.Cmd) {}
