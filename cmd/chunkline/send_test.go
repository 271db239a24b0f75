package main

import (
	"os"
	"strings"
	"testing"
)

func TestSendTakesStandardInput(t *testing.T) {
	sandbox(t)
	input, err := os.Open("in/a.txt")
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	defer func(was *os.File) { os.Stdin = was }(os.Stdin)
	os.Stdin = input
	if status, stdout, stderr := invoke(t, "send", "--name", "x/y", "-"); status != exitDone || stdout != "sent x/y (5 B)\n" {
		t.Errorf("got %d, %q, %q", status, stdout, stderr)
	}
}

func TestDryRunListsAndRunsNothing(t *testing.T) {
	sandbox(t).Close()
	writeFile(t, "in/b.log", "")
	for want, args := range map[string][]string{
		"would send a.txt (5 B)\n": {"send", "--dry-run", "--include", "*.{txt,csv}", "in"},
		"would send b.log (0 B)\n": {"watch", "--dry-run", "--exclude", "*.csv, *.txt", "in"},
		"would send dump\n":        {"send", "--dry-run", "--name", "dump", "--exec", "--", "rm", "in/a.txt"},
	} {
		if status, stdout, stderr := invoke(t, args...); status != exitDone || stdout != want {
			t.Errorf("%q: got %d, %q, %q; want %q", args, status, stdout, stderr, want)
		}
	}
	if _, err := os.Stat("in/a.txt"); err != nil {
		t.Error(err)
	}
}

func TestSendRefusesWrongUsage(t *testing.T) {
	sandbox(t)
	for _, c := range [][]string{
		{"--name: is required", "-"},
		{"--name: is only", "--name", "x", "in"},
		{"--name: is absolute", "--name", "/x", "-"},
		{"other paths", "--name", "x", "-", "in"},
		{"--size-hint", "--size-hint", "6TiB", "--name", "x", "-"},
		{"--meta", "--meta", "novalue", "in"},
		{"twice", "--meta", "a=1", "--meta", "a=2", "in"},
		{`"Owner"`, "--meta", "Owner=x", "in"},
		{"--include", "--include", "[a", "in"},
		{"bits", "--rate-limit", "10Mbit", "in"},
		{"bits", "--rate-limit", "10Mb/s", "in"},
		{"the least", "--rate-limit", "10", "in"},
	} {
		if status, _, stderr := invoke(t, append([]string{"send"}, c[1:]...)...); status != exitUsage || !strings.Contains(stderr, c[0]) {
			t.Errorf("%q: got %d, %q; want a usage error with %q", c[1:], status, stderr, c[0])
		}
	}
}
