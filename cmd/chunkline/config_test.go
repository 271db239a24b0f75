package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
)

func parseWithConfig(t *testing.T, config string, args ...string) (*cli, error) {
	t.Chdir(t.TempDir())
	writeFile(t, "c.yaml", config)
	t.Setenv("CHUNKLINE_CONFIG", "c.yaml")
	root := new(cli)
	_, err := kong.Must(root, kong.PostBuild(acceptSpellings)).Parse(args)
	return root, err
}

func TestFlagBeatsEnvironmentBeatsFileBeatsDefault(t *testing.T) {
	t.Setenv("CHUNKLINE_TOPIC", "environment")
	t.Setenv("CHUNKLINE_SOURCE", "environment")
	t.Setenv("CHUNKLINE_PREFIX", "")
	root, err := parseWithConfig(t, "topic: file\nsource: file\nprefix: file\n", "send", "x", "--topic=flag")
	if err != nil {
		t.Fatal(err)
	}
	if c := root.Send; c.Topic != "flag" || c.Source != "environment" || c.Prefix != "file" || c.Memory != 64<<20 {
		t.Errorf("got %+v", c)
	}
}

func TestOneFileServesSeveralCommands(t *testing.T) {
	const config = "\ufeff# edge\r\nbrokers:\r\n  - a:1\r\n  - b:2, c:3\r\nmemory: 16 MiB\r\nmin_age: 1m\r\nsource: 010\r\nprefix:\r\n" +
		"log-format: json\r\nwatch:\r\n  memory: 8m\r\n"
	root, err := parseWithConfig(t, config, "send", "x")
	if err != nil {
		t.Fatal(err)
	}
	if c := root.Send; !slices.Equal(c.Brokers, list{"a:1", "b:2", "c:3"}) || c.Memory != 16<<20 || c.Source != "010" || root.LogFormat != "json" {
		t.Errorf("send got %+v", c)
	}
	if root, err = parseWithConfig(t, config, "watch", "x", "--brokers=d:4"); err != nil {
		t.Fatal(err)
	}
	if c := root.Watch; !slices.Equal(c.Brokers, list{"d:4"}) || c.Memory != 8<<20 || c.MinAge != time.Minute {
		t.Errorf("watch got %+v", c)
	}
}

func TestFileWithoutSettingsIsAccepted(t *testing.T) {
	for _, config := range []string{"", "# nothing\n", "---\n", "send:\n"} {
		if root, err := parseWithConfig(t, config, "send", "x"); err != nil || root.Send.Topic != "chunkline" {
			t.Errorf("%q: got topic %q, %v", config, root.Send.Topic, err)
		}
	}
}

func TestBadSettingIsRefusedWithItsPlace(t *testing.T) {
	for config, want := range map[string]string{
		"topic: a\nbrokrs: b\n":  `c.yaml:2: unknown key "brokrs"; the nearest is "brokers"`,
		"wacth:\n  topic: a\n":   `the nearest is "watch"`,
		"watch:\n  minage: 1s\n": `the nearest is "min-age"`,
		"send:\n  min-age: 1s\n": `unknown key "min-age"`,
		"topic: a\ntopic: b\n":   "already set at c.yaml:1",
		"topic: [a, b]\n":        "takes one value",
		"prefix: {host}\n":       "quotes",
		"\nmemory: 1,5GB\n":      "(from c.yaml:2)",
		"topic=a\n":              "name: value",
		"topic: 'a\n":            "c.yaml: yaml",
	} {
		if _, err := parseWithConfig(t, config, "send", "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", config, err, want)
		}
	}
	t.Setenv("CHUNKLINE_CHUNK_SIZE", "big")
	if _, err := parseWithConfig(t, "", "send", "x"); err == nil || !strings.Contains(err.Error(), "CHUNKLINE_CHUNK_SIZE") {
		t.Errorf("got %v, want the variable's name", err)
	}
}

func TestByteSizes(t *testing.T) {
	for text, want := range map[string]byteSize{
		"65536": 65536, "10 B": 10, "16MB": 16e6, "16 MiB": 16 << 20, "16m": 16 << 20, "16Mi": 16 << 20,
		" 1.5\u00a0gib ": 3 << 29, "2kb": 2000, "5T": 5 << 40,
	} {
		var got byteSize
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MB", "-1", "1,5MB", "1.024", "1 000", "16 megs", "99999999999T"} {
		var got byteSize
		if err := got.UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q: got %d, want an error", text, got)
		}
	}
}
