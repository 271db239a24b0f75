package system

import (
	"bytes"
	"testing"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/rig"
)

func TestObjectCopiedToAnotherKeySuppressesNoDelivery(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1})
		older, newer := s.file("copy"), small("original")
		p.deliver(newer)
		original, err := p.Store.StatObject(p.ctx, p.Bucket, newer.Path, minio.StatObjectOptions{})
		must(t, err)
		_, err = p.Store.PutObject(p.ctx, p.Bucket, older.Path, bytes.NewReader(newer.Data), original.Size,
			minio.PutObjectOptions{UserMetadata: original.UserMetadata})
		must(t, err)
		p.deliver(older)
	})
}

func TestObjectOfAnUnknownVersionIsLeftAlone(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1})
		f, data := s.file("from a later release"), random(100)
		_, err := p.Store.PutObject(p.ctx, p.Bucket, f.Path, bytes.NewReader(data), int64(len(data)),
			minio.PutObjectOptions{UserMetadata: map[string]string{"chunkline": "99"}})
		must(t, err)
		p.produce(f.All(0))
		p.deliver(small("another"))
		p.fails(f, `format version "99"`, "upgrade chunkline")
		p.holds(f.Path, data)
	})
}
