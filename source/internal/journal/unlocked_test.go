package journal

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"
)

// heldFile is a bbolt file that stays open for writing, and so locked.
type heldFile struct {
	*testing.T
	db   *bbolt.DB
	file *os.File
}

func holdFile(t *testing.T) heldFile {
	name := filepath.Join(t.TempDir(), "held.db")
	db, err := bbolt.Open(name, 0o600, &bbolt.Options{NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close(); file.Close() })
	return heldFile{t, db, file}
}

func heldKey(i int) []byte { return fmt.Appendf(nil, "key-%05d", i) }

// rewrite gives each key some copies of itself as its value. A few values take several pages.
func (h heldFile) rewrite(bucket string, random *rand.Rand, keys ...int) {
	if err := h.db.Update(func(tx *bbolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists([]byte(bucket))
		for _, i := range keys {
			copies := 1 + random.IntN(20)
			if i%100 == 99 {
				copies = 2000
			}
			err = errors.Join(err, b.Put(heldKey(i), bytes.Repeat(heldKey(i), copies)))
		}
		return err
	}); err != nil {
		h.Error(err)
	}
}

// expect reads a bucket, and calls between after each key.
func (h heldFile) expect(bucket string, count int, between func()) {
	seen := 0
	err := readUnlocked(h.Context(), h.file, []byte(bucket), func(key, value []byte) error {
		if !bytes.Equal(key, heldKey(seen)) || len(value) == 0 || len(bytes.ReplaceAll(value, key, nil)) > 0 {
			return fmt.Errorf("key %d is %q, with the value %.40q", seen, key, value)
		}
		seen++
		between()
		return nil
	})
	if err != nil || seen != count {
		h.Errorf("bucket %s: read %d of %d keys: %v", bucket, seen, count, err)
	}
}

func TestLockedFileIsReadWhileItsPagesAreReused(t *testing.T) {
	const keys = 3000
	h, random := holdFile(t), rand.New(rand.NewPCG(1, 1))
	h.rewrite("large", random, random.Perm(keys)...)
	h.rewrite("inline", random, 0, 1)
	h.expect("inline", 2, func() {})
	h.expect("absent", 0, func() {})

	// The second of two commits takes the pages that the first has freed, among them those that are read next.
	h.expect("large", keys, func() {
		if random.IntN(30) == 0 {
			h.rewrite("large", random, random.Perm(keys)[:100]...)
			h.rewrite("large", random, random.Perm(keys)[:100]...)
		}
	})

	written := make(chan struct{})
	go func() {
		defer close(written)
		for range 500 {
			h.rewrite("large", random, random.IntN(keys), random.IntN(keys))
		}
	}()
	for writing := true; writing; {
		select {
		case <-written:
			writing = false
		default:
		}
		h.expect("large", keys, func() {})
	}
}

func TestUnlockedReaderSurvivesAnyDamage(t *testing.T) {
	h, random := holdFile(t), rand.New(rand.NewPCG(2, 2))
	h.rewrite("large", random, random.Perm(200)...)
	sound, err := os.ReadFile(h.file.Name())
	if err != nil {
		t.Fatal(err)
	}
	h.db.Close()
	var outcomes []error
	for range 500 {
		offset := int64(random.IntN(len(sound)/os.Getpagesize())*os.Getpagesize() + random.IntN(64))
		_, writeErr := h.file.WriteAt([]byte{byte(random.IntN(256))}, offset)
		err := readUnlocked(t.Context(), h.file, []byte("large"), func(_, _ []byte) error { return nil })
		_, repairErr := h.file.WriteAt(sound[offset:offset+1], offset)
		if err != nil && !errors.Is(err, ErrDamaged) || writeErr != nil || repairErr != nil {
			t.Fatalf("with damage at byte %d: %v", offset, errors.Join(err, writeErr, repairErr))
		}
		outcomes = append(outcomes, err)
	}
	if !slices.ContainsFunc(outcomes, func(err error) bool { return err != nil }) {
		t.Error("no damage was noticed")
	}
}
