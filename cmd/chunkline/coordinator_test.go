package main

import (
	"log/slog"
	"testing"

	"github.com/alecthomas/kong"

	"chunkline/coordinator"
)

// chunkline-dev takes its limits from the package, and chunkline from its flags.
func TestCoordinatorFlagsDefaultToThePackagesSettings(t *testing.T) {
	var root cli
	if _, err := kong.Must(&root).Parse([]string{"coordinator", "--id=a", "--data-dir", t.TempDir(), "--peers=a=127.0.0.1:7400"}); err != nil {
		t.Fatal(err)
	}
	config, err := root.Coordinator.config(slog.New(slog.DiscardHandler))
	if want := coordinator.DefaultSettings(); err != nil || config.Settings != want {
		t.Errorf("got %+v, want %+v (error: %v)", config.Settings, want, err)
	}
}
