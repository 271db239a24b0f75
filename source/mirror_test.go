package source

import (
	"strings"
	"testing"
)

func TestWhatAMirrorCannotBeCombinedWith(t *testing.T) {
	dir := t.TempDir()
	send := func(change func(*Config), names ...string) error {
		cfg := Config{StateDir: t.TempDir(), Mirror: true}
		change(&cfg)
		return Send(t.Context(), cfg, names...)
	}
	_, streamErr := SendStream(t.Context(), Config{Mirror: true}, Stream{Name: "a", Body: strings.NewReader("")})
	for reason, err := range map[string]error{
		"a date in the prefix":        send(func(c *Config) { c.Prefix = "{yyyy}" }, dir),
		"--last":                      send(func(c *Config) { c.Last = []string{"_DONE"} }, dir),
		"--skip-links":                send(func(c *Config) { c.SkipLinks = true }, dir),
		"neither a number":            send(func(c *Config) { c.MaxDelete = "half" }, dir),
		"is only for --mirror":        send(func(c *Config) { c.Mirror, c.MaxDelete = false, "1" }, dir),
		"keeps for itself":            send(func(c *Config) { c.Prefix = "a/.manifest" }, dir),
		"takes one directory":         send(func(*Config) {}, dir, dir),
		"mirror_test.go is none":      send(func(*Config) {}, "mirror_test.go"),
		"nothing was sent":            send(func(*Config) {}, dir+"/absent"),
		"mirrored directory":          send(func(c *Config) { c.StateDir = dir }, dir),
		"and not a stream":            streamErr,
		"cannot be used with --after": Watch(t.Context(), WatchConfig{Config: Config{StateDir: t.TempDir(), Mirror: true}, After: Delete}, dir),
	} {
		if err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}
