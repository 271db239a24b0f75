package transfer

import (
	"testing"

	"chunkline/source/internal/model"
)

func TestOnlySmallFilesOfALargeBatchShareLanes(t *testing.T) {
	for _, c := range []struct {
		files int
		size  int64
		lanes int
	}{{1, 100, 1}, {63, 100, 63}, {64, 100, 32}, {1024, 100, 32}, {1024, smallFile + 1, 1024}} {
		s, shared, lanes := &Session{}, newBatch(c.files), map[int32]bool{}
		for range c.files {
			version := model.Version{Size: c.size}
			entry := model.Entry{FileVersion: version, ChunkSize: smallFile, Stripe: 16}
			lanes[s.nextLane(&transfer{batch: shared, file: model.File{Version: version}, entry: entry})] = true
		}
		if len(lanes) != c.lanes {
			t.Errorf("%d files of %d bytes take %d lanes, want %d", c.files, c.size, len(lanes), c.lanes)
		}
	}
}
