package s3

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

const (
	opReadID  = "read " + remote.IDObject
	opWriteID = "write " + remote.IDObject
)

// identity is what Identify has found.
type identity struct {
	id string
	// written is when the id was stored. It is zero if the bucket does not hold it.
	written time.Time
}

// ID returns the destination's id, or "" before Identify.
func (s Store) ID() string { return cmp.Or(s.identity.Load(), &identity{}).id }

// setUp returns when the destination got its id, or the zero time if that is not known.
func (s Store) setUp() time.Time { return cmp.Or(s.identity.Load(), &identity{}).written }

// Identify reads the destination's id, and stores one if it has none. Where the store refuses that, the id is derived
// from the destination's address. A remembered id replaces any other, because a lifecycle rule may have expired the
// object, and permissions change.
func (s Store) Identify(ctx context.Context, remembered string) error {
	if remembered != "" && remembered == s.ID() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	found, err := s.readID(ctx)
	switch absent := storage.KindOf(err) == storage.Missing; {
	case absent, err == nil && (found.id == "" || remembered != "" && found.id != remembered):
		// Of workers that start together, the condition lets one win. Where it is ignored, their ledger settles it.
		err = s.writeID(ctx, cmp.Or(remembered, remote.NewID()), absent)
		if err == nil || storage.KindOf(err) == storage.Changed {
			found, err = s.readID(ctx)
		}
	}
	switch {
	// A full bucket must not keep out the worker that would clear its staging area.
	case storage.KindOf(err) == storage.Refused, storage.KindOf(err) == storage.Unavailable && outOfRoom(err):
		found = identity{}
	case err != nil:
		return err
	}
	found.id = cmp.Or(remembered, found.id, remote.DerivedID(s.core.EndpointURL().Host+"\n"+s.String()))
	s.identity.Store(&found)
	return nil
}

func outOfRoom(err error) bool {
	code := responseOf(err).Code
	return strings.HasSuffix(code, "QuotaExceeded") || code == "XMinioStorageFull"
}

// readID returns an empty id for an object that holds none.
func (s Store) readID(ctx context.Context) (identity, error) {
	body, info, _, err := s.core.GetObject(ctx, s.Bucket, s.Prefix+remote.IDObject, minio.GetObjectOptions{})
	if err != nil {
		return identity{}, classify(opReadID, err)
	}
	defer body.Close()
	id, err := remote.ReadID(body)
	if id != "" {
		return identity{id, info.LastModified}, nil
	}
	return identity{}, classify(opReadID, err)
}

func (s Store) writeID(ctx context.Context, id string, ifAbsent bool) error {
	text := id + "\n"
	content := storage.Content{Reader: strings.NewReader(text), Size: int64(len(text)), CRC: chunk.Checksum([]byte(text))}
	err := s.known.get().segment.write(opWriteID, content, func(p payload) error {
		options := minio.PutObjectOptions{DisableContentSha256: true, UserMetadata: asMetadata(s.options.encrypt(p.header()))}
		if ifAbsent {
			options.SetMatchETagExcept("*")
		}
		_, err := s.core.PutObject(ctx, s.Bucket, s.Prefix+remote.IDObject, p.open(), p.size, p.md5, "", options)
		return classify(opWriteID, err)
	})
	if ifAbsent && unsupported(err) {
		return s.writeID(ctx, id, false)
	}
	return err
}
