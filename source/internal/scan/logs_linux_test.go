package scan

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/source/internal/model"
)

func TestDescriptorsOfLogsAreBounded(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	d := &Directory{Tree: Tree{Root: root}, Notifier: &Notifier{}}
	d.Logs.Follow()
	open := func() (count int) {
		descriptors, _ := filepath.Glob("/proc/self/fd/*")
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, root) {
				count++
			}
		}
		return count
	}
	// replace leaves the name's last file without a name.
	replace := func(name string) model.Observation {
		_ = os.Remove(filepath.Join(root, name))
		if err := os.WriteFile(filepath.Join(root, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		return d.Inspect(d.File(name), true, false)
	}
	for range 2 * maxDeparted {
		replace("log")
	}
	if got := open(); got != maxDeparted {
		t.Errorf("one name has %d descriptors, want %d", got, maxDeparted)
	}
	for i := range 2 * maxHeld {
		replace(fmt.Sprint(i))
	}
	if got := open(); got != maxHeld {
		t.Errorf("%d descriptors are open, want %d", got, maxHeld)
	}
	if o := replace("log"); o.Departure != (model.Departure{How: model.Unlinked, Queued: true}) {
		t.Errorf("a file that has yet to be sent has lost its descriptor: %+v", o)
	}
	if d.Logs.Close(); open() != 0 {
		t.Errorf("%d descriptors stay open", open())
	}
}
