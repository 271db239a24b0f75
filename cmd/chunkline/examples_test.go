package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// The examples name files that only a real machine has, so this reads them with a command that opens none.
func TestThePackagesExamplesHaveOnlyKnownKeys(t *testing.T) {
	examples, err := filepath.Glob("../../deploy/systemd/*.yaml")
	if noError(t, err); len(examples) != 4 {
		t.Fatalf("found %q, want one for each unit", examples)
	}
	for _, example := range examples {
		text, err := os.ReadFile(example)
		noError(t, err)
		uncommented := filepath.Join(t.TempDir(), "example.yaml")
		writeFile(t, uncommented, commentedSetting.ReplaceAllString(string(text), "$1"))
		if status, _, stderr := invoke(t, "version", "--config", uncommented); status != exitDone {
			t.Errorf("%s: %s", example, stderr)
		}
	}
}

var commentedSetting = regexp.MustCompile(`(?m)^# ([a-z-]+: )`)
