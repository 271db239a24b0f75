package journal

import (
	"bytes"
	"crypto/sha256"
	"path/filepath"
	"testing"
	"time"

	"chunkline/source/internal/model"
)

func TestHashesLastAsLongAsTheyCanBeABase(t *testing.T) {
	j, err := OpenExclusive(t.Context(), filepath.Join(t.TempDir(), "journal.db"), "files")
	must(t, err)
	defer j.Close()
	sums := bytes.Repeat([]byte{1}, (pageChunks+1)*sha256.Size)
	store := func(e model.Entry) {
		e.Path, e.Hashed = "f", true
		must(t, j.Update(t.Context(), []string{"f"}, func(int, model.Entry) model.Entry { return e }))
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
	store(model.Entry{ID: "A", Published: []string{"a"}, NewHashes: model.Hashes{Sums: sums}})
	store(model.Entry{ID: "B", Base: &model.Base{ID: "A"}, NewHashes: model.Hashes{Sums: sums}})
	expect("during a delta", "AB")
	store(model.Entry{ID: "C", Base: &model.Base{ID: "A"}, NewHashes: model.Hashes{Sums: sums}})
	expect("after it was replaced", "AC")
	store(model.Entry{ID: "C", Base: &model.Base{ID: "A"}, Published: []string{"a"}})
	expect("after the receipt", "C")
	for _, after := range []time.Duration{0, retention + time.Hour} {
		must(t, j.Prune(t.Context(), time.Now().Add(after), func(string) bool { return false }))
	}
	expect("after pruning", "")
}
