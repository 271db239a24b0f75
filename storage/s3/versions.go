package s3

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
)

const opVersions = "list the versions"

// ownVersionName names a version that the bucket keeps. An object from before versioning has the id "null".
func ownVersionName(path, id string) string { return path + "?versionId=" + cmp.Or(id, "null") }

// Versions takes an object's date for when it was kept.
func (s Store) Versions(ctx context.Context, path string) ([]storage.Version, error) {
	return s.listKept(ctx, storage.VersionsOf(path)+"/", storage.ParseVersion)
}

func (s Store) listKept(ctx context.Context, prefix string, parse func(string) (storage.Version, bool)) (versions []storage.Version, _ error) {
	for object := range s.core.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: s.Prefix + prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, needs("s3:ListBucket", classify(opVersions, object.Err))
		}
		if v, ok := parse(strings.TrimPrefix(object.Key, s.Prefix)); ok {
			v.Size, v.Kept = object.Size, object.LastModified
			versions = append(versions, v)
		}
	}
	return versions, classify(opVersions, ctx.Err())
}

// needs names the permission in a refusal.
func needs(permission string, err error) error {
	if storage.Denied(err) {
		return fmt.Errorf("%w; that needs %s", err, permission)
	}
	return err
}

func (t target) Discard(ctx context.Context, name string) error {
	if _, ok := storage.ParseVersion(name); !ok {
		return storage.ErrNoVersion
	}
	err := classify(storage.OpDiscard, t.core.RemoveObject(ctx, t.Bucket, t.Prefix+name, minio.RemoveObjectOptions{}))
	if storage.KindOf(err) == storage.Missing {
		return nil
	}
	return needs("s3:DeleteObject below "+storage.VersionsFolder+"/", err)
}

// Earlier implements storage.Archive.
func (s Store) Earlier(ctx context.Context, path string) ([]storage.Version, error) {
	versions, err := s.Versions(ctx, path)
	if err != nil {
		return nil, err
	}
	beside, err := s.listKept(ctx, storage.BesidePrefix(path), func(name string) (storage.Version, bool) { return storage.ParseBeside(path, name) })
	if err != nil {
		return nil, err
	}
	own, err := s.ownVersions(ctx, path)
	return slices.Concat(versions, beside, own), err
}

// ownVersions lists the noncurrent versions of a key, if the bucket has versioning or has had it.
func (s Store) ownVersions(ctx context.Context, path string) (versions []storage.Version, _ error) {
	if versioned, err := s.hasVersions(ctx, path); !versioned {
		return nil, err
	}
	var replaced time.Time // a key's versions are listed newest first
	for listed := range s.core.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: s.Prefix + path, Recursive: true, WithVersions: true}) {
		if listed.Err != nil {
			return nil, needs("s3:ListBucketVersions", classify(opVersions, listed.Err))
		} else if listed.Key != s.Prefix+path {
			continue
		}
		if !listed.IsLatest && !listed.IsDeleteMarker {
			id := cmp.Or(listed.VersionID, "null")
			info, err := s.core.StatObject(ctx, s.Bucket, listed.Key, minio.StatObjectOptions{Checksum: true, VersionID: id})
			if err != nil {
				return nil, needs("s3:GetObjectVersion", classify(opVersions, err))
			}
			object, err := s.objectOf(opVersions, path, info)
			if err != nil {
				return nil, err
			}
			v := storage.VersionOf(ownVersionName(path, id), object)
			v.StoreID, v.Kept = id, replaced
			versions = append(versions, v)
		}
		replaced = listed.LastModified
	}
	return versions, classify(opVersions, ctx.Err())
}

// hasVersions asks the key itself if the bucket's versioning may not be read.
func (s Store) hasVersions(ctx context.Context, path string) (bool, error) {
	config, err := s.core.GetBucketVersioning(ctx, s.Bucket)
	if err = classify("read the bucket's versioning", err); storage.KindOf(err) != storage.Refused && !notImplemented(err) {
		return config.Enabled() || config.Suspended(), err
	}
	_, info, err := s.head(ctx, path)
	return info.VersionID != "" && info.VersionID != "null", err
}

// OpenVersion implements storage.Archive.
func (s Store) OpenVersion(ctx context.Context, v storage.Version) (*storage.Object, io.ReadCloser, error) {
	if v.StoreID == "" {
		return s.Open(ctx, v.Name)
	}
	return s.open(ctx, strings.TrimSuffix(v.Name, ownVersionName("", v.StoreID)), v.StoreID)
}

// keepTrial is the doctor's check that a file can be kept among the versions of s. If it is
// cut short, its copy is pruned like any other version.
func (s Store) keepTrial(t *trial, ctx context.Context) error {
	if err := t.Staging("").Put(ctx, t.file.Path, trialContent()); err != nil {
		return err
	}
	path := strings.TrimPrefix(t.Prefix, s.Prefix) + t.file.Path
	found, err := s.Stat(ctx, path)
	if found == nil {
		return cmp.Or(err, errMangled)
	}
	name := storage.KeptName(path, found, storage.ForAWhile)
	remove := func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		return needs("s3:DeleteObject below "+storage.VersionsFolder+"/", s.erase(ctx, name, t.versions))
	}
	if err := remove(); err != nil { // a copy that could not be removed would stay
		return err
	}
	if _, err = s.keep(ctx, path, found, storage.ForAWhile, false); err != nil {
		return cmp.Or(ofKeep(err), remove())
	}
	versions, err := s.Versions(ctx, path)
	if err == nil && len(versions) != 1 {
		err = errMangled
	}
	return cmp.Or(err, remove())
}
