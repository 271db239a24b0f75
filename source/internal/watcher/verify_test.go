package watcher

import (
	"crypto/sha256"
	"os"
	"testing"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/tree"
)

// published has the journal say that f was published with this SHA-256, and lets
// the watcher act on that.
func (b *bench) published(f tree.File, sum []byte) {
	b.cfg.Receipts = &Receipts{Dispose: tree.Delete}
	if err := b.cfg.Journal.Update(b.Context(), []string{f.Path}, func(int, journal.Entry) journal.Entry {
		return journal.Entry{Path: f.Path, ID: "ID", State: journal.Sent, FileVersion: f.Version, SHA256: sum, Published: []string{"group"}}
	}); err != nil {
		b.Fatal(err)
	}
	b.end(f, nil)
	b.recheckAll()
	b.awaitNone(2 * tick)
	if err := b.handleVerified(b.Context(), <-b.verified); err != nil {
		b.Fatal(err)
	}
}

// This is all the protection where writers cannot be detected.
func TestFileThatChangedWithTheSameMetadataIsSentAgainAndKept(t *testing.T) {
	withBench(t, func(b *bench) {
		b.grow(1)
		other := sha256.Sum256([]byte("x"))
		b.published(b.awaitOne(2*minAge, 1), other[:])
		b.awaitOne(2*minAge, 1)
	})
}

func TestFileThatWasSentWithoutARecordedChecksumIsDisposedOfByItsMetadata(t *testing.T) {
	withBench(t, func(b *bench) {
		b.grow(1)
		f := b.awaitOne(2*minAge, 1)
		b.published(f, nil)
		if _, err := os.Lstat(f.Local()); !tree.IsNotExist(err) {
			b.Errorf("the file is still there (error: %v)", err)
		}
	})
}
