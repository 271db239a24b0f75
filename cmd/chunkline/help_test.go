package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestHelpBeginsWithAnExampleAndHasNoLongBlock(t *testing.T) {
	const longest = 20
	parser, err := newParser(new(cli))
	noError(t, err)
	flagLine := regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?--([a-z0-9-]+)`)
	for _, command := range parser.Model.Leaves(true) {
		words := strings.Fields(command.Path())
		help := succeeds(t, append([]string{"help"}, words...)...)
		if other := succeeds(t, append(words, "--help")...); other != help {
			t.Errorf("%s: help and --help differ:\n%s\n%s", words, help, other)
		}
		_, example, found := strings.Cut(help, "Example:\n\n    chunkline ")
		example, _, _ = strings.Cut(example, "\n")
		if line, err := kong.Trace(parser, strings.Fields(example)); command.Name != "version" && (!found || err != nil || line.Error != nil || line.Selected() != command) {
			t.Errorf("%s: the example %q is not one of this command", words, example)
		}
		var listed []string
		for block := range strings.SplitSeq(help, "\n\n") {
			flags := flagLine.FindAllStringSubmatch(block, -1)
			if len(flags) > longest || len(flags) > 0 && listed == nil && len(command.Flags) > 0 && !strings.HasPrefix(block, "Common flags:") {
				t.Errorf("%s: this block is too long, or should follow the common flags:\n%s", words, block)
			}
			for _, match := range flags {
				listed = append(listed, match[1])
			}
		}
		for _, flag := range slices.Concat(command.AllFlags(true)...) {
			if !slices.Contains(listed, flag.Name) {
				t.Errorf("%s: --%s is not listed", words, flag.Name)
			}
		}
	}
	wantOneLine(t, exitUsage, `"send"`, "help", "sedn")
}

func TestVersionIsAFlagButNoSetting(t *testing.T) {
	t.Setenv("CHUNKLINE_VERSION", "1.2.3") // as a Dockerfile may have it
	want := succeeds(t, "version")
	for _, args := range [][]string{{"--version"}, {"send", "--version"}} {
		if got := succeeds(t, args...); got != want || !strings.HasPrefix(got, "chunkline ") {
			t.Errorf("%q printed %q, want %q", args, got, want)
		}
	}
}

func TestShortFlags(t *testing.T) {
	sandbox(t)
	if got := succeeds(t, "send", "-n", "in"); got != "would send a.txt (5 B)\ntotal: 1 file (5 B)\n" {
		t.Errorf("-n printed %q", got)
	}
	t.Setenv("CHUNKLINE_LOG_LEVEL", "info")
	if status, stdout, stderr := invoke(t, "send", "-q", "in", "missing.txt"); status != exitFailed || stdout != "" || strings.Contains(stderr, "INFO") || !strings.Contains(stderr, "missing.txt") {
		t.Errorf("-q: got %d, %q, %q; want nothing but what is wrong", status, stdout, stderr)
	}
	for args, want := range map[string]string{"": "INFO", "-v": "DEBUG", "-q": "WARN", "-q --log-level=debug": "DEBUG"} {
		var root cli
		if _, err := root.parse(strings.Fields("version "+args), t.Output(), t.Output()); err != nil || root.LogLevel.String() != want {
			t.Errorf("%q: the level is %s (error: %v), want %s", args, root.LogLevel, err, want)
		}
	}
	wantOneLine(t, exitUsage, "either --quiet or --verbose", "send", "-qv", "in")
}
