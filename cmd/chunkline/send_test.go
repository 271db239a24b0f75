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
	if status, stdout, stderr := invoke(t, "send", "--name", "x/y", "-"); status != exitDone || fileLines(stdout) != "sent x/y (5 B)\n" {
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
		if status, stdout, stderr := invoke(t, args...); status != exitDone || fileLines(stdout) != want {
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

func TestSendRefusesADestinationBeforeItSendsAnything(t *testing.T) {
	sandbox(t)
	for _, args := range [][]string{
		{"in/a.txt", "s3://bucket/y/"}, {"in/a.txt", "s3://bucket/y.txt"}, {"file:///srv/x.txt", "in/a.txt"}, {"https://example.com/a.txt"},
		{"in/a.txt", "backup.example.com:"}, {"in", "me@host:/srv/a.txt"}, {"in/a.txt", "backups"}, {"in/a.txt", "/no/such.d/"},
		{"--dry-run", "in/a.txt", "remote:bucket"},
	} {
		if status, stdout, stderr := invoke(t, append([]string{"send"}, args...)...); status != exitUsage || stdout != "" || !strings.Contains(stderr, "--prefix") {
			t.Errorf("%q: got %d, %q, %q; want a usage error that names --prefix", args, status, stdout, stderr)
		}
	}
}

func TestWatchRefusesADestination(t *testing.T) {
	sandbox(t)
	if status, _, stderr := invoke(t, "watch", "in", "s3://bucket/y/"); status != exitUsage || !strings.Contains(stderr, "s3://bucket/y/") {
		t.Errorf("got %d, %q; want a usage error that names the argument", status, stderr)
	}
}

func TestSendNamesAMissingFileFirstAndSendsTheRest(t *testing.T) {
	sandbox(t)
	writeFile(t, "README", "")
	if status, stdout, stderr := invoke(t, "send", "in/a.txt", "README"); status != exitDone || !strings.Contains(stdout, "sent README") {
		t.Errorf("a last argument that exists: got %d, %q, %q", status, stdout, stderr)
	}
	if status, stdout, stderr := invoke(t, "send", "in/a.txt", "b.txt"); status != exitFailed || fileLines(stdout) != "sent a.txt (5 B)\n" || !strings.Contains(stderr, "b.txt") {
		t.Errorf("got %d, %q, %q", status, stdout, stderr)
	}
	// The first argument fills a batch, which would be under way by the time the second is reached.
	writeFile(t, "large", "")
	if err := os.Truncate("large", 32<<20); err != nil {
		t.Fatal(err)
	}
	if status, _, stderr := invoke(t, "send", "--on-error", "halt", "--brokers", "127.0.0.1:1", "--timeout", "20s", "large", "b.txt"); status != exitFailed || !strings.Contains(stderr, "halted at b.txt") {
		t.Errorf("with halt: got %d, %q", status, stderr)
	}
}
