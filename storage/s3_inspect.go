package storage

import (
	"context"
	"net/http"

	"github.com/minio/minio-go/v7"
)

// Versioning is what a bucket keeps of objects that were replaced or removed.
type Versioning struct {
	Enabled bool // now or earlier; a suspended bucket still leaves delete markers
	Locked  bool // new versions cannot be removed for a time
}

// Versioning reads a bucket's versioning and object lock. A store that does not implement the request has neither.
func (s *S3) Versioning(ctx context.Context, bucket string) (Versioning, error) {
	config, err := s.core.GetBucketVersioning(ctx, bucket)
	err = classify("read the bucket's versioning", err)
	switch {
	case responseOf(err).StatusCode == http.StatusNotImplemented, KindOf(err) == Refused && !Denied(err):
		return Versioning{}, nil
	case err != nil || !config.Enabled() && !config.Suspended():
		return Versioning{}, err
	}
	_, mode, _, _, err := s.core.GetObjectLockConfig(ctx, bucket)
	if err = classify("read the bucket's object lock", err); !Denied(err) {
		err = nil // stores say in many ways that there is no lock
	}
	return Versioning{Enabled: true, Locked: mode != nil}, err
}

// Erase removes an object with all its versions, and leaves no delete marker.
// For one that is absent it still fails if removing is forbidden.
func (s *S3) Erase(ctx context.Context, at Location, name string, v Versioning) error {
	key, versions := at.Prefix+name, []string{""}
	if v.Enabled {
		versions = nil
		for object := range s.core.ListObjectsIter(ctx, at.Bucket, minio.ListObjectsOptions{Prefix: key, Recursive: true, WithVersions: true}) {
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
		err := classify("remove the object", s.core.RemoveObject(ctx, at.Bucket, key, minio.RemoveObjectOptions{VersionID: version}))
		if err != nil && KindOf(err) != Missing && responseOf(err).Code != "NoSuchVersion" {
			return err
		}
	}
	return nil
}
