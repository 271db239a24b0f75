package userfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// substitute returns a name such as the shell gives for <(command), and the command's output.
func substitute(t *testing.T) (string, *os.File) {
	r, w, err := os.Pipe()
	noError(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	return fmt.Sprintf("/dev/fd/%d", r.Fd()), w
}

func TestProcessSubstitutionCanBeReadAgain(t *testing.T) {
	name, output := substitute(t)
	go func() {
		fmt.Fprint(output, "secret")
		output.Close()
	}()
	for range 2 {
		if got, err := Text(name); string(got) != "secret" {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestEndlessInputIsRefused(t *testing.T) {
	pipe, output := substitute(t)
	go output.Write(make([]byte, 2*MaxSize)) //nolint:errcheck // it fails when the test ends
	for _, name := range []string{pipe, "/dev/zero"} {
		if _, err := Text(name); err == nil || !strings.Contains(err.Error(), "larger than") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestPipeWithoutAWriterIsRefused(t *testing.T) {
	name := filepath.Join(t.TempDir(), "fifo")
	noError(t, syscall.Mkfifo(name, 0o600))
	if _, err := Text(name); err == nil || !strings.Contains(err.Error(), "no program has opened") {
		t.Errorf("got %v", err)
	}
}
