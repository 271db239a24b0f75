package journal

import (
	"bytes"
	"crypto/sha256"
	"path/filepath"
	"testing"
	"time"
)

func TestHashesLastAsLongAsTheyCanBeABase(t *testing.T) {
	j, err := OpenExclusive(t.Context(), filepath.Join(t.TempDir(), "journal.db"), "files")
	must(t, err)
	defer j.Close()
	sums := bytes.Repeat([]byte{1}, (pageChunks+1)*sha256.Size)
	store := func(e Entry) {
		e.Path, e.Hashed = "f", true
		must(t, j.Update(t.Context(), []string{"f"}, func(int, Entry) Entry { return e }))
	}
	expect := func(when, want string) {
		t.Helper()
		var got string
		for _, id := range []string{"A", "B", "C"} {
			h, err := j.Hashes(t.Context(), "f", id, pageChunks)
			if must(t, err); bytes.HasPrefix(h.Sums, sums[:sha256.Size]) {
				got += id
			}
		}
		if got != want {
			t.Errorf("%s: the journal has the hashes of %q, want %q", when, got, want)
		}
	}
	store(Entry{ID: "A", Published: []string{"a"}, NewHashes: Hashes{Sums: sums}})
	store(Entry{ID: "B", Base: &Base{ID: "A"}, NewHashes: Hashes{Sums: sums}})
	expect("during a delta", "AB")
	store(Entry{ID: "C", Base: &Base{ID: "A"}, NewHashes: Hashes{Sums: sums}})
	expect("after it was replaced", "AC")
	store(Entry{ID: "C", Base: &Base{ID: "A"}, Published: []string{"a"}})
	expect("after the receipt", "C")
	for _, after := range []time.Duration{0, retention + time.Hour} {
		must(t, j.Prune(t.Context(), time.Now().Add(after), func(string) bool { return false }))
	}
	expect("after pruning", "")
}
