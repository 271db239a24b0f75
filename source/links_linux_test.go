package source_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"chunkline/source"
	"chunkline/source/event"
)

// snapshot links files into another directory, as cp -al does, and returns that
// directory's name relative to the rig's.
func (r *rig) snapshot(names ...string) string {
	dir := r.TempDir()
	for _, name := range names {
		r.must(os.Link(r.local(name), filepath.Join(dir, name)))
	}
	relative, err := filepath.Rel(r.dir, dir)
	r.must(err)
	return relative
}

func TestEachHardLinkIsSentOnce(t *testing.T) {
	r := newAnswering(t)
	const links = 8
	data := r.write("1", 10)
	for i := 2; i <= links; i++ {
		r.must(os.Link(r.local("1"), r.local(fmt.Sprint(i))))
	}
	r.watchWith(source.WatchConfig{After: source.Delete})
	// Each removal moves the change time of the links that are left.
	for i := 1; i <= links; i++ {
		r.tell(0, event.TypePublished, "a", r.sent(i))
		r.awaitGone(r.sent(i).Path)
		r.rescan()
	}
	r.awaitListing()
	received := r.received()
	for i := 1; i <= links; i++ {
		if g := r.expect(received[fmt.Sprint(i)], data); len(g.records) != 1 {
			t.Errorf("link %d was sent %d times", i, len(g.records))
		}
	}
}

func TestFileLinkedInTwiceIsSentAndTakenTwice(t *testing.T) {
	for _, after := range []source.After{source.Move, source.Delete} {
		t.Run(string(after), func(t *testing.T) {
			r := newAnswering(t)
			original, cfg := filepath.Join(t.TempDir(), "original"), source.WatchConfig{After: after}
			r.must(os.WriteFile(original, []byte("content"), 0o600))
			if after == source.Move {
				cfg.MoveTo = t.TempDir()
			}
			r.watchWith(cfg)
			for i := 1; i <= 2; i++ {
				r.must(os.Link(original, r.local("f")))
				r.tell(0, event.TypePublished, "a", r.sent(i))
				r.awaitListing()
			}
			r.expect(r.received()["f"], []byte("content"), []byte("content"))
		})
	}
}

func TestContentDecidesWhenOnlyTheChangeTimeDiffers(t *testing.T) {
	for name, stopped := range map[string]bool{"while watching": false, "while stopped": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			empty, linked, before := r.write("empty", 0), r.write("linked", 600<<10), r.write("rewritten", 10)
			watcher := r.watchAll()
			r.awaitSent(3)
			if stopped {
				r.must(watcher.stop())
			}
			// A write through the other link causes no notification, so the watcher sees only its end.
			after := r.rewrite(filepath.Join(r.snapshot("empty", "linked", "rewritten"), "rewritten"))
			if stopped {
				r.watchAll()
			}
			r.rescan()
			r.awaitSent(4)
			r.sendMarker()
			received := r.received()
			r.expect(received["empty"], empty)
			r.expect(received["linked"], linked)
			r.expect(received["rewritten"], before, after)
		})
	}
}

func TestDryRunLetsContentDecideToo(t *testing.T) {
	r := newRig(t)
	r.write("linked", 10)
	r.write("rewritten", 10)
	watcher := r.watchAll()
	r.awaitSent(2)
	r.must(watcher.stop())
	r.snapshot("linked")
	r.rewrite("rewritten")
	r.cfg.DryRun, r.results = true, nil
	r.must(r.watchAll().wait())
	listed, _ := r.reported()
	r.equal("listed", listed, "rewritten")
}

func TestLinkMadeWhileReadingDoesNotCancel(t *testing.T) {
	r := newRig(t)
	data, sender, release := r.stall("f", r.sendAll)
	r.snapshot("f")
	release()
	r.must(sender.wait())
	r.expect(r.received()["f"], data)
}
