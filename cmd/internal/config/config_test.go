package config

import (
	"encoding/binary"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/alecthomas/kong"
)

// cli is a small command line with a flag of every kind.
type cli struct {
	Send  sendCmd `cmd:""`
	Watch struct {
		sendCmd
		MinAge  time.Duration `default:"5s"`
		Resends int
	} `cmd:""`
	Worker struct {
		Dest                string
		Memory              ByteSize
		Linger              time.Duration
		ExecutorConcurrency int
		Guarantee           string `default:"exactly-once" enum:"exactly-once,at-least-once,at-most-once"`
	} `cmd:""`
	Coordinator struct {
		ID, DataDir string
		Peers       List `placeholder:"ID=HOST:PORT,..."`
	} `cmd:""`
	Version struct{} `cmd:""`

	LogLevel  slog.Level
	LogFormat string `default:"text" enum:"text,json"`
	FileFlag
}

type sendCmd struct {
	Path             string `arg:""`
	Brokers          List
	Topic            string `default:"chunkline"`
	Source, Prefix   string
	Memory           ByteSize `default:"64MiB"`
	ChunkSize        ByteSize
	RateLimit        ByteRate
	Include, Exclude Globs
	Meta             Pairs  `placeholder:"KEY=VALUE"`
	Compression      string `default:"auto" enum:"auto,zstd"`
	DryRun           bool
}

func parseWithConfig(t *testing.T, config string, args ...string) (*cli, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.yaml", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CHUNKLINE_CONFIG", "c.yaml")
	root := new(cli)
	_, err := kong.Must(root, kong.PostBuild(NormalizeValues)).Parse(args)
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
	if c := root.Send; !slices.Equal(c.Brokers, List{"a:1", "b:2", "c:3"}) || c.Memory != 16<<20 || c.Source != "010" || root.LogFormat != "json" {
		t.Errorf("send got %+v", c)
	}
	if root, err = parseWithConfig(t, config, "watch", "x", "--brokers=d:4"); err != nil {
		t.Fatal(err)
	}
	if c := root.Watch; !slices.Equal(c.Brokers, List{"d:4"}) || c.Memory != 8<<20 || c.MinAge != time.Minute {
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

func TestBadSettingIsRefusedWithItsOrigin(t *testing.T) {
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

func TestFileAsWindowsSavesIt(t *testing.T) {
	const config = "\ufeffmin-age: 7s \r\nsource: 'é\\b'\r\ntopic: a\u00a0\r\n"
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(config)))
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{config, string(wide)} {
		root, err := parseWithConfig(t, text, "watch", "x")
		if c := root.Watch; err != nil || c.MinAge != 7*time.Second || c.Source != `é\b` || c.Topic != "a" {
			t.Errorf("%q: got %+v, %v", text, c, err)
		}
	}
}

func TestPairsMayBeAMapping(t *testing.T) {
	for _, peers := range []string{"a=x:1, b=y:2", "[a=x:1, b=y:2]", "\n  a: x:1\n  b: y:2", "\n  - a: x:1\n  - b=y:2"} {
		root, err := parseWithConfig(t, "peers: "+peers, "coordinator", "--id=a", "--data-dir=d")
		if got := root.Coordinator.Peers; err != nil || !slices.Equal(got, List{"a=x:1", "b=y:2"}) {
			t.Errorf("%q: got %q, %v", peers, got, err)
		}
	}
}

func TestItemsOfAListStayApart(t *testing.T) {
	const config = "include:\r\n  - '*.{jpg,png}'\r\n  - my file.txt\r\nexclude: [old]\r\ndry-run: Yes\r\n" +
		"meta:\r\n  site: Paris, France\r\n  version: 1.10\r\n  empty:\r\n"
	root, err := parseWithConfig(t, config, "watch", "x", "--exclude=new")
	if c := root.Watch; err != nil || !slices.Equal(c.Include, Globs{"*.{jpg,png}", "my file.txt"}) || !slices.Equal(c.Exclude, Globs{"new"}) ||
		!slices.Equal(c.Meta, Pairs{"site=Paris, France", "version=1.10", "empty="}) || !c.DryRun {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestUnknownNameIsRefusedWithTheNearest(t *testing.T) {
	for config, want := range map[string]string{
		"min.age: 1s\n":             `"min.age"; the nearest is "min-age"`,
		"kafka.brokers.list: a:1\n": `"kafka.brokers.list"; the nearest is`,
	} {
		if _, err := parseWithConfig(t, config, "version"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", config, err, want)
		}
	}
}

func TestSyntaxErrorGivesTheLineAndNoValue(t *testing.T) {
	for setting, want := range map[string]string{
		"source: 'hunter2":      "c.yaml: yaml: line 3: ",
		`source: "\qhunter2"`:   "c.yaml: yaml: line 3: ",
		"source: @hunter2":      "c.yaml: yaml: line 3: ",
		"source: a: hunter2":    "c.yaml: yaml: line 3: ",
		"source: *.hunter2":     "c.yaml: yaml: line 3: ",
		"source: *hunter2":      "c.yaml: yaml: unknown anchor referenced",
		"source: hunter2\xe9\n": "UTF-8",
		"source: “hunter2”":     `c.yaml:3: "source" has typographic quotes`,
	} {
		_, err := parseWithConfig(t, "topic: a\nprefix: b\n"+setting, "send", "x")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no value", setting, err, want)
		}
	}
}
