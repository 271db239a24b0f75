package source_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source"
	"chunkline/source/event"
)

const datedPrefix = "cam/{yyyy}/{mm}-{dd}T{hh}"

// writeOn writes a file that was modified on a day of March 2024, at 23:30 in UTC.
func (r *rig) writeOn(day int, name string, size int) []byte {
	data := r.write(name, size)
	r.must(os.Chtimes(r.local(name), time.Time{}, time.Date(2024, 3, day+1, 1, 30, 0, 0, time.FixedZone("", 2*60*60))))
	return data
}

func TestSendKeepsAFilesFirstDate(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = datedPrefix
	first := r.writeOn(1, "a/log", 10)
	r.must(r.send(r.local("a")).wait())
	grown, other := r.writeOn(2, "a/log", 20), r.writeOn(3, "b/log", 5)
	r.must(r.send(r.local("a/log"), r.local("b")).wait())

	r.cfg.DryRun = true
	r.must(r.send(r.local("a")).wait())
	r.equal("dry run", []string{r.results[3].Path}, "cam/2024/03-01T23/log")

	r.cfg.DryRun = false
	r.must(os.Rename(r.local("a/log"), r.local("rotated")))
	successor := r.writeOn(4, "a/log", 1)
	r.must(r.send(r.local("a")).wait())
	received := r.received()
	r.expect(received["cam/2024/03-01T23/log"], first, grown)
	r.expect(received["cam/2024/03-03T23/log"], other)
	r.expect(received["cam/2024/03-04T23/log"], successor)
}

func TestWatchKeepsADateWhileTheFileExists(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Prefix = datedPrefix
	cfg := source.WatchConfig{After: source.Delete}
	first := r.writeOn(1, "log", 10)
	watcher := r.watchWith(cfg)
	r.sent(1)
	r.must(watcher.stop())

	grown := r.writeOn(2, "log", 20)
	r.watchWith(cfg)
	r.tell(0, event.TypePublished, "a", r.sent(2))
	r.awaitGone("log")
	successor := r.writeOn(3, "log.tmp", 5)
	r.must(os.Rename(r.local("log.tmp"), r.local("log")))
	r.sent(3)
	received := r.received()
	r.equal("paths", slices.Sorted(maps.Keys(received)), "cam/2024/03-01T23/log", "cam/2024/03-03T23/log")
	r.expect(received["cam/2024/03-01T23/log"], first, grown)
	r.expect(received["cam/2024/03-03T23/log"], successor)
}

func TestWatchResumesUnderTheSameDate(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "{yyyy}"
	data, first, release := r.stall("f", r.watchAll)
	r.must(first.stop())
	release()
	r.watch(time.Hour)
	r.awaitSent(1)
	info, err := os.Stat(r.local("f"))
	r.must(err)
	r.expect(r.received()[info.ModTime().UTC().Format("2006/f")], data)
}

func TestStreamIsDatedByItsStart(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = datedPrefix
	now := func() string { return time.Now().UTC().Format("cam/2006/01-02T15/s") }
	before := now()
	sent, err := source.SendStream(t.Context(), r.cfg, source.Stream{Name: "s", Body: strings.NewReader("x")})
	if r.must(err); sent.Path != before && sent.Path != now() {
		t.Errorf("sent as %s, want %s", sent.Path, before)
	}
}
