package source_test

import (
	"fmt"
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
	r.modifiedOn(day, name)
	return data
}

func (r *rig) modifiedOn(day int, name string) {
	r.must(os.Chtimes(r.local(name), time.Time{}, time.Date(2024, 3, day+1, 1, 30, 0, 0, time.FixedZone("", 2*60*60))))
}

// overwriteOn gives a file new content in place, as the shell's > does, on a day of March 2024.
func (r *rig) overwriteOn(day int, name string, data []byte) []byte {
	r.must(os.WriteFile(r.local(name), data, 0o600))
	r.modifiedOn(day, name)
	return data
}

func TestFileKeepsItsDateOnlyWhileItGrows(t *testing.T) {
	nights := []struct {
		content string
		filedOn int
	}{
		{"dump 1", 1},
		{"dump 2", 2},
		{"dump 3, longer", 3},
		{"dump 3, longer", 4},
		{"dump 3, longer and appended to", 4},
		{"dump 3, longer and appended to twice", 4},
		{"dump 3", 7},
		{"", 8}, // as after logrotate's copytruncate
		{"log", 9},
	}
	for name, once := range map[string]func(r *answering, dry bool){
		"send": func(r *answering, _ bool) { r.must(r.send(r.dir).wait()) },
		"send changed": func(r *answering, dry bool) {
			r.cfg.Changed = true
			sender := r.send(r.dir)
			if !dry {
				r.tell(0, event.TypePublished, "a", r.sent(1))
			}
			r.must(sender.wait())
		},
		"watch": func(r *answering, _ bool) {
			watcher := r.watchAll()
			r.sent(1)
			r.must(watcher.stop())
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newAnswering(t)
			r.cfg.Prefix = "{dd}"
			want := map[string][][]byte{}
			for i, night := range nights {
				path := fmt.Sprintf("%02d/db.sql", night.filedOn)
				want[path] = append(want[path], r.overwriteOn(i+1, "db.sql", []byte(night.content)))
				for _, dry := range []bool{true, false} {
					r.results, r.cfg.DryRun = nil, dry
					once(r, dry)
					r.equal(fmt.Sprintf("night %d, dry run %t", i+1, dry), []string{r.sent(1).Path}, path)
				}
			}
			received := r.received()
			for path, contents := range want {
				r.expect(received[path], contents...)
			}
		})
	}
}

func TestRunningWatchGivesARewrittenFileANewDate(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "{yyyy}"
	old := r.writeOn(1, "log", 10)
	r.watchAll()
	r.awaitSent(1)
	r.writeAt("log", 0, []byte("a new and longer text"))
	r.awaitSent(2)
	info, err := os.Stat(r.local("log"))
	r.must(err)
	r.writeAt("log", int(info.Size()), []byte("!"))
	r.awaitSent(3)
	received := r.received()
	r.expect(received["2024/log"], old)
	r.expect(received[info.ModTime().UTC().Format("2006/log")], []byte("a new and longer text"), []byte("a new and longer text!"))
}

func TestFileKeepsItsDateThroughAnInterruptedSend(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "{yyyy}"
	first := r.writeOn(1, "f", 10)
	r.must(r.sendAll().wait())
	_, interrupted, release := r.stall("f", func() job {
		r.writeAt("f", 0, first)
		return r.sendAll()
	})
	r.mentions(interrupted.stop(), "canceled")
	release()
	r.writeAt("f", 4<<20, []byte("more"))
	r.must(r.sendAll().wait())
	r.equal("paths", slices.Collect(maps.Keys(r.received())), "2024/f")
}

func TestSendKeepsAFilesFirstDate(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = datedPrefix
	first := r.writeOn(1, "a/log", 10)
	r.must(r.send(r.local("a")).wait())
	grown, other := r.overwriteOn(2, "a/log", append(first, "more"...)), r.writeOn(3, "b/log", 5)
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

	grown := r.overwriteOn(2, "log", append(first, "more"...))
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
