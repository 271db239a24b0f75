package scan

import (
	"errors"
	"os"
	"testing"
	"time"
)

func named(t *testing.T, name string) *Reader {
	t.Helper()
	err := os.WriteFile(name, []byte("first"), 0o666)
	info, statErr := os.Stat(name)
	if err := errors.Join(err, statErr); err != nil {
		t.Fatal(err)
	}
	f, err := Named(name, "", info)
	r, openErr := Open(f)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func TestRewriteThatKeepsSizeAndTimeIsSeen(t *testing.T) {
	r := named(t, t.TempDir()+`\a`)
	f := r.source
	if err := r.Fill(make([]byte, 5), 0); err != nil || r.CtimeChanged() {
		t.Fatalf("an untouched file reads as changed: %v", err)
	}
	// The clock by which files are stamped moves in ticks.
	for deadline := time.Now().Add(10 * time.Second); Latest(f).Version == f.Version; {
		if err := errors.Join(os.WriteFile(f.Name, []byte("other"), 0o666), os.Chtimes(f.Name, time.Time{}, f.Version.ModTime())); err != nil || time.Now().After(deadline) {
			t.Fatalf("the rewrite is not seen: %v", err)
		}
	}
	if got := Latest(f).Version; !got.EqualExceptCtime(f.Version) {
		t.Errorf("the version is %+v, and was %+v", got, f.Version)
	}
}

func TestFileThatIsBeingSentCanBeRenamed(t *testing.T) {
	name := named(t, t.TempDir()+`\a`).source.Name
	if err := os.Rename(name, name+".old"); err != nil {
		t.Error(err)
	}
}
