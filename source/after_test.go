package source_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/source"
	"chunkline/source/event"
)

func TestMoveKeepsWhatTheArchiveHas(t *testing.T) {
	r := newAnswering(t)
	long, done := strings.Repeat("x", 251)+".csv", t.TempDir()
	r.must(os.WriteFile(filepath.Join(done, long), []byte("earlier"), 0o600))
	r.must(os.Mkdir(filepath.Join(done, "taken"), 0o700))
	want := map[string][]byte{long: []byte("earlier")}
	r.watchWith(source.WatchConfig{After: source.Move, MoveTo: done})
	for i, c := range []struct{ name, archived string }{
		{"a/report.csv", "a/report.csv"},
		{"a/report.csv", "a/report~20240301T233000Z.csv"},
		{"a/report.csv", "a/report~20240301T233000Z-2.csv"},
		{"taken", "taken~20240301T233000Z"},
		{long, strings.Repeat("x", 234) + "~20240301T233000Z.csv"},
	} {
		r.must(os.MkdirAll(r.local("a"), 0o700))
		want[c.archived] = r.writeOn(1, "next.tmp", 10)
		r.must(os.Rename(r.local("next.tmp"), r.local(c.name)))
		r.tell(0, event.TypePublished, "a", r.sent(i+1))
		r.awaitListing()
	}
	for name, data := range want {
		r.await(name+" in the archive", func() bool {
			got, _ := os.ReadFile(filepath.Join(done, name))
			return bytes.Equal(got, data)
		})
	}
	private, err := os.Stat(r.local("a"))
	r.must(err)
	if archived, err := os.Stat(filepath.Join(done, "a")); err != nil || archived.Mode() != private.Mode() {
		t.Errorf("a directory of mode %s is archived as %+v (%v)", private.Mode(), archived, err)
	}
}
