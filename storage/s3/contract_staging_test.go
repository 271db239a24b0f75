package s3_test

import (
	"io"
	"slices"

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

// A broken connection must not pass for a short segment.
func segmentCutInTransit(f *fixture) {
	check(f.T, f.staging.Put(f.Context(), "s", content(newVersion("", 1, 1000).Data)))
	f.disturb(faults.OpGet, faults.TruncateResponse(500))
	_, err := f.read("s", 0, 1000)
	wantKind(f.T, err, storage.Unknown)
}

func segmentRemovalThatFails(f *fixture) {
	check(f.T, f.staging.Put(f.Context(), "s", content([]byte("s"))))
	for _, action := range []faults.Action{faults.Refuse(503, "SlowDown"), faults.Cut(), faults.ErrorIn200("InternalError")} {
		f.disturb(faults.OpBulkDelete, action)
		wantKind(f.T, f.staging.Remove(f.Context(), []string{"s"}), storage.Unavailable, storage.Unknown)
	}
}

func segmentDamagedInTransit(f *fixture) {
	f.disturb(faults.OpPut, faults.FlipRequest(500))
	wantKind(f.T, f.staging.Put(f.Context(), "s", content(newVersion("", 1, 300_000).Data)), storage.Unavailable)
	f.wantSegments("", 10)
}
