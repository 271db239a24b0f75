//go:build upgrade

package upgrade

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// releasedPackages are those that the manual promises to keep compatible.
var releasedPackages = []string{"source", "source/chunk", "source/envelope", "source/event"}

func TestExportedAPIIsCompatible(t *testing.T) {
	t.Parallel()
	tree := filepath.Join(t.TempDir(), "tree")
	must(t, extractRelease(t.Context(), tree))
	for _, name := range releasedPackages {
		exported := filepath.Join(t.TempDir(), "released.api")
		must(t, execute(t.Context(), tree, "apidiff", "-w", exported, "chunkline/"+name))

		var log strings.Builder
		compare := exec.CommandContext(t.Context(), "apidiff", "-incompatible", exported, "chunkline/"+name)
		compare.Dir, compare.Stderr = repository, &log
		changes, err := compare.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", compare, err, &log)
		}
		if len(changes) > 0 {
			t.Errorf("a program written for the release's package %s may no longer compile:\n%s", name, changes)
		}
	}
}
