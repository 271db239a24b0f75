package receiver

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStateOfVersion1(t *testing.T) {
	want := &state{Format: 1, Group: "chunkline-edge-1-qh3zk5xw", FirstOffsets: map[string]map[int32]int64{"files": {0: 12, 1: 0}}}
	if got, err := loadState("testdata/v1"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (error: %v), want %+v", got, err, want)
	}
	dir := t.TempDir()
	must(t, want.save(dir))
	sample, err := os.ReadFile(filepath.Join("testdata/v1", stateFile))
	must(t, err)
	if got, err := os.ReadFile(filepath.Join(dir, stateFile)); !bytes.Equal(got, sample) {
		t.Errorf("saved %s (error: %v), want %s", got, err, sample)
	}
}

func TestUnusableStateIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"chunkline":2,"group":"g"}`:       "upgrade chunkline",
		`{"group":["a","b"],"chunkline":2}`: "upgrade chunkline",
		`{"chunkline":1}`:                   "is damaged",
		`{"group":"g"}`:                     "is damaged",
		`{"chunkline":1,"gro`:               "is damaged",
		``:                                  "is damaged",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, stateFile), []byte(text), 0o600))
		if _, err := loadState(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestStateDirIsNotAmongTheDeliveredFiles(t *testing.T) {
	dest, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dest, link))
	for _, c := range []struct{ stateDir, dest string }{
		{dest, dest}, {dest + "/a/state", dest}, {dest + "/.chunkline", dest}, {link + "/state", dest}, {dest + "/state", link},
	} {
		if err := makeStateDir(c.stateDir, c.dest); err == nil || !strings.Contains(err.Error(), "among the delivered files") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestOnlyTheStateDirIsPrivate(t *testing.T) {
	dest, ordinary := filepath.Join(t.TempDir(), "incoming"), filepath.Join(t.TempDir(), "ordinary")
	stateDir := filepath.Join(dest, ".chunkline", "state")
	must(t, makeStateDir(stateDir, dest))
	must(t, os.Mkdir(ordinary, 0o777))
	mode := func(name string) os.FileMode {
		info, err := os.Stat(name)
		must(t, err)
		return info.Mode().Perm()
	}
	if mode(dest) != mode(ordinary) || mode(stateDir) != 0o700 {
		t.Errorf("the destination has %v, and the state directory %v", mode(dest), mode(stateDir))
	}
}
