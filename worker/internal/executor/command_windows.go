package executor

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

var ntResumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// splitCommand goes by the rules of Windows, where a backslash separates folders and only double quotes group words.
func splitCommand(text string) ([]string, error) { return windows.DecomposeCommandLine(text) }

// isOwnSetting ignores case, as Windows does when it looks a variable up.
func isOwnSetting(variable string) bool {
	return strings.HasPrefix(strings.ToUpper(variable), "CHUNKLINE_")
}

// execute runs cmd in a job object, so that a time-out ends all that it has started. The program gets the command line
// as the user wrote it, because each program on Windows splits that itself, and cmd.exe does so by rules of its own.
func (c command) execute(cmd *exec.Cmd) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return fmt.Errorf("create a job object: %w", err)
	}
	defer windows.CloseHandle(job) //nolint:errcheck // the handle is valid
	// It starts suspended, so that it can have no child before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: c.line, CreationFlags: windows.CREATE_SUSPENDED}
	cmd.Cancel = func() error {
		_ = cmd.Process.Kill() // it may not have joined the job yet
		return windows.TerminateJobObject(job, 1)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := resumeIn(job, cmd.Process.Pid); err != nil {
		return errors.Join(fmt.Errorf("start it in a job object: %w", err), cmd.Process.Kill(), cmd.Wait())
	}
	return cmd.Wait()
}

func resumeIn(job windows.Handle, pid int) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process) //nolint:errcheck // the handle is valid
	if err := windows.AssignProcessToJobObject(job, process); err != nil {
		return err
	}
	if status, _, _ := ntResumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}
