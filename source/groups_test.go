package source_test

import (
	"strings"
	"testing"

	"chunkline/source"
	"chunkline/source/event"
)

func (r *rig) loggedTimes(text string, want int) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Count(r.log.String(), text); got != want {
		r.Errorf("%q was logged %d times, want %d:\n%s", text, got, want, &r.log)
	}
}

func TestWaitForNeedsOneGroupToPublish(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait, r.cfg.WaitFor = true, []string{"a", "b"}
	r.write("1", 10)
	r.write("2", 10)
	sender := r.send(r.dir)
	r.tell(0, event.TypeSkipped, "a", r.sent(1))
	r.tell(0, event.TypePublished, "b", r.sent(1))
	r.must(r.receipt(1).Err)
	r.tell(0, event.TypeSkipped, "a", r.sent(2))
	r.tell(0, event.TypePublished, "c", r.sent(2))
	r.tell(0, event.TypeSkipped, "b", r.sent(2))
	r.mentions(sender.wait(), "1 of 2 files not published")
	r.mentions(r.receipt(2).Err, "left out by groups a, b", "excluded")
	r.loggedTimes("--wait-for", 0)
}

func TestSkippedIsNoAnswerWithoutWaitFor(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait = true
	r.write("1", 10)
	r.write("2", 10)
	sender := r.send(r.dir)
	r.tell(0, event.TypeSkipped, "a", r.sent(1))
	r.tell(0, event.TypeSkipped, "a", r.sent(2))
	r.tell(0, event.TypePublished, "b", r.sent(1))
	r.must(r.receipt(1).Err)
	r.mentions(sender.stop(), "1 of 2 files not published")
	r.mentions(r.receipt(2).Err, "left out by group a")
	r.loggedTimes("waits for another pipeline", 1)
	r.loggedTimes("groups=a,b", 1)
	r.loggedTimes("removes the file", 0)
}

func TestWatchKeepsWhatAllGroupsSkip(t *testing.T) {
	r := newAnswering(t)
	r.cfg.WaitFor = []string{"a", "b"}
	cfg := source.WatchConfig{After: source.Delete, Resends: 1}
	r.write("unwanted", 10)
	watcher := r.watchWith(cfg)
	for _, group := range []string{"a", "b", "b"} {
		r.tell(0, event.TypeSkipped, group, r.sent(1))
	}
	r.mentions(r.receipt(1).Err, "left out by groups a, b")
	r.must(watcher.stop())

	r.write("wanted", 10)
	r.watchWith(cfg)
	wanted := r.sent(2)
	r.tell(0, event.TypeSkipped, "a", r.sent(1))
	r.tell(0, event.TypePublished, "a", wanted)
	r.tell(0, event.TypeSkipped, "b", wanted)
	r.must(r.receipt(2).Err)
	r.awaitGone("wanted")
	sent, _ := r.reported()
	if r.equal("sent", sent, "unwanted", "wanted"); !r.exists("unwanted") {
		t.Error("a file that nobody has was deleted")
	}
}

func TestWatchWarnsThatTheFirstReceiptRemovesTheFile(t *testing.T) {
	r := newAnswering(t)
	r.write("f", 10)
	r.watchWith(source.WatchConfig{After: source.Delete})
	r.tell(0, event.TypeSkipped, "a", r.sent(1))
	r.await("word of the skip", func() bool { return r.logged("waits for another pipeline") })
	r.tell(0, event.TypeSkipped, "b", r.sent(1))
	r.tell(0, event.TypePublished, "c", r.sent(1))
	r.must(r.receipt(1).Err)
	r.awaitGone("f")
	r.loggedTimes("the first receipt removes the file", 1)
	r.loggedTimes("groups=a,b", 1)
}
