package main

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
)

func TestAVersionThatIsWrittenTwiceIsNoticed(t *testing.T) {
	var ids fileIdentities
	name := filepath.Join(t.TempDir(), "a")
	for i, step := range []struct {
		version uint64
		want    error
	}{{1, nil}, {2, nil}, {2, errWrittenTwice}} {
		if err := replaceFile(name, content("a", step.version, 100)); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if _, err := ids.read(name); !errors.Is(err, step.want) {
				t.Errorf("write %d: got %v, want %v", i, err, step.want)
			}
		}
	}
}

func TestLeftoversAreOnlyWhatWasOnItsWay(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", ".chunkline/lock", ".chunkline/uploads/b", ".chunkline/staging/c/d"} {
		if err := replaceFile(filepath.Join(dir, name), nil); err != nil {
			t.Fatal(err)
		}
	}
	if names, err := leftovers(dir); err != nil || !slices.Equal(names, []string{"uploads/b", "staging/c/d"}) {
		t.Errorf("got %q, %v", names, err)
	}
}
