package storage_test

import (
	"path"
	"strings"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

var sent = &storage.Object{Generation: &chunk.Generation{Created: time.Date(2026, 1, 2, 4, 4, 5, 60, time.FixedZone("", 3600)), ID: "id"}}

// Kept files outlive releases, so their names are a stored format.
func TestKeptNames(t *testing.T) {
	const folder = ".chunkline/versions/db%2Fdump.sql~49c8324de464ae9c/"
	written := time.Date(2026, 2, 3, 0, 0, 0, 0, time.UTC)
	edited, foreign := &storage.Object{Generation: sent.Generation, Altered: true, Modified: written}, &storage.Object{Modified: written}
	for _, c := range []struct {
		object *storage.Object
		place  storage.Place
		want   string
	}{
		{sent, storage.Beside, "db/dump~20260102T030405.000000060Z-38ef77a3.sql"},
		{sent, storage.AsVersion, folder + "20260102T030405.000000060Z-38ef77a3.version/dump.sql"},
		{edited, storage.ForAWhile, folder + "20260203T000000.000000000Z-38ef77a3-edited-451b8312.replaced/dump.sql"},
		{foreign, storage.ForAWhile, folder + "20260203T000000.000000000Z-451b8312-foreign.replaced/dump.sql"},
	} {
		if got := storage.KeptName("db/dump.sql", c.object, c.place); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
		v, ok := storage.ParseVersion(c.want)
		if c.place == storage.Beside {
			v, ok = storage.ParseBeside("db/dump.sql", c.want)
		}
		if want := storage.VersionOf(c.want, c.object); !ok || v.Place != c.place || !v.Created.Equal(want.Created) || v.Altered != want.Altered || v.Foreign != want.Foreign {
			t.Errorf("%q is read as %+v", c.want, v)
		}
	}
}

func TestKeptNameKeepsTheExtension(t *testing.T) {
	for name, want := range map[string]string{
		"a.tar.gz": "a~.tar.gz", "a.gz": "a~.gz", ".env": ".env~", ".config.json": ".config~.json", "README": "README~", "v1.2.gz": "v1.2~.gz",
		"report.2026.csv": "report.2026~.csv", "a.": "a.~", ".gz": ".gz~", "x.y/a": "x.y/a~", "Mr. Smith": "Mr. Smith~",
	} {
		before, after, _ := strings.Cut(storage.KeptName(name, sent, storage.Beside), "20260102T030405.000000060Z-")
		if got := before + after[8:]; got != want {
			t.Errorf("%q is kept as %q with a label, want %q", name, got, want)
		}
	}
}

func FuzzKeptName(f *testing.F) {
	long := strings.Repeat("é", 127)
	for _, name := range []string{"a", "a:b", `a\b`, long, long + ".", strings.Repeat(":", 255), strings.Repeat(long+"/", 4) + "a", strings.Repeat("a/", 345) + long} {
		f.Add(name, int64(0))
		f.Add(name, int64(1)<<50)
	}
	f.Fuzz(func(t *testing.T, name string, seconds int64) {
		if chunk.CheckRecordPath(name) != nil {
			return
		}
		object := &storage.Object{Generation: sent.Generation, Altered: true, Modified: time.Unix(seconds, 0)}
		for _, place := range []storage.Place{storage.Beside, storage.ForAWhile, storage.AsVersion} {
			for kept := range storage.KeptNames(name, object, place) {
				v, ok := storage.ParseVersion(kept)
				if !ok {
					v, ok = storage.ParseBeside(name, kept)
				}
				own := strings.TrimPrefix(kept, path.Dir(name)+"/")
				if err := chunk.CheckPath(strings.Repeat("p", 255) + "/" + kept); err != nil || !ok || v.Place != place || strings.ContainsAny(own, `:\`) {
					t.Fatalf("%q is kept as %q, which is read as %+v (error: %v)", name, kept, v, err)
				}
			}
		}
	})
}
