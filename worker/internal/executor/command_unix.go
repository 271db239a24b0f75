//go:build unix

package executor

import (
	"os/exec"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"
)

func splitCommand(text string) ([]string, error) { return shellquote.Split(text) }

func isOwnSetting(variable string) bool { return strings.HasPrefix(variable, "CHUNKLINE_") }

// execute runs cmd so that a time-out ends all that it has started.
func (command) execute(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
