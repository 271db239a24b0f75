package s3

import (
	"context"
	"net/http"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
)

// versioning is what a bucket keeps of objects that were replaced or removed.
type versioning struct {
	Enabled bool // now or earlier; a suspended bucket still leaves delete markers
	Locked  bool // new versions cannot be removed for a time
}

// versioning reads the bucket's versioning and object lock. A store that does not implement the request has neither.
func (s Store) versioning(ctx context.Context) (versioning, error) {
	config, err := s.core.GetBucketVersioning(ctx, s.Bucket)
	err = classify("read the bucket's versioning", err)
	switch {
	case responseOf(err).StatusCode == http.StatusNotImplemented, storage.KindOf(err) == storage.Refused && !storage.Denied(err):
		return versioning{}, nil
	case err != nil || !config.Enabled() && !config.Suspended():
		return versioning{}, err
	}
	_, mode, _, _, err := s.core.GetObjectLockConfig(ctx, s.Bucket)
	if err = classify("read the bucket's object lock", err); !storage.Denied(err) {
		err = nil // stores say in many ways that there is no lock
	}
	return versioning{Enabled: true, Locked: mode != nil}, err
}

// erase removes an object with all its versions, and leaves no delete marker.
// For one that is absent it still fails if removing is forbidden.
func (s Store) erase(ctx context.Context, name string, v versioning) error {
	key, versions := s.Prefix+name, []string{""}
	if v.Enabled {
		versions = nil
		for object := range s.core.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: key, Recursive: true, WithVersions: true}) {
			if object.Err != nil {
				return classify("list versions", object.Err)
			}
			if object.Key == key {
				versions = append(versions, object.VersionID)
			}
		}
		if len(versions) == 0 {
			versions = []string{"null"}
		}
	}
	for _, version := range versions {
		err := classify("remove the object", s.core.RemoveObject(ctx, s.Bucket, key, minio.RemoveObjectOptions{VersionID: version}))
		if err != nil && storage.KindOf(err) != storage.Missing && responseOf(err).Code != "NoSuchVersion" {
			return err
		}
	}
	return nil
}
