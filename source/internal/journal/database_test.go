package journal

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"chunkline/source/internal/model"
)

const filledEntries = 50

// filled returns the bytes of a journal that has several pages of entries.
func filled(t *testing.T) []byte {
	file := filepath.Join(t.TempDir(), "journal.db")
	j, err := OpenExclusive(t.Context(), file, "files")
	must(t, err)
	paths := make([]string, filledEntries)
	for i := range paths {
		paths[i] = fmt.Sprint("f", i)
	}
	must(t, j.Update(t.Context(), paths, func(i int, _ model.Entry) model.Entry { return model.Entry{Path: paths[i], State: model.Sending} }))
	must(t, j.Close())
	data, err := os.ReadFile(file)
	must(t, err)
	return data
}

func expectDamage(t *testing.T, what, file string, err error) {
	t.Helper()
	if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), file) || !strings.Contains(err.Error(), "remove it") {
		t.Errorf("%s: got %v, want damage, with the file and the way out", what, err)
	}
}

// readOrRefuse opens a file in each way in turn, so a lock that one leaves behind fails the
// next. Each must find either all entries or damage. It returns how many found damage.
func readOrRefuse(t *testing.T, what string, data []byte) (refusals int) {
	file := filepath.Join(t.TempDir(), "journal.db")
	must(t, os.WriteFile(file, data, 0o600))
	for _, open := range []func() (*Journal, error){
		func() (*Journal, error) { return OpenReadOnly(t.Context(), file, "files") },
		func() (*Journal, error) { return OpenShared(t.Context(), file, "files", quiet) },
		func() (*Journal, error) { return OpenExclusive(t.Context(), file, "files") },
		func() (*Journal, error) { return OpenReadOnly(t.Context(), file, "files") },
	} {
		var entries []model.Entry
		j, err := open()
		if err == nil {
			entries, err = j.Unfinished(t.Context())
			must(t, j.Close())
		}
		if err != nil || len(entries) != filledEntries {
			expectDamage(t, what, file, err)
			refusals++
		}
	}
	return refusals
}

func TestJournalCutAnywhereIsReadWholeOrRefused(t *testing.T) {
	data, page := filled(t), os.Getpagesize()
	used := len(bytes.TrimRight(data, "\x00"))
	for length := 1; length < len(data); length = (length/(page/2) + 1) * (page / 2) {
		what := fmt.Sprintf("cut to %d of %d bytes", length, len(data))
		if refusals := readOrRefuse(t, what, data[:length]); refusals != 4 && length < used {
			t.Errorf("%s: only %d of 4 opens noticed", what, refusals)
		}
	}
}

// A crash can leave a file with its length but without its last blocks.
func TestJournalWithAZeroedTailIsReadWholeOrRefused(t *testing.T) {
	data, page, refusals := filled(t), os.Getpagesize(), 0
	for from := 0; from < len(data); from += page {
		zeroed := bytes.Clone(data)
		clear(zeroed[from:])
		refusals += readOrRefuse(t, fmt.Sprint("zeroed from byte ", from), zeroed)
	}
	if refusals == 0 {
		t.Error("no damage was found")
	}
}

func TestJournalCutWhileItIsHeldIsRefusedFromThenOn(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut")
	}
	file := filepath.Join(t.TempDir(), "journal.db")
	must(t, os.WriteFile(file, filled(t), 0o600))
	j, err := OpenExclusive(t.Context(), file, "files")
	must(t, err)
	must(t, os.Truncate(file, int64(2*os.Getpagesize())))
	expectDamage(t, "a write", file, j.Update(t.Context(), []string{"f1"}, func(_ int, e model.Entry) model.Entry { return e }))
	_, err = j.Get(t.Context(), "f1")
	expectDamage(t, "a read", file, err)
	must(t, j.Close())
}
