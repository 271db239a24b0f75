package journal

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"chunkline/source/internal/model"
)

func countKeys(t *testing.T, j *Journal, bucket []byte) (n int) {
	must(t, j.transact(t.Context(), (*database).view, func(tx *bbolt.Tx) error {
		n = tx.Bucket(bucket).Stats().KeyN
		return nil
	}))
	return n
}

func signed(e model.Entry, created int64) model.Entry {
	outline := model.Outline{Created: time.Unix(created, 0), Likeness: model.Likeness{Sketch: []uint64{1, 2}, Pattern: 3}}
	e.Hashed, e.NewSignature = true, &model.Signature{Outline: outline, Sums: []byte(e.ID)}
	return e
}

func TestSignaturesLastAsLongAsTheyCanBeABase(t *testing.T) {
	j, err := OpenExclusive(t.Context(), filepath.Join(t.TempDir(), "journal.db"), "files")
	must(t, err)
	defer j.Close()
	store := func(e model.Entry) {
		e.Path = "f"
		must(t, j.Update(t.Context(), []string{"f"}, func(int, model.Entry) model.Entry { return signed(e, int64(e.ID[0])) }))
	}
	expect := func(when, want string) {
		t.Helper()
		var got string
		for _, id := range []string{"A", "B", "C", "D", "E"} {
			sig, err := j.Signature(t.Context(), "f", id)
			must(t, err)
			got += string(sig.Sums)
		}
		if features := countKeys(t, j, j.featuresBucket()); got != want || features != 3*len(want) {
			t.Errorf("%s: the journal has the signatures of %q and %d features, want those of %q", when, got, features, want)
		}
	}
	store(model.Entry{ID: "A", Published: []string{"a"}})
	store(model.Entry{ID: "B", Base: &model.Base{ID: "A"}})
	expect("during a delta", "AB")
	store(model.Entry{ID: "C", Base: &model.Base{ID: "A"}})
	expect("after it was replaced", "AC")
	store(model.Entry{ID: "C", Base: &model.Base{ID: "A"}, Published: []string{"a"}})
	expect("after the receipt", "C")
	store(model.Entry{ID: "D", Spared: &model.Base{ID: "C"}, Published: []string{"a"}})
	expect("after a rotation", "CD")
	store(model.Entry{ID: "E"})
	expect("after the next version", "E")
	for _, after := range []time.Duration{0, retention + time.Hour} {
		must(t, j.Prune(t.Context(), time.Now().Add(after), func(string) bool { return false }))
	}
	expect("after pruning", "")
}

func TestResemblingFindsTheNewestPaths(t *testing.T) {
	j, err := OpenExclusive(t.Context(), filepath.Join(t.TempDir(), "journal.db"), "files")
	must(t, err)
	defer j.Close()
	paths := []string{"a", "b", "c", "d", "e", "f"}
	must(t, j.Update(t.Context(), paths, func(i int, _ model.Entry) model.Entry { return signed(model.Entry{Path: paths[i], ID: "A"}, int64(i)) }))
	must(t, j.Begin(t.Context(), []string{"g"}, func(_ int, old model.Entry, bases Bases) model.Entry {
		if got, none := bases.Resembling([]uint64{2, 3}), bases.Resembling([]uint64{0, 4}); !slices.Equal(got, paths[2:]) || none != nil {
			t.Errorf("got %q, and for other features %q", got, none)
		}
		return old
	}))
}
