//go:build upgrade

package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The libraries' exported names are released. The commands and deploy/ are not libraries, and apidiff skips internal packages.
func TestExportedAPIIsCompatible(t *testing.T) {
	t.Parallel()
	tree, exported := filepath.Join(t.TempDir(), "tree"), filepath.Join(t.TempDir(), "released.api")
	must(t, extractRelease(t.Context(), tree))
	must(t, os.RemoveAll(filepath.Join(tree, "cmd")))
	must(t, os.RemoveAll(filepath.Join(tree, "deploy")))
	must(t, execute(t.Context(), tree, "apidiff", "-m", "-w", exported, "chunkline"))

	var log strings.Builder
	compare := exec.CommandContext(t.Context(), "apidiff", "-m", "-incompatible", exported, "chunkline")
	compare.Dir, compare.Stderr = repository, &log
	changes, err := compare.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", compare, err, &log)
	}
	for change := range strings.Lines(string(changes)) {
		// This constant names the newest ledger format, so it is meant to rise.
		if !strings.Contains(change, "/wire.Version: value changed") {
			t.Errorf("a program written for the release may no longer compile: %s", change)
		}
	}
}
