package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
)

// typed is what a line becomes when Tab is pressed at its end, in a directory with notes.txt and next/.
var typed = [][2]string{
	{"chunkline rec", "chunkline receive"},
	{"chunkline cluster bac", "chunkline cluster backup"},
	{"chunkline --config status send --dry", "chunkline --config status send --dry-run"},
	{"chunkline send --compression z", "chunkline send --compression zstd"},
	{"chunkline send --compression=z", "chunkline send --compression=zstd"},
	{"chunkline watch --sasl-mechanism G", "chunkline watch --sasl-mechanism GSSAPI"},
	{"chunkline send --delta not", "chunkline send --delta notes.txt"},
	{"chunkline send --kafka-tls-ca not", "chunkline send --kafka-tls-ca notes.txt"},
	{"chunkline send --topic not", "chunkline send --topic not"},
	{"chunkline watch n", "chunkline watch next/"},
	{"chunkline sites --kafka-tls-ca not", "chunkline sites --kafka-tls-ca notes.txt"},
	{"chunkline status --log-level=de", "chunkline status --log-level=debug"},
	{"chunkline completion f", "chunkline completion fish"},
}

// atATerminal has zsh give a shell a terminal, run a set-up there, and type each further argument and Tab. The line
// is then run, and chunkline is a function that writes it down.
const atATerminal = `
zmodload zsh/zpty
zpty shell $1
zpty -w shell "$2"'; chunkline() { echo "chunkline $*" >>lines; echo "ran"-it; }; echo "set"-up'
zpty -r shell seen '*set-up*'
for line in $@[3,-1]; do
  zpty -w shell "$line"$'\t'
  zpty -r shell seen '*ran-it*'
done
zpty -d shell
`

// inFish is fish's own way to complete a line, for each argument.
const inFish = `
source completion
for line in $argv
  set -l offers (complete -C $line | string split -f 1 \t)
  test (count $offers) = 1; and set line (string replace -r '[^ ]*$' '' -- $line)$offers
  echo $line >>lines
end
`

func TestCompletionInRealShells(t *testing.T) {
	for shell, command := range map[string][]string{
		"bash": {"zsh", "-f", "-c", atATerminal, "-", "bash --norc --noprofile -i", "source ./completion"},
		"zsh":  {"zsh", "-f", "-c", atATerminal, "-", "zsh -f -i", "autoload compinit; compinit -u -D; source ./completion"},
		"fish": {"fish", "--no-config", "-c", inFish},
	} {
		t.Run(shell, func(t *testing.T) {
			for _, program := range []string{command[0], shell} {
				if _, err := exec.LookPath(program); err != nil {
					t.Skip("needs " + program)
				}
			}
			dir := t.TempDir()
			status, script, stderr := invoke(t, "completion", shell)
			if status != exitDone {
				t.Fatalf("got %d, %q", status, stderr)
			}
			for name, content := range map[string]string{"completion": script, "notes.txt": "", "next/a": ""} {
				writeFile(t, filepath.Join(dir, name), content)
			}
			for _, line := range typed {
				command = append(command, line[0])
			}
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, command[0], command[1:]...)
			cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TERM=dumb", "HISTFILE=", "INPUTRC=" + os.DevNull}
			if output, err := cmd.CombinedOutput(); err != nil || len(output) > 0 {
				t.Fatalf("%v\n%s", err, output)
			}
			lines, err := os.ReadFile(filepath.Join(dir, "lines"))
			noError(t, err)
			for i, got := range strings.Split(strings.TrimSpace(string(lines)), "\n") {
				if want := typed[i][1]; strings.TrimSuffix(got, "/") != strings.TrimSuffix(want, "/") { // zsh takes the slash back
					t.Errorf("%q became %q, want %q", typed[i][0], got, want)
				}
			}
			if n := strings.Count(string(lines), "\n"); n != len(typed) {
				t.Errorf("%d lines of %d were completed", n, len(typed))
			}
		})
	}
	wantOneLine(t, exitUsage, "bash", "completion", "csh")
}

func TestManualPagesHaveEveryFlag(t *testing.T) {
	if _, err := exec.LookPath("mandoc"); err != nil {
		t.Skip("needs mandoc")
	}
	dir := filepath.Join(t.TempDir(), "man1")
	if status, _, stderr := invoke(t, "manual", dir); status != exitDone {
		t.Fatalf("got %d, %q", status, stderr)
	}
	parser, err := kong.New(&cli{}, kong.Name("chunkline"))
	noError(t, err)
	for _, c := range append(parser.Model.Leaves(true), parser.Model.Node) {
		top, _, _ := strings.Cut(c.Path(), " ")
		page := filepath.Join(dir, strings.TrimSuffix("chunkline-"+top, "-")+".1")
		shown, err := exec.Command("mandoc", "-T", "utf8", "-O", "width=1000", "-W", "error", page).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", page, err, shown)
		}
		text := string(shown)
		for _, f := range c.Flags {
			if !strings.Contains(overstruck.ReplaceAllString(text, ""), "--"+f.Name) || !strings.Contains(text, f.Help) {
				t.Errorf("%s does not show --%s with %q", page, f.Name, f.Help)
			}
		}
	}
}

// overstruck matches what makes the next character bold or underlined on a terminal.
var overstruck = regexp.MustCompile(".\b")
