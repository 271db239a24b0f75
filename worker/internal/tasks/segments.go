package tasks

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/minio/crc64nvme"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

// readError is a failure to read a segment. It hides its cause's kind: a
// refusal by the staging area is no refusal of the destination path.
type readError struct {
	segment string
	damaged bool // as opposed to out of reach
	cause   error
}

func (e *readError) Error() string { return fmt.Sprintf("segment %s: %v", e.segment, e.cause) }

// segmentReader reads a part from the pieces of segments that make it up. It holds back
// the end of each piece until its CRC has been checked, so a destination never gets
// the last byte of a damaged part.
type segmentReader struct {
	ctx     context.Context
	staging storage.Staging
	all     []*wire.Piece
	pieces  []*wire.Piece // those of all that are still to be read

	body    io.ReadCloser // of pieces[0], if it is open
	left    int64
	crc     uint64
	failure *readError
}

// content begins to read a part.
func (r *segmentReader) content(part *wire.PartPlan) storage.Content {
	r.all, r.pieces, r.failure = part.Pieces, part.Pieces, nil
	return storage.Content{Reader: r, Size: part.Size, CRC: part.Crc}
}

// readErrorOr takes the result of a write that read the content. If reading failed, it
// returns that *readError instead.
func (r *segmentReader) readErrorOr(err error) error {
	if r.closePiece(); r.failure != nil {
		return r.failure
	}
	return err
}

func (r *segmentReader) Read(p []byte) (int, error) {
	switch {
	case r.failure != nil:
		return 0, r.failure
	case len(r.pieces) == 0:
		return 0, io.EOF
	}
	piece := r.pieces[0]
	if r.body == nil {
		body, err := r.staging.Read(r.ctx, piece.Segment, piece.Offset, piece.Size)
		if err != nil {
			return r.fail(storage.KindOf(err) == storage.Missing, err)
		}
		r.body, r.left, r.crc = body, piece.Size, 0
	}
	n, err := r.body.Read(p[:min(int64(len(p)), r.left)])
	r.left, r.crc = r.left-int64(n), crc64nvme.Update(r.crc, p[:n])
	switch {
	case r.left == 0 && r.crc != piece.Crc:
		return r.fail(true, errors.New("its bytes have changed"))
	case r.left == 0:
		r.closePiece()
		r.pieces = r.pieces[1:]
	case err == io.EOF:
		return r.fail(true, errors.New("it has been cut short"))
	case err != nil:
		return r.fail(false, err)
	}
	return n, nil
}

// Rewind lets the store's client compute Content-MD5 without a temporary file.
func (r *segmentReader) Rewind() {
	r.closePiece()
	r.pieces = r.all
}

func (r *segmentReader) fail(damaged bool, cause error) (int, error) {
	r.failure = &readError{r.pieces[0].Segment, damaged, cause}
	return 0, r.failure
}

func (r *segmentReader) closePiece() {
	if r.body != nil {
		r.body.Close()
		r.body = nil
	}
}
