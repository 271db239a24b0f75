package job_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"strings"
	"testing"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
)

// oneFile is a destination that has the given generation at every path.
type oneFile struct {
	storage.Target // nothing is written

	id, content string
}

func (f oneFile) Stat(context.Context, string) (*storage.Object, error) {
	return &storage.Object{Generation: &chunk.Generation{ID: f.id}, Size: int64(len(f.content))}, nil
}

func (f oneFile) ReadRange(context.Context, string, int64, int64) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(f.content)), nil
}

func TestAReferenceIsResolvedOnlyFromItsBase(t *testing.T) {
	const content = "a right guess"
	sum := sha256.Sum256([]byte(content))
	reference := &chunk.Record{
		File: chunk.File{Generation: chunk.Generation{ID: "delta"}, ChunkSize: int64(len(content)), Size: int64(len(content))},
		Base: &chunk.Generation{ID: "base"}, Value: sum[:],
	}
	for id, want := range map[string]error{"base": nil, "another": job.ErrBaseDiffers} {
		env := &job.Env{Dest: oneFile{id: id, content: content}}
		if chunks, err := env.Resolve(t.Context(), reference, 0, 1); !errors.Is(err, want) || (len(chunks) == 1) != (want == nil) {
			t.Errorf("with %q at the path: %d chunks, and the error %v", id, len(chunks), err)
		}
	}
}
