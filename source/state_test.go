package source_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chunkline/source"
	"chunkline/source/internal/journal"
)

func TestJournalCutShortIsNamedWithTheWayOut(t *testing.T) {
	r := newRig(t)
	r.write("f", 10)
	r.must(r.sendAll().wait())
	watcher := r.watchAll()
	r.awaitSent(2)
	r.must(watcher.stop())
	sendDB, watchDB := filepath.Join(r.cfg.StateDir, "send.db"), filepath.Join(r.cfg.StateDir, "watch.db")
	headers := int64(2 * os.Getpagesize())
	r.must(errors.Join(os.Truncate(sendDB, headers), os.Truncate(watchDB, headers)))

	const wayOut = "remove it and run the command again"
	r.mentions(r.sendAll().wait(), sendDB, "is damaged", wayOut)
	r.mentions(r.stream(source.Stream{Name: "s", Body: strings.NewReader("")}).wait(), sendDB, "is damaged", wayOut)
	r.mentions(r.watchAll().wait(), watchDB, "is damaged", wayOut)
	r.cfg.DryRun = true
	r.mentions(r.watchAll().wait(), watchDB, "is damaged", wayOut)

	r.cfg.DryRun = false
	r.must(errors.Join(os.Remove(sendDB), os.Remove(watchDB)))
	r.must(r.sendAll().wait())
	r.watchAll()
	r.awaitSent(4)
}

// holdSendJournal locks the journal as another run does in its turn.
func (r *rig) holdSendJournal() (held *journal.Journal) {
	r.await("the journal's lock", func() bool {
		var err error
		if held, err = journal.OpenExclusive(r.Context(), filepath.Join(r.cfg.StateDir, "send.db"), topic); !errors.Is(err, journal.ErrLocked) {
			r.must(err)
		}
		return held != nil
	})
	return held
}

func TestSendWaitsItsTurnAtTheJournalToRecordItsEnd(t *testing.T) {
	r := newRig(t)
	data, sender, release := r.stall("f", r.sendAll)
	other := r.holdSendJournal()
	release()
	r.await("Kafka to have the file", func() bool {
		g := r.received()["f"][0]
		return int64(len(g.records))*g.ChunkSize >= g.Size
	})
	// The other run's turn outlasts the two seconds that a sender waits once it is told to stop.
	time.AfterFunc(3*time.Second, func() { _ = other.Close() })
	r.must(sender.wait())
	r.expect(r.received()["f"], data)
}

func TestTimeoutCoversTheWaitForTheJournal(t *testing.T) {
	r := newRig(t)
	r.write("f", 10)
	defer r.holdSendJournal().Close()
	r.cfg.Timeout = 100 * time.Millisecond
	r.mentions(r.sendAll().wait(), "send.db", "in use by another process", "timed out after 100ms")
	r.mentions(r.stream(source.Stream{Name: "s", Body: strings.NewReader("")}).wait(), "send.db", "timed out after 100ms")
}
