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
