package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

// TestMain keeps the developer's own settings away from the commands under test.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "CHUNKLINE_") || strings.HasPrefix(name, "AWS_") {
			if err := os.Unsetenv(name); err != nil {
				panic(err)
			}
		}
	}
	// No command may ask a real metadata service, or read the developer's keys.
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_CONFIG_FILE": os.DevNull} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// sandbox points the commands at a broker and at directories of the test's own.
func sandbox(t *testing.T) *kfake.Cluster {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(2))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	t.Setenv("CHUNKLINE_BROKERS", strings.Join(kafka.ListenAddrs(), ", "))
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	writeFile(t, "in/a.txt", "hello")
	return kafka
}

func writeFile(t *testing.T, name, content string) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func invoke(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	status = run(t.Context(), args, &out, &errs)
	return status, out.String(), errs.String()
}

func TestSendCreatesTheTopicAndPrintsResults(t *testing.T) {
	kafka := sandbox(t)
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	status, stdout, stderr := invoke(t, "send", "in/a.txt", "--prefix", "{host}/\u202e", "--log-level=warn")
	if want := "sent " + host + `/\u202e/a.txt (5 B)` + "\n"; status != exitDone || fileLines(stdout) != want {
		t.Errorf("got %d, %q, %q; want %q", status, stdout, stderr, want)
	}
	if strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, "no site is on the roster") {
		t.Errorf("got %q, want only the warning that nobody reads the topic", stderr)
	}
	if got := len(kafka.PartitionInfos("chunkline")); got != 12 {
		t.Errorf("the topic has %d partitions, want 12", got)
	}
}

func TestPartialFailureExitsWithOne(t *testing.T) {
	sandbox(t)
	status, stdout, stderr := invoke(t, "send", "missing", "in", "--log-format=json")
	var logged struct{ Level, File string }
	if err := json.NewDecoder(strings.NewReader(stderr)).Decode(&logged); err != nil || logged.Level != "ERROR" || logged.File != "missing" {
		t.Errorf("logged %q (%v)", stderr, err)
	}
	if status != exitFailed || fileLines(stdout) != "sent a.txt (5 B)\n" || !strings.HasSuffix(stderr, "chunkline: 1 of 2 files not sent\n") {
		t.Errorf("got %d, %q, %q", status, stdout, stderr)
	}
}

// stopper is an output whose first line ends the command, as a signal would.
type stopper struct {
	bytes.Buffer
	stop func()
}

func (s *stopper) Write(p []byte) (int, error) {
	defer s.stop()
	return s.Buffer.Write(p)
}

func TestWatchEndsWellOnASignal(t *testing.T) {
	sandbox(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stdout := &stopper{stop: cancel}
	status := run(ctx, []string{"watch", "in", "--min-age=10ms"}, stdout, t.Output())
	if status != exitDone || stdout.String() != "sent a.txt (5 B)\n" {
		t.Errorf("got %d, %q", status, stdout)
	}
}

func TestWrongUsageIsOneSafeLine(t *testing.T) {
	sandbox(t)
	for args, want := range map[string]string{
		"":                            "send",
		"send":                        "<path>",
		"send in --topik=x":           "--topic",
		"send in --topic=":            "--topic",
		"send in --\x1b[2J":           `\x1b[2J`,
		"send in --memory=lots":       "--memory",
		"send in --brokers=kafka://a": "HOST:PORT",
		"send in --prefix={user}":     "{host}",
		"send in --prefix=../up":      "--prefix",
		"send in --log-format=xml":    "--log-format",
		"send in --config=missing":    "missing",
		"watch in --minage=1s":        `"--min-age"`,
		"watch in --min-age=5":        "--min-age",
		"watch in --state-dir=in":     "--state-dir",

		"send in --chunk-size=1MiB --log-level=error": "1048588",
	} {
		status, stdout, stderr := invoke(t, strings.Fields(args)...)
		if status != exitUsage || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%q: got %d, %q, %q; want one line with %q", args, status, stdout, stderr, want)
		}
	}
}

func TestHelpAndVersion(t *testing.T) {
	for args, want := range map[string]string{"--help": "watch", "send -h": "--chunk-size", "version": "chunkline "} {
		if status, stdout, stderr := invoke(t, strings.Fields(args)...); status != exitDone || !strings.Contains(stdout, want) || stderr != "" {
			t.Errorf("%q: got %d, %q, %q", args, status, stdout, stderr)
		}
	}
}
