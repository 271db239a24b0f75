package job

import (
	"bytes"
	"context"
	"errors"
	"io"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// ErrBaseDiffers means that the file at a reference's path is gone, cannot be read, or has other bytes.
var ErrBaseDiffers = errors.New("the base of a reference is gone or differs")

// Resolve reads count of a reference's chunks from the destination, from index on, and checks
// their hashes. After an error it returns those that came before the one that failed.
func (e *Env) Resolve(ctx context.Context, reference *chunk.Record, index, count int64) ([]chunk.Record, error) {
	chunks, readErr := e.readBase(ctx, reference, index, count)
	// Another sender's file may have replaced the base since the ledger allowed this read. Whether
	// the hashes fit that file must not show.
	object, err := e.Dest.Stat(ctx, reference.Path)
	switch {
	case storage.KindOf(err) == storage.Refused:
		return nil, ErrBaseDiffers
	case err != nil:
		return nil, err
	case object != nil && object.Generation != nil && object.Generation.Compare(*reference.Base) != 0 && object.Generation.Compare(reference.Generation) != 0:
		return nil, ErrBaseDiffers
	}
	return chunks, readErr
}

func (e *Env) readBase(ctx context.Context, reference *chunk.Record, index, count int64) (chunks []chunk.Record, _ error) {
	offset, size := reference.Span(index, count)
	body, err := e.Dest.ReadRange(ctx, reference.Path, offset, size)
	if kind := storage.KindOf(err); kind == storage.Missing || kind == storage.Refused {
		return nil, ErrBaseDiffers
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	for i := index; i < index+count; i++ {
		_, size := reference.Span(i, 1)
		// Unlike io.ReadFull, this tells a file that ends early from a connection that breaks.
		value := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		if _, err := value.ReadFrom(io.LimitReader(body, size)); err != nil {
			return chunks, err
		}
		c, ok := reference.Resolve(i, value.Bytes())
		if !ok {
			return chunks, ErrBaseDiffers
		}
		chunks = append(chunks, c)
	}
	return chunks, nil
}
