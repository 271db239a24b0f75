package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

// Keep needs no lease. Each way of copying writes the bytes and the metadata that were found, or nothing.
func (t target) Keep(ctx context.Context, _ storage.Lease, path string, found *storage.Object, place storage.Place) (string, error) {
	name, err := t.keep(ctx, path, found, place, place != storage.Beside && t.keepsVersions(ctx))
	return name, ofKeep(err)
}

func (s Store) keep(ctx context.Context, path string, found *storage.Object, place storage.Place, versioned bool) (string, error) {
	source, info, err := s.head(ctx, path)
	switch {
	case err != nil:
		return "", err
	case !found.Same(source):
		return "", storage.ErrReplaced
	case versioned:
		return ownVersionName(path, info.VersionID), nil
	}
	for name := range storage.KeptNames(path, found, place) {
		kept, err := s.Stat(ctx, name)
		if errors.As(err, new(storage.UnknownFormat)) || kept != nil && !remote.IsCopy(kept, source) {
			continue
		} else if err != nil {
			return "", err
		}
		if now, _ := s.transport.clock.At(time.Now()); kept == nil || place != storage.Beside && now.Sub(kept.Modified) > remote.CopyRenewal {
			err = copying{s, path, name, source, s.copyHeaders(path, source, info)}.run(ctx)
		}
		return name, err
	}
	return "", storage.ErrNamesTaken
}

// keepsVersions reports whether the bucket is known to keep what is replaced. MinIO can exempt some keys.
func (s Store) keepsVersions(ctx context.Context) bool {
	config, err := s.core.GetBucketVersioning(ctx, s.Bucket)
	return err == nil && config.Enabled() && len(config.ExcludedPrefixes) == 0
}

// copyHeaders returns what the copy of an object is created with. The store is not asked to copy the
// metadata, since it would take that of a newer generation with the same bytes, and so the same ETag.
func (s Store) copyHeaders(path string, source *storage.Object, info minio.ObjectInfo) http.Header {
	h := http.Header{}
	for name, values := range info.Metadata {
		switch name {
		case "Content-Type", "Content-Encoding", "Content-Language", "Content-Disposition", "Cache-Control", headerClass:
			h.Set(name, values[0])
		case headerEncryption, headerKMSKey:
			if s.options.Encryption == "" {
				h.Set(name, values[0])
			}
		default:
			if strings.HasPrefix(name, headerMeta) {
				h.Set(name, remote.HeaderValue(values[0])) // minio-go has decoded it
			}
		}
	}
	if g := source.Generation; source.AsSent() {
		setGeneration(h, chunk.Generation{Path: path, Created: g.Created, ID: g.ID}, source.Lineage)
		if source.CRC != nil { // not every store gives a copy a checksum
			setContent(h, source.Size, *source.CRC)
		}
	}
	return s.options.publish(h)
}

// ofKeep classifies a failure of Keep, which has had no effect on the path and can be repeated.
func ofKeep(err error) error {
	switch kind := storage.KindOf(err); {
	case err == nil:
		return nil
	case kind == storage.Changed, kind == storage.Missing:
		return storage.ErrReplaced
	case storage.Denied(err) && responseOf(err).Code != "InvalidObjectState": // an archived object
		err = fmt.Errorf("%w; keeping needs s3:GetObject on the file and s3:PutObject beside it and below %s/, "+
			"and with a KMS key kms:Decrypt and kms:GenerateDataKey", err, storage.VersionsFolder)
		fallthrough
	case kind == storage.Refused:
		return &storage.Error{Op: storage.OpKeep, Kind: storage.Refused, Err: err}
	}
	return &storage.Error{Op: storage.OpKeep, Kind: storage.Unavailable, Err: err}
}
