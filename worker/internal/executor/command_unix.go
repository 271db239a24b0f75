//go:build unix

package executor

import (
	"os/exec"
	"syscall"
)

// killWithChildren makes a time-out end all that the command has started.
func killWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
