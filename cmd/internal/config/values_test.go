package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// fromEverySource gives a command one setting as a flag, as a variable and in the
// file. It tells check the origin that an error should name.
func fromEverySource(t *testing.T, command, flag, value string, check func(t *testing.T, root *cli, err error, origin string)) {
	args := strings.Fields(command)
	t.Run(flag+"="+value, func(t *testing.T) {
		root, err := parseWithConfig(t, "", slices.Concat(args, []string{"--" + flag, value})...)
		check(t, root, err, "--"+flag)
		root, err = parseWithConfig(t, "\ufeff"+flag+": "+value+"\r\n", args...)
		check(t, root, err, "c.yaml:1")
		t.Setenv(envName(flag), value+"\r")
		root, err = parseWithConfig(t, "", args...)
		check(t, root, err, envName(flag))
	})
}

func TestValuesAreNormalized(t *testing.T) {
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
		fromEverySource(t, "watch x", c.flag, c.value, func(t *testing.T, root *cli, err error, origin string) {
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
		fromEverySource(t, "worker --dest s3://bucket", c.flag, c.value, func(t *testing.T, _ *cli, err error, origin string) {
			for _, want := range []string{"--" + c.flag, origin, c.value, c.want} {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			}
		})
	}
}

func TestSenderValuesFromEverySource(t *testing.T) {
	for _, c := range []struct {
		flag, value, want string
		get               func(*sendCmd) string
	}{
		{"rate-limit", "2 MiB/s", "2097152", func(c *sendCmd) string { return fmt.Sprint(c.RateLimit) }},
		{"include", "a*.{jpg,png}, b/**", "a*.{jpg,png}|b/**", func(c *sendCmd) string { return strings.Join(c.Include, "|") }},
		{"meta", "note=a, b=c", "note=a, b=c", func(c *sendCmd) string { return strings.Join(c.Meta, "|") }},
		{"compression", "ZSTD", "zstd", func(c *sendCmd) string { return c.Compression }},
	} {
		fromEverySource(t, "send x", c.flag, c.value, func(t *testing.T, root *cli, err error, origin string) {
			if got := c.get(&root.Send); err != nil || got != c.want {
				t.Errorf("from %s: got %q, %v; want %q", origin, got, err, c.want)
			}
		})
	}
}

func TestByteSizes(t *testing.T) {
	for text, want := range map[string]ByteSize{
		"65536": 65536, "10 B": 10, "16MB": 16e6, "16 MiB": 16 << 20, "16m": 16 << 20, "16Mi": 16 << 20,
		" 1.5\u00a0gib ": 3 << 29, "2kb": 2000, "5T": 5 << 40,
	} {
		var got ByteSize
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MB", "-1", "1,5MB", "1.024", "1 000", "16 megs", "99999999999T"} {
		var got ByteSize
		if err := got.UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q: got %d, want an error", text, got)
		}
	}
}

func TestRatesAndGlobs(t *testing.T) {
	for text, want := range map[string]ByteRate{"10MB/s": 10e6, "10 MiB/s": 10 << 20, "500k": 500 << 10, "2000": 2000} {
		var got ByteRate
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	var got Globs
	if err := got.UnmarshalText([]byte(`*.{a,b}, [,{]x,c\,d`)); err != nil || !slices.Equal(got, Globs{"*.{a,b}", "[,{]x", `c\,d`}) {
		t.Errorf("got %q, %v", got, err)
	}
}
