package system

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
	"chunkline/source/kafka"
)

// chunkCount is recordCount without the heartbeats.
func (p *pipeline) chunkCount() int {
	return len(slices.DeleteFunc(p.everything(p.Topic), func(r *kgo.Record) bool { return chunk.IsHeartbeat(kafka.HeadersOf(r)) }))
}

func TestSenderRepeatedWithChangedSendsOnlyWhatChanged(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, edited := t.TempDir(), random(1000)
	writeFile(t, dir, "touched", random(1000))
	writeFile(t, dir, "edited", random(1000))
	must(t, os.Symlink("touched", filepath.Join(dir, "link")))
	args := []string{"--changed", "--skip-links", "--state-dir", t.TempDir(), dir}
	first := p.run(0, "send", args...)
	mentions(t, first.Stdout, "published touched", "published edited")
	mentions(t, first.Stderr, "skipped symbolic links")

	before := p.chunkCount()
	must(t, os.Chtimes(filepath.Join(dir, "touched"), time.Time{}, time.Unix(1000, 0)))
	writeFile(t, dir, "edited", edited)
	second := p.run(0, "send", args...)
	mentions(t, second.Stderr, "published and unchanged")
	if added := p.chunkCount() - before; added != 1 || strings.Contains(second.Stdout, "touched") {
		t.Errorf("the second run added %d records and printed:\n%s", added, second.Stdout)
	}
	p.holds("edited", edited)
}
