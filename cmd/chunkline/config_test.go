package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/config"
)

func parseWithConfig(t *testing.T, file string, args ...string) (*cli, error) {
	t.Chdir(t.TempDir())
	writeFile(t, "c.yaml", file)
	t.Setenv("CHUNKLINE_CONFIG", "c.yaml")
	root := new(cli)
	_, err := kong.Must(root, kong.PostBuild(config.NormalizeValues)).Parse(args)
	return root, err
}

func TestUnknownVariables(t *testing.T) {
	for _, c := range []struct {
		name, want string
	}{
		{"CHUNKLINE_BROKER", "name=CHUNKLINE_BROKER nearest=CHUNKLINE_BROKERS"},
		{"CHUNKLINE_MINAGE", "nearest=CHUNKLINE_MIN_AGE"},
		{"CHUNKLINE_topic", "nearest=CHUNKLINE_TOPIC"},
		{"CHUNKLINE_EVENT_TOPIC", "nearest=CHUNKLINE_EVENTS_TOPIC"},
		{"CHUNKLINE_BOOTSTRAP_SERVERS", "name=CHUNKLINE_BOOTSTRAP_SERVERS"},
		{"CHUNKLINE_DEST", ""},
		{"CHUNKLINE_FILE_PATH", ""},
		{"CHUNKLINE_FILE_SIZE", ""},
		{"CHUNKLINE_EVENT_TYPE", ""},
		{"CHUNKLINE_PORT", ""},
		{"CHUNKLINE_COORDINATOR_SERVICE_HOST", ""},
		{"CHUNKLINE_PORT_7400_TCP_ADDR", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(c.name, "SECRET")
			status, _, stderr := invoke(t, "version")
			if status != exitDone || !strings.Contains(stderr, c.want) || c.want == "" && stderr != "" || strings.Contains(stderr, "SECRET") {
				t.Errorf("got %d, %q; want %d, %q", status, stderr, exitDone, c.want)
			}
		})
	}
}

func TestBrokersFromTheFileAreChecked(t *testing.T) {
	if root, err := parseWithConfig(t, "brokers: a:1/\n", "send", "x"); err != nil || !slices.Equal(root.Send.Brokers, config.List{"a:1"}) {
		t.Errorf("got %q, %v", root.Send.Brokers, err)
	}
	for file, want := range map[string]string{
		"brokers: kafka-1;kafka-2:9092\n": "kafka-1:9092,kafka-2:9092",
		"brokers: '\"kafka-1:9092\"'\r\n": "is not HOST:PORT",
	} {
		if _, err := parseWithConfig(t, file, "send", "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}
