package job

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
	"chunkline/worker/internal/record"
)

// Chunks that the staging area cannot take must not hold up the files behind them. They are
// left in Kafka and reported under a placeholder, which is the name of a segment that is never
// written. Their file becomes complete, and its merge has them read again once it can go ahead.

// placeholderMark is followed, in a placeholder's name, by the space that its chunks would take.
const placeholderMark = ".in-kafka."

// LeaveInKafka reports chunks of one file to the ledger without storing them.
func (e *Env) LeaveInKafka(ctx context.Context, b *record.Bundle, report *wire.Report) ([]*wire.View, error) {
	name := fmt.Sprint(e.Terms().SegmentName(e.Worker, e.segments.Add(1)), placeholderMark, storage.DataSize(b.Content()))
	return e.reportSegment(ctx, name, []*wire.Report{report})
}

// Placeholder reports whether a segment's chunks were left in Kafka, and the space that they would take.
func Placeholder(segment string) (size int64, ok bool) {
	_, text, _ := strings.Cut(segment, placeholderMark)
	size, err := strconv.ParseInt(text, 10, 64)
	return size, err == nil
}

// MayStage fails if the staging area lacks room for size bytes of a file, or
// would show the file to other users than its sender did.
func (e *Env) MayStage(f *wire.File, size int64) error { return e.Staging.Admit(StoredFile(f), size) }
