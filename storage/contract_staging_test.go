package storage_test

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"chunkline/deploy/testing/faults"
	"chunkline/storage"
)

func (f *fixture) read(name string, offset, size int64) ([]byte, error) {
	body, err := f.staging.Read(f.Context(), name, offset, size)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (f *fixture) wantSegments(after string, limit int, want ...string) {
	f.Helper()
	if got := must(f.staging.List(f.Context(), after, limit))(f.T); !slices.Equal(got, want) {
		f.Fatalf("%d segments after %q are %q, want %q", limit, after, got, want)
	}
}

func segmentRanges(f *fixture) {
	data := newVersion("", 1, 1000).data
	check(f.T, f.staging.Put(f.Context(), "s", content(data)))
	for _, r := range []struct{ offset, size int64 }{{0, 1000}, {0, 1}, {999, 1}, {100, 200}, {900, 500}} {
		want := data[r.offset:min(r.offset+r.size, 1000)]
		if got := must(f.read("s", r.offset, r.size))(f.T); !bytes.Equal(got, want) {
			f.Errorf("%+v yields %d bytes that are not the %d written there", r, len(got), len(want))
		}
	}
	check(f.T, f.staging.Put(f.Context(), "empty", content(nil)))
	for _, r := range []struct {
		name   string
		offset int64
	}{{"s", 1000}, {"s", 5000}, {"empty", 0}, {"absent", 0}} {
		if _, err := f.read(r.name, r.offset, 10); storage.KindOf(err) != storage.Missing {
			f.Errorf("%+v gives %v, want Missing", r, err)
		}
	}
}

// A broken connection must not pass for a short segment.
func segmentCutInTransit(f *fixture) {
	check(f.T, f.staging.Put(f.Context(), "s", content(newVersion("", 1, 1000).data)))
	f.disturb(faults.OpGet, faults.TruncateResponse(500))
	_, err := f.read("s", 0, 1000)
	wantKind(f.T, err, storage.Unknown)
}

func segmentsListedAndRemoved(f *fixture) {
	f.wantSegments("", 10)
	for _, name := range []string{"s1.c", "s1.a", "s1.d", "s1.b"} {
		check(f.T, f.staging.Put(f.Context(), name, content([]byte(name))))
	}
	f.wantSegments("", 3, "s1.a", "s1.b", "s1.c")
	f.wantSegments("s1.c", 3, "s1.d")
	f.wantSegments("s1.d", 3)

	check(f.T, f.staging.Remove(f.Context(), []string{"s1.b", "absent", "s1.c"}))
	f.wantSegments("", 10, "s1.a", "s1.d")
	f.wantSegments("s1.b", 10, "s1.d")
}

func segmentRemovalThatFails(f *fixture) {
	check(f.T, f.staging.Put(f.Context(), "s", content([]byte("s"))))
	for _, action := range []faults.Action{faults.Refuse(503, "SlowDown"), faults.Cut(), faults.ErrorIn200("InternalError")} {
		f.disturb(faults.OpBulkDelete, action)
		wantKind(f.T, f.staging.Remove(f.Context(), []string{"s"}), storage.Unavailable, storage.Unknown)
	}
}

func segmentWithAWrongChecksum(f *fixture) {
	wrong := content(newVersion("", 1, 300_000).data)
	wrong.CRC++
	wantKind(f.T, f.staging.Put(f.Context(), "s", wrong), storage.Unavailable)
	f.wantSegments("", 10)
}

// TestDirectoryStagingContract runs the cases that need no network on a staging area in a directory.
func TestDirectoryStagingContract(t *testing.T) {
	for name, test := range map[string]func(*fixture){
		"Ranges": segmentRanges, "ListedAndRemoved": segmentsListedAndRemoved, "EndsEarly": segmentThatEndsEarly, "WrongChecksum": segmentWithAWrongChecksum,
	} {
		for place, staging := range map[string]*storage.Directory{"within the destination": nil, "apart": unmarked(t, t.TempDir())} {
			t.Run(name+"/"+place, func(t *testing.T) {
				stores := opened(t, storage.StoresConfig{Directory: unmarked(t, t.TempDir()), StagingDirectory: staging})
				test(&fixture{T: t, staging: stores.Staging("cluster")})
			})
		}
	}
}

func segmentDamagedInTransit(f *fixture) {
	f.disturb(faults.OpPut, faults.FlipRequest(500))
	wantKind(f.T, f.staging.Put(f.Context(), "s", content(newVersion("", 1, 300_000).data)), storage.Unavailable)
	f.wantSegments("", 10)
}

func segmentThatEndsEarly(f *fixture) {
	data := newVersion("", 1, 300_000).data
	for _, body := range endingEarly(data) {
		short := content(data)
		short.Reader = body
		wantKind(f.T, f.staging.Put(f.Context(), "s", short), storage.Unknown, storage.Unavailable)
	}
	f.wantSegments("", 10)
}
