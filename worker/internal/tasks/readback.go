package tasks

import (
	"context"
	"io"

	"chunkline/storage"
)

// readBackIfSuspect returns the object with the CRC of its bytes, if it passes for the generation
// that the ledger has in doubt. A damaged file keeps its metadata, so nothing else shows the damage.
// One that was edited then no longer passes for that generation either.
func (t *task) readBackIfSuspect(ctx context.Context, object *storage.Object) (*storage.Object, error) {
	suspect := t.spec.Suspect
	if suspect == nil || !describe(object).Is(suspect) {
		return object, nil
	}
	read := *object
	read.Altered = false
	for range 2 { // the fault may lie in the network
		crc, err := t.checksum(ctx, object.Size)
		switch {
		case storage.KindOf(err) == storage.Refused: // as for an archived object
			t.Log.Warn("a file cannot be read back, and is judged by its metadata", "path", t.spec.Path, "error", err)
			return object, nil
		case err != nil:
			return nil, err
		case crc == suspect.End.Crc:
			return object, nil
		}
		read.CRC = &crc
	}
	t.Log.Warn("a published file is damaged, and will be replaced if Kafka still has its records", "path", t.spec.Path)
	return &read, nil
}

func (t *task) checksum(ctx context.Context, size int64) (uint64, error) {
	body, err := t.Dest.ReadRange(ctx, t.spec.Path, 0, size)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	sum, err := storage.Copy(ctx, io.Discard, body)
	return sum.CRC, err
}
