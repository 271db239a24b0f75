package engine

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"chunkline/source/internal/mirror"
	"chunkline/source/internal/model"
	"chunkline/source/manifest"
)

// phantoms is a file system in which every file is as it was last seen.
type phantoms struct{ files }

func (phantoms) Inspect(f model.File, _, _ bool) model.Observation { return model.Observation{File: f} }

func TestAWatcherLooksAheadForAsLongAsItsPassIsPaused(t *testing.T) {
	withBench(t, func(b bench) {
		b.files = phantoms{}
		b.cfg.Entries = func(context.Context, []string) ([]model.Entry, error) { return noEntries[:], nil }
		b.cfg.Plan.Mirror = true
		b.cfg.Plan.First = func(f model.File) bool { return strings.HasPrefix(f.Name, "urgent") }
		b.startPlanner(b.cfg.Plan)
		file := func(kind string, i int) model.File {
			f := b.dir.File(fmt.Sprintf("%s%06d", kind, i))
			f.Version.Size = 1
			return f
		}
		waits := func(name string) bool { _, known := b.planner.Version(name); return known }
		settle := func() {
			for b.continuePass() {
			}
		}

		// The clock stands still, so every file waits for its minimum age.
		for i := 0; !b.planner.Crowded(); i++ {
			b.planner.Observe(time.Now(), model.Observation{File: file("bulk", i)})
			b.runActions()
		}
		const urgent = maxAhead + 10
		searched := 0
		b.pass = &passing{Pass: &mirror.Pass{Mirror: &mirror.Mirror{Tree: b.dir.Tree}}, reached: manifest.Root}
		b.pass.ahead = &ahead{found: map[string]bool{}, next: func() (model.File, error, bool) {
			searched++
			return file("urgent", searched), nil, searched <= urgent
		}}
		settle()
		if !waits(file("urgent", maxAhead).Name) || waits(file("urgent", maxAhead+1).Name) {
			b.Fatalf("the search did not pause after %d files", maxAhead)
		}

		// What is written meanwhile, and the rest of the search, follow once some of those files are out of the way.
		b.write("urgent-new")
		b.notifiedFirst["urgent-new"] = struct{}{}
		settle()
		for i := range 100 {
			b.planner.Observe(time.Now(), model.Observation{File: file("urgent", i+1), Absent: true})
		}
		settle()
		for _, name := range []string{"urgent-new", file("urgent", maxAhead+1).Name, file("urgent", urgent).Name} {
			if !waits(name) {
				b.Errorf("%s is left until the backlog has gone", name)
			}
		}
	})
}
