package source_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source"
	"chunkline/source/event"
	"chunkline/source/internal/journal"
)

// sendChanged runs Send on the directory, expects just these files to be sent, and has group "a" publish them.
func (r *answering) sendChanged(want ...string) {
	r.Helper()
	r.results, r.cfg.Changed = nil, true
	sender := r.send(r.dir)
	for i := range want {
		r.tell(0, event.TypePublished, "a", r.sent(i+1))
	}
	r.must(sender.wait())
	sent, _ := r.reported()
	r.equal("sent", sent, want...)
}

func (r *rig) sendJournal() *journal.Journal {
	j, err := journal.OpenShared(r.Context(), filepath.Join(r.cfg.StateDir, "send.db"), topic, slog.New(slog.DiscardHandler))
	r.must(err)
	return j
}

func TestChangedSkipsWhatIsPublishedAndTheSame(t *testing.T) {
	r := newAnswering(t)
	all := []string{"chmod", "grown", "replaced", "rewritten", "same", "touched"}
	for _, name := range all {
		r.drop(name, []byte("content"))
	}
	r.sendChanged(all...)

	r.must(os.Chmod(r.local("chmod"), 0o400))
	r.write("grown", 20)
	r.drop("replaced", []byte("content"))
	r.rewrite("rewritten")
	r.must(os.Chtimes(r.local("touched"), time.Time{}, time.Unix(1000, 0)))
	r.write("new", 1)
	r.results, r.cfg.DryRun = nil, true
	r.must(r.send(r.dir).wait())
	listed, _ := r.reported()
	r.equal("dry run", listed, "chmod", "grown", "new", "rewritten")
	r.cfg.DryRun = false
	r.sendChanged(listed...)
	r.loggedTimes("unchanged\" files=3", 2)
	if e, err := r.sendJournal().Get(t.Context(), "touched"); err != nil || e.FileVersion.Seconds != 1000 {
		t.Errorf("the next run would read the touched file again: %+v (%v)", e, err)
	}

	r.sendChanged()
}

func TestDryRunTakesOtherBrokersForAnotherCluster(t *testing.T) {
	r := newAnswering(t)
	r.write("f", 10)
	r.sendChanged("f")
	first := r.cfg.Kafka
	r.cfg.Kafka = append(slices.Clip(first), kgo.SeedBrokers("127.0.0.1:1"))
	r.results, r.cfg.DryRun = nil, true
	r.must(r.send(r.dir).wait())
	listed, _ := r.reported()
	r.equal("for other brokers", listed, "f")
	r.cfg.Kafka, r.cfg.DryRun = first, false
	r.sendChanged()
}

func TestChangedSkipsOnlyWhatHasItsReceipts(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Changed = true
	for _, name := range []string{"1", "2", "3"} {
		r.write(name, 10)
	}
	sender := r.send(r.dir)
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.tell(0, event.TypeFailed, "a", r.sent(2))
	r.sent(3)
	r.receipt(2)
	r.mentions(sender.stop(), "2 of 3 files not published")
	r.sendChanged(slices.DeleteFunc([]string{"1", "2", "3"}, func(name string) bool { return name == r.sent(1).Path })...)

	r.cfg.Meta = map[string]string{"k": "v"}
	r.sendChanged("1", "2", "3")

	r.results, r.cfg.WaitFor, r.cfg.DryRun = nil, []string{"a", "b"}, true
	r.must(r.send(r.dir).wait())
	listed, _ := r.reported()
	r.equal("for another group", listed, "1", "2", "3")
}

func TestChangedKeepsTheEntriesOfFilesThatItSees(t *testing.T) {
	r := newAnswering(t)
	r.write("here", 10)
	r.write("gone", 10)
	r.sendChanged("gone", "here")
	r.must(os.Remove(r.local("gone")))
	for _, days := range []int{2, 20} {
		r.must(r.sendJournal().Prune(t.Context(), time.Now().AddDate(0, 0, days), func(string) bool { return false }))
		entries, err := r.sendJournal().GetAll(t.Context(), []string{"here", "gone"})
		if r.must(err); entries[0].ID == "" || (entries[1].ID == "") != (days == 20) {
			t.Fatalf("after %d days the journal has %+v", days, entries)
		}
		r.sendChanged()
	}
}

func TestSkipLinksLeavesOutOnlyLinksInDirectories(t *testing.T) {
	r := newRig(t)
	r.write("d/f", 10)
	for _, name := range []string{"d/link", "named"} {
		if err := os.Symlink(r.local("d/f"), r.local(name)); err != nil {
			t.Skip("no symbolic links:", err)
		}
	}
	r.cfg.SkipLinks, r.cfg.OnError = true, source.Halt
	r.must(r.send(r.local("d"), r.local("named")).wait())
	sent, failed := r.reported()
	r.equal("sent", sent, "d/f", "named")
	r.equal("failed", failed)
	r.loggedTimes("skipped symbolic links\" links=1", 1)
}

func TestChangedIsRefusedForAStream(t *testing.T) {
	r := newRig(t)
	r.cfg.Changed = true
	_, err := source.SendStream(t.Context(), r.cfg, source.Stream{Name: "s", Body: strings.NewReader("x")})
	r.mentions(err, "changed: is not for a stream")
}
