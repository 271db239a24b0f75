package source_test

import (
	"os"
	"testing"
	"time"

	"chunkline/source"
	"chunkline/source/event"
)

// upload writes the first half of a file and keeps it open. finish writes the rest and closes it.
func (r *rig) upload(name string) (finish func()) {
	file, err := os.Create(r.local(name))
	r.must(err)
	r.Cleanup(func() { file.Close() })
	_, err = file.WriteString("half")
	r.must(err)
	return func() {
		_, err := file.WriteString(" and the rest")
		r.must(err)
		r.must(file.Close())
	}
}

var half, whole = []byte("half"), []byte("half and the rest")

func (r *rig) awaitWordOfWriter(name string) {
	r.Helper()
	r.await("word that "+name+" waits", func() bool {
		return r.logged("open for writing, and waits until it is closed") && r.logged("file="+r.local(name))
	})
}

func TestOpenFileGoesOnceItIsClosed(t *testing.T) {
	for name, start := range map[string]func(*rig) job{
		"send":  func(r *rig) job { r.cfg.MaxWait = time.Hour; return r.sendAll() },
		"watch": (*rig).watchAll,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			finish := r.upload("a-stalled")
			other := r.write("b-other", 10)
			sender := start(r)
			r.awaitWordOfWriter("a-stalled")
			r.awaitSent(1)
			finish()
			if r.awaitSent(2); name == "send" {
				r.must(sender.wait())
			}
			received := r.received()
			r.expect(received["a-stalled"], whole)
			r.expect(received["b-other"], other)
		})
	}
}

func TestWatchSendsAFileThatIsClosedWithoutAnotherWrite(t *testing.T) {
	r := newRig(t)
	data := r.write("f", 10)
	file, err := os.OpenFile(r.local("f"), os.O_WRONLY, 0)
	r.must(err)
	r.watchAll()
	r.awaitWordOfWriter("f")
	r.must(file.Close())
	r.awaitSent(1)
	r.expect(r.received()["f"], data)
}

func TestMaxWaitReleasesAnOpenFile(t *testing.T) {
	for name, start := range map[string]func(*rig) job{"send": (*rig).sendAll, "watch": (*rig).watchAll} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.MaxWait = 2 * quiet
			r.upload("log")
			start(r)
			r.awaitSent(1)
			r.expect(r.received()["log"], half)
		})
	}
}

func TestInterruptedSendNamesTheFileThatWasOpen(t *testing.T) {
	r := newRig(t)
	r.cfg.MaxWait = time.Hour
	r.upload("f")
	sender := r.sendAll()
	r.awaitWordOfWriter("f")
	r.mentions(sender.stop(), "1 of 1 files not sent")
	r.mentions(r.results[0].Err, "still open for writing")
}

func TestMarkerFollowsAFileThatWasOpen(t *testing.T) {
	for name, start := range map[string]func(*answering) job{
		"send":  func(r *answering) job { r.cfg.MaxWait = time.Hour; return r.sendAll() },
		"watch": func(r *answering) job { return r.watchWith(source.WatchConfig{}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newMarking(t, "_SUCCESS")
			finish := r.upload("f")
			start(r)
			r.awaitWordOfWriter("f")
			finish()
			r.answer(event.TypePublished, 0, "f")
			r.answer(event.TypePublished, 1, "_SUCCESS")
			r.expect(r.received()["f"], whole)
		})
	}
}
