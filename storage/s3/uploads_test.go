package s3_test

import (
	"slices"
	"testing"

	"chunkline/deploy/testing/faults"
	"chunkline/storage"
)

// The contract has Ceph itself only on request, so its ways are also imitated.
func TestUploadsOnAStoreThatAnswersAsCephDoes(t *testing.T) {
	server := startStore(t)
	quirks := faults.Quirks{SilentEncoding: true, NoKeyForNoUpload: true}
	t.Run("NothingAfterAbort", func(t *testing.T) { nothingAfterAbort(imitate(t, server, quirks)) })
	t.Run("Listing", func(t *testing.T) {
		f := imitate(t, server, quirks)
		open := []storage.Upload{f.create(newVersion("a b+100%", 1, 0))}
		if got := f.uploads(open[0].Path); !slices.Equal(got, open) {
			t.Errorf("before the trial the uploads are %v, want %v", got, open)
		}
		if p6 := f.try().P6; p6.Weaker {
			t.Error(p6)
		}
		// MinIO lists uploads only key by key.
		if got, all := f.uploads(open[0].Path), f.uploads(""); !slices.Equal(got, open) || len(all) > 0 && !slices.Equal(all, open) {
			t.Errorf("after the trial the uploads are %v, and on any path %v, want %v", got, all, open)
		}
	})
}
