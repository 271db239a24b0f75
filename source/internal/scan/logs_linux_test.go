package scan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

func TestSearchFindsNoFileThatFollowsTheNext(t *testing.T) {
	d := &Directory{Tree: Tree{Root: t.TempDir()}, Notifier: &Notifier{}}
	write := func(name string, second int64) {
		local := d.File(name).Local()
		if err := errors.Join(os.WriteFile(local, []byte(name), 0o600), os.Chtimes(local, time.Time{}, time.Unix(second, 0))); err != nil {
			t.Fatal(err)
		}
	}
	d.Logs.Follow()
	defer d.Logs.Close()
	write("log", 2)
	search := d.NewSearch(d.Inspect(d.File("log"), true, false).File, model.Entry{Descent: model.Descent{Log: true}})
	// The log is rotated twice before the search begins.
	if err := os.Rename(d.File("log").Local(), d.File("log.2").Local()); err != nil {
		t.Fatal(err)
	}
	write("log.1", 3)
	write("log", 4)
	if err := search.Run(t.Context(), Listings{}, t.TempDir()); err != nil || d.Logs.Adopt(search) {
		t.Errorf("a later file would be sent first (error: %v)", err)
	}
}
