package scan

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"chunkline/source/internal/model"
)

// put replaces the file f in dir, and describes the new version.
func put(t *testing.T, dir, content string) model.File {
	t.Helper()
	f := Tree{Root: dir}.File("f")
	err := errors.Join(os.WriteFile(f.Local()+".tmp", []byte(content), 0o600), os.Rename(f.Local()+".tmp", f.Local()))
	if info, statErr := os.Lstat(f.Local()); statErr == nil {
		f.Version = versionAt(f.Local(), info)
	}
	if err != nil {
		t.Error(err)
	}
	return f
}

func holds(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, e.Name()))
		got = append(got, e.Name()+"="+string(content))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestDisposeSparesAFileThatComesAtAnyStep(t *testing.T) {
	dir := t.TempDir()
	changed := func(_ model.Version, err error) {
		t.Helper()
		if !errors.Is(err, model.ErrChanged) {
			t.Errorf("got %v, want model.ErrChanged", err)
		}
	}
	hold := func(f model.File) {
		if err := os.Rename(f.Local(), asideName(f, "ID")); err != nil {
			t.Fatal(err)
		}
	}
	old := put(t, dir, "old")
	put(t, dir, "before the stat")
	changed(Dispose(old, "ID", Delete))
	holds(t, dir, "f=before the stat")

	hold(put(t, dir, "before the rename"))
	changed(FinishDispose(old, "ID", Delete))
	holds(t, dir, "f=before the rename")

	_, err := Dispose(put(t, dir, "old"), "ID", func(f model.File, held string) error {
		put(t, dir, "before the removal")
		return Delete(f, held)
	})
	if holds(t, dir, "f=before the removal"); err != nil {
		t.Error(err)
	}

	hold(old)
	put(t, dir, "and another")
	changed(FinishDispose(old, "ID", Delete))
	holds(t, dir, "f=and another", alternative("f", old.Version.ModTime(), 1)+"=before the removal")
}

func TestDisposeRacesAWriter(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the writer's rename fails there while its target is being examined")
	}
	dir := t.TempDir()
	for range 500 {
		old := put(t, dir, "old")
		var writer sync.WaitGroup
		writer.Go(func() { put(t, dir, "newer") })
		_, _ = Dispose(old, "ID", Delete) // either may win
		writer.Wait()
		holds(t, dir, "f=newer")
	}
}

func TestFileThatCannotBeMovedIsPutBack(t *testing.T) {
	dir, blocked, done := t.TempDir(), put(t, t.TempDir(), "no directory"), t.TempDir()
	f := put(t, dir, "content")
	var err error
	if f.Version, err = Dispose(f, "ID", MoveTo(blocked.Local())); err == nil {
		t.Error("moved into a file")
	}
	holds(t, dir, "f=content")
	if _, err := Dispose(f, "ID", MoveTo(done)); err != nil {
		t.Errorf("with the version that it was put back with: %v", err)
	}
	holds(t, dir)
	holds(t, done, "f=content")
}
