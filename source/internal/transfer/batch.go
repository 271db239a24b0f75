package transfer

import (
	"io/fs"

	"chunkline/source/internal/model"
	"chunkline/source/internal/scan"
)

// The small files of a large batch go to the partitions in runs. Neighbours then share a record batch, in which they
// compress better, and reach a worker together, which opens and syncs their directory once. A batch has minRuns
// at least, so that it still reaches many workers.
const minRuns = 32

// batch is what files share whose generations begin together. It is for one goroutine.
type batch struct {
	modes scan.BatchModes

	run, left int // the files in a run, and those that the current one still takes
	lane      int32
}

func newBatch(files int) *batch { return &batch{modes: scan.BatchModes{}, run: files / minRuns} }

func (b *batch) dirModes(f model.File) []fs.FileMode {
	if b == nil {
		return scan.DirModes(f)
	}
	return b.modes.Of(f)
}

// nextLane returns the lane of a new generation's first stripe.
func (s *Session) nextLane(t *transfer) int32 {
	b, stripes := t.batch, uint32((chunkCount(&t.entry)-1)/t.entry.Stripe+1)
	inRun := b != nil && stripes == 1 && t.file.Version.Size <= smallFile
	if inRun && b.left > 0 {
		b.left--
		return b.lane
	}
	lane := int32((s.lane.Add(stripes) - stripes) % lanes)
	if inRun {
		b.lane, b.left = lane, b.run-1
	}
	return lane
}
