package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"chunkline/coordinator/api"
)

// inEveryPlace gives a command one setting as a flag, as a variable and in the
// file. It tells check the origin that an error should name.
func inEveryPlace(t *testing.T, command, flag, value string, check func(t *testing.T, root *cli, err error, origin string)) {
	args := strings.Fields(command)
	t.Run(flag+"="+value, func(t *testing.T) {
		root, err := parseWithConfig(t, "", slices.Concat(args, []string{"--" + flag, value})...)
		check(t, root, err, "--"+flag)
		root, err = parseWithConfig(t, "\ufeff"+flag+": "+value+"\r\n", args...)
		check(t, root, err, "c.yaml:1")
		t.Setenv(variable(flag), value+"\r")
		root, err = parseWithConfig(t, "", args...)
		check(t, root, err, variable(flag))
	})
}

func TestValuesAsPeopleWriteThem(t *testing.T) {
	memory := func(c *cli) string { return fmt.Sprint(int64(c.Watch.Memory)) }
	brokers := func(c *cli) string { return strings.Join(c.Watch.Brokers, "|") }
	minAge := func(c *cli) string { return c.Watch.MinAge.String() }
	for _, c := range []struct {
		flag, value, want string
		get               func(*cli) string
	}{
		{"memory", "16MB", "16000000", memory},
		{"memory", "16 MiB", "16777216", memory},
		{"memory", "16m", "16777216", memory},
		{"brokers", "a:1, b:2 ,c:3,", "a:1|b:2|c:3", brokers},
		{"brokers", "a:1/", "a:1", brokers},
		{"min-age", "0", "0s", minAge},
		{"min-age", "30 s", "30s", minAge},
		{"min-age", "250ms", "250ms", minAge},
		{"min-age", "5 Minutes", "5m0s", minAge},
		{"min-age", "1h 30min", "1h30m0s", minAge},
		{"min-age", "1.5d", "36h0m0s", minAge},
		{"resends", "010", "10", func(c *cli) string { return fmt.Sprint(c.Watch.Resends) }},
		{"log-format", "JSON", "json", func(c *cli) string { return c.LogFormat }},
		{"log-level", "Debug", "DEBUG", func(c *cli) string { return c.LogLevel.String() }},
	} {
		inEveryPlace(t, "watch x", c.flag, c.value, func(t *testing.T, root *cli, err error, origin string) {
			if got := c.get(root); err != nil || got != c.want {
				t.Errorf("from %s: got %q, %v; want %q", origin, got, err, c.want)
			}
		})
	}
}

func TestAmbiguousValueIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ flag, value, want string }{
		{"memory", "1,5GB", "1.5 GiB"},
		{"memory", "1.024", "65536"},
		{"linger", "5000", "5000s for seconds or 5000ms"},
		{"linger", "1M", "5m"},
		{"linger", "1,5s", "30s"},
		{"executor-concurrency", "1,000", "plain digits"},
		{"guarantee", "at-least-one", `the nearest is "at-least-once"`},
	} {
		inEveryPlace(t, "worker --dest s3://bucket", c.flag, c.value, func(t *testing.T, _ *cli, err error, origin string) {
			for _, want := range []string{"--" + c.flag, origin, c.value, c.want} {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			}
		})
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
	if status, _, stderr := invoke(t, "watch", "x", "--minage=1s"); status != exitUsage || !strings.Contains(stderr, `"--min-age"`) {
		t.Errorf("got %d, %q", status, stderr)
	}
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

func TestReplayIgnoresASendersPrefix(t *testing.T) {
	requests := make(chan api.ReplayRequest, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request api.ReplayRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		requests <- request
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"paths": []}`)
	}))
	defer server.Close()
	t.Setenv("CHUNKLINE_PREFIX", "{host}/")
	for arg, want := range map[string]api.ReplayRequest{"a.bin": {Path: "a.bin"}, "--all": {}, "--prefix=b/": {Prefix: "b/"}} {
		if status, _, stderr := invoke(t, "replay", "--coordinators", server.URL, arg); status != exitDone {
			t.Fatalf("replay %s: %d, %s", arg, status, stderr)
		}
		if got := <-requests; got != want {
			t.Errorf("replay %s asked for %+v", arg, got)
		}
	}
	_, _, stderr := invoke(t, "replay", "--coordinators", server.URL, "--failed")
	if got := <-requests; got.Prefix != "{host}/" || !strings.Contains(stderr, "only paths with the prefix") {
		t.Errorf("replay --failed asked for %+v, and said %q", got, stderr)
	}
	invoke(t, "replay", "--coordinators", server.URL, "--failed", "--prefix", "")
	if got := <-requests; got != (api.ReplayRequest{Failed: true}) {
		t.Errorf("with an empty prefix it asked for %+v", got)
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

func TestSlipInTheFileIsExplained(t *testing.T) {
	for config, want := range map[string]string{
		"prefix: *.csv\n":                 "quotes around a value that starts with *",
		"send:\n\ttopic: a\n":             "spaces, not tabs",
		`state-dir: "C:\Users\a"`:         "single quotes",
		`state-dir: "C:\data"`:            "single quotes",
		"source: caf\xe9\ntopic: a\n":     "as UTF-8",
		"topic: a\nsource:\u00a0b\n":      "no-break spaces",
		"```yaml\ntopic: a\n```\n":        "remove the lines of ```",
		"topic: “a”\n":                    `c.yaml:1: "topic" has typographic quotes`,
		"brokers: kafka-1;kafka-2:9092\n": "kafka-1:9092,kafka-2:9092",
		"brokers: '\"kafka-1:9092\"'\r\n": "is not HOST:PORT",
	} {
		if _, err := parseWithConfig(t, config, "send", "x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", config, err, want)
		}
	}
}

func TestPairsMayBeAMapping(t *testing.T) {
	for _, peers := range []string{"a=x:1, b=y:2", "[a=x:1, b=y:2]", "\n  a: x:1\n  b: y:2", "\n  - a: x:1\n  - b=y:2"} {
		root, err := parseWithConfig(t, "peers: "+peers, "coordinator", "--id=a", "--data-dir=d")
		if got := root.Coordinator.Peers; err != nil || !slices.Equal(got, list{"a=x:1", "b=y:2"}) {
			t.Errorf("%q: got %q, %v", peers, got, err)
		}
	}
}

func TestSendersFlagsFromEveryPlace(t *testing.T) {
	for _, c := range []struct {
		flag, value, want string
		get               func(*sendCmd) string
	}{
		{"rate-limit", "2 MiB/s", "2097152", func(c *sendCmd) string { return fmt.Sprint(c.RateLimit) }},
		{"include", "a*.{jpg,png}, b/**", "a*.{jpg,png}|b/**", func(c *sendCmd) string { return strings.Join(c.Include, "|") }},
		{"meta", "note=a, b=c", "note=a, b=c", func(c *sendCmd) string { return strings.Join(c.Meta, "|") }},
		{"compression", "ZSTD", "zstd", func(c *sendCmd) string { return c.Compression }},
	} {
		inEveryPlace(t, "send x", c.flag, c.value, func(t *testing.T, root *cli, err error, origin string) {
			if got := c.get(&root.Send); err != nil || got != c.want {
				t.Errorf("from %s: got %q, %v; want %q", origin, got, err, c.want)
			}
		})
	}
}

func TestItemsOfAListStayApart(t *testing.T) {
	const config = "include:\r\n  - '*.{jpg,png}'\r\n  - my file.txt\r\nexclude: [old]\r\ndry-run: Yes\r\n" +
		"meta:\r\n  site: Paris, France\r\n  version: 1.10\r\n  empty:\r\n"
	root, err := parseWithConfig(t, config, "watch", "x", "--exclude=new")
	if c := root.Watch; err != nil || !slices.Equal(c.Include, globs{"*.{jpg,png}", "my file.txt"}) || !slices.Equal(c.Exclude, globs{"new"}) ||
		!slices.Equal(c.Meta, pairs{"site=Paris, France", "version=1.10", "empty="}) || !c.DryRun {
		t.Errorf("got %+v, %v", c, err)
	}
}
