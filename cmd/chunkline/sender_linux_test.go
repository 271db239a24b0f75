package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unprivileged makes a home directory with the file in/a.txt, and works there. Root
// becomes another user for the rest of the test, since permissions do not bind it.
func unprivileged(t *testing.T, homeMode os.FileMode) {
	sandbox(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_STATE_HOME", "")
	t.Chdir(home)
	writeFile(t, "in/a.txt", "hello")
	for name, mode := range map[string]os.FileMode{"..": 0o755, "in": 0o755, "in/a.txt": 0o644, ".": homeMode} {
		succeed(t, os.Chmod(name, mode))
	}
	t.Cleanup(func() { succeed(t, os.Chmod(home, 0o700)) })
	if os.Geteuid() == 0 {
		const nobody = 65534
		succeed(t, syscall.Seteuid(nobody))
		t.Cleanup(func() { succeed(t, syscall.Seteuid(0)) })
	}
}

func TestReadOnlyHomeNamesTheStateDirFlag(t *testing.T) {
	unprivileged(t, 0o555)
	for _, args := range [][]string{{"send", "in"}, {"send", "--name", "out", "--exec", "true"}, {"watch", "in"}} {
		status, _, stderr := invoke(t, args...)
		if status != exitUsage || !strings.Contains(stderr, "--state-dir") || !strings.Contains(stderr, "permission denied") {
			t.Errorf("%q: got %d, %q; want a usage error that names the flag and the cause", args, status, stderr)
		}
	}
}

func TestSenderSaysWhenItCannotDetectWriters(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make a file that belongs to another user")
	}
	unprivileged(t, 0o777)
	status, stdout, stderr := invoke(t, "send", "in")
	if status != exitDone || fileLines(stdout) != "sent a.txt (5 B)\n" || !strings.Contains(stderr, "CAP_LEASE") {
		t.Errorf("got %d, %q, %q; want the file sent, and the limit logged", status, stdout, stderr)
	}
}
