package storagetest

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"chunkline/storage"
)

type stagingFixture struct {
	*testing.T
	staging storage.Staging
}

// RunStaging holds a Staging to its contract. newStaging returns an empty one for each case.
func RunStaging(t *testing.T, newStaging func(*testing.T) storage.Staging) {
	for name, run := range map[string]func(stagingFixture){
		"Ranges": segmentRanges, "ListedAndRemoved": segmentsListedAndRemoved, "EndsEarly": segmentThatEndsEarly, "WrongChecksum": segmentWithAWrongChecksum,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(stagingFixture{t, newStaging(t)})
		})
	}
}

func (f stagingFixture) read(name string, offset, size int64) ([]byte, error) {
	body, err := f.staging.Read(f.Context(), name, offset, size)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (f stagingFixture) wantSegments(after string, limit int, want ...string) {
	f.Helper()
	if got := Must(f.staging.List(f.Context(), after, limit))(f.T); !slices.Equal(got, want) {
		f.Fatalf("%d segments after %q are %q, want %q", limit, after, got, want)
	}
}

func segmentRanges(f stagingFixture) {
	data := NewVersion("", 1, 1000).Data
	Check(f.T, f.staging.Put(f.Context(), "s", Content(data)))
	for _, r := range []struct{ offset, size int64 }{{0, 1000}, {0, 1}, {999, 1}, {100, 200}, {900, 500}} {
		want := data[r.offset:min(r.offset+r.size, 1000)]
		if got := Must(f.read("s", r.offset, r.size))(f.T); !bytes.Equal(got, want) {
			f.Errorf("%+v yields %d bytes that are not the %d written there", r, len(got), len(want))
		}
	}
	Check(f.T, f.staging.Put(f.Context(), "empty", Content(nil)))
	for _, r := range []struct {
		name   string
		offset int64
	}{{"s", 1000}, {"s", 5000}, {"empty", 0}, {"absent", 0}} {
		if _, err := f.read(r.name, r.offset, 10); storage.KindOf(err) != storage.Missing {
			f.Errorf("%+v gives %v, want Missing", r, err)
		}
	}
}

func segmentsListedAndRemoved(f stagingFixture) {
	f.wantSegments("", 10)
	for _, name := range []string{"s1.c", "s1.a", "s1.d", "s1.b"} {
		Check(f.T, f.staging.Put(f.Context(), name, Content([]byte(name))))
	}
	f.wantSegments("", 3, "s1.a", "s1.b", "s1.c")
	f.wantSegments("s1.c", 3, "s1.d")
	f.wantSegments("s1.d", 3)

	Check(f.T, f.staging.Remove(f.Context(), []string{"s1.b", "absent", "s1.c"}))
	f.wantSegments("", 10, "s1.a", "s1.d")
	f.wantSegments("s1.b", 10, "s1.d")
}

func segmentWithAWrongChecksum(f stagingFixture) {
	wrong := Content(NewVersion("", 1, 300_000).Data)
	wrong.CRC++
	WantKind(f.T, f.staging.Put(f.Context(), "s", wrong), storage.Unavailable)
	f.wantSegments("", 10)
}

func segmentThatEndsEarly(f stagingFixture) {
	data := NewVersion("", 1, 300_000).Data
	for _, body := range EndingEarly(data) {
		short := Content(data)
		short.Reader = body
		WantKind(f.T, f.staging.Put(f.Context(), "s", short), storage.Unknown, storage.Unavailable)
	}
	f.wantSegments("", 10)
}
