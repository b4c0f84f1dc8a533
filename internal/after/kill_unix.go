//go:build unix

package after

import (
	"os/exec"
	"syscall"
)

// killChildrenOnCancel ends what the shell has started along with it, as that would overlap with the next call.
func killChildrenOnCancel(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}
