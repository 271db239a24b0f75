//go:build windows && wine

package windows

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"
)

// executors are what this program does in place of the tests, if its first argument names one.
var executors = map[string]func(args []string) error{
	// record writes its further arguments and chunkline's variables to a file.
	"record": func(args []string) error {
		lines := args[1:]
		for _, variable := range os.Environ() {
			if strings.HasPrefix(strings.ToUpper(variable), "CHUNKLINE_") {
				lines = append(lines, variable)
			}
		}
		return os.WriteFile(args[0], []byte("\n"+strings.Join(lines, "\n")+"\n"), 0o666)
	},
	"parent": func(args []string) error { return exec.Command(os.Args[0], "child", args[0]).Run() },
	// child creates a file, and keeps it to itself for as long as it lives.
	"child": func(args []string) error {
		_, err := windows.CreateFile(windows.StringToUTF16Ptr(args[0]), windows.GENERIC_WRITE, 0, nil, windows.CREATE_NEW, 0, 0)
		if err == nil {
			time.Sleep(2 * patience)
		}
		return err
	},
}

func TestExecutorGetsItsCommandLineAsWritten(t *testing.T) {
	s := newSite(t)
	seen := s.dir + `\seen.txt`
	script := s.write(`my scripts\ingest.cmd`, []byte(`@"`+must(os.Executable())(t)+`" record %*`+"\r\n"))
	s.receive("--on-published-exec", `"`+script+`" `+seen+` \\server\share\it's "C:\two words"`)
	s.deliver("folder/a & b.txt", "text")
	s.await("the executor", func() error {
		text, err := os.ReadFile(seen)
		if strings.Contains(strings.ToUpper(string(text)), "BROKERS") {
			t.Fatalf("the receiver's settings were passed on: %s", text)
		}
		for _, line := range []string{`\\server\share\it's`, `C:\two words`, "CHUNKLINE_FILE_URL=file:///" + filepath.ToSlash(s.dest) + "/folder/a & b.txt"} {
			if !strings.Contains(string(text), "\n"+line+"\n") {
				return errors.Join(fmt.Errorf("it did not see %q, but %q", line, text), err)
			}
		}
		return nil
	})
}

func TestExecutorThatTimesOutEndsWithItsChildren(t *testing.T) {
	s := newSite(t)
	alive := s.dir + `\alive`
	// The program's name has backslashes and no quotes. A run that is too slow to start its child is repeated.
	receiver := s.receive("--on-published-exec", must(os.Executable())(t)+" parent "+alive, "--executor-timeout", "4s")
	s.deliver("a", "text")
	s.awaitOutput(receiver, "an executor failed", "timed out")
	s.await("the child to have lived and ended", func() error { return holds(alive, nil) })
}
