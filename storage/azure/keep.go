package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

// Keep needs no lease. It copies the bytes and the metadata that were found, or nothing.
func (t target) Keep(ctx context.Context, _ storage.Lease, path string, found *storage.Object, place storage.Place) (string, error) {
	name, err := t.keep(ctx, path, found, place)
	switch kind := storage.KindOf(err); {
	case err == nil:
		return name, nil
	case kind == storage.Changed, kind == storage.Missing:
		return "", storage.ErrReplaced
	case kind == storage.Refused:
		return "", &storage.Error{Op: storage.OpKeep, Kind: storage.Refused, Err: err}
	}
	return "", &storage.Error{Op: storage.OpKeep, Kind: storage.Unavailable, Err: err}
}

func (s Store) keep(ctx context.Context, path string, found *storage.Object, place storage.Place) (string, error) {
	source, properties, err := s.head(ctx, path)
	if err != nil {
		return "", err
	} else if !found.Same(source) {
		return "", storage.ErrReplaced
	}
	for name := range storage.KeptNames(path, found, place) {
		kept, keptProperties, err := s.head(ctx, name)
		switch {
		case errors.As(err, new(storage.UnknownFormat)) || kept != nil && !remote.IsCopy(kept, source):
			continue
		case err != nil:
			return "", err
		case kept == nil:
			return name, s.copy(ctx, path, name, source, copyOf(path, source, properties))
		}
		now, err := s.now(ctx)
		if err == nil && place != storage.Beside && now.Sub(kept.Modified) > remote.CopyRenewal {
			_, err = s.blob(name).SetMetadata(ctx, metadataOf(keptProperties.Metadata).forSDK(), &blob.SetMetadataOptions{AccessConditions: holding(kept)})
			err = ofKeptName(harmless("date the copy", err))
		}
		return name, err
	}
	return "", storage.ErrNamesTaken
}

// ofKeptName returns the failure of a write at a kept name. If someone else has written there meanwhile, the
// path is still as it was found, and the next attempt sees what they wrote.
func ofKeptName(err error) error {
	if kind := storage.KindOf(err); kind == storage.Changed || kind == storage.BadPart || kind == storage.Missing {
		return &storage.Error{Op: "write the copy", Kind: storage.Unavailable, Err: answerOf(err)}
	}
	return err
}

// copyOf returns the commit of a blob's copy, without its blocks.
func copyOf(path string, source *storage.Object, p blob.GetPropertiesResponse) commit {
	meta := metadataOf(p.Metadata)
	if source.Generation != nil { // it may itself be kept, from another path
		meta[metaPath] = storage.PathKey(path)
	}
	return commit{meta: meta, headers: blob.ParseHTTPHeaders(p)}
}

// Versions takes a blob's date for when it was kept.
func (s Store) Versions(ctx context.Context, path string) ([]storage.Version, error) {
	return s.listKept(ctx, storage.VersionsOf(path)+"/", storage.ParseVersion)
}

func (s Store) listKept(ctx context.Context, prefix string, parse func(string) (storage.Version, bool)) (versions []storage.Version, _ error) {
	for kept, err := range s.list(ctx, "list the versions", prefix, container.ListBlobsInclude{}) {
		if err != nil {
			return nil, err
		}
		if v, ok := parse(kept.name); ok {
			v.Size, v.Kept = kept.size, kept.modified
			versions = append(versions, v)
		}
	}
	return versions, nil
}

func (t target) Discard(ctx context.Context, name string) error {
	if _, ok := storage.ParseVersion(name); !ok {
		return storage.ErrNoVersion
	}
	err := t.remove(ctx, storage.OpDiscard, name)
	if storage.Denied(err) {
		return fmt.Errorf("%w; %s", err, grantAdvice)
	}
	return err
}

// Earlier implements storage.Archive. It leaves out the versions and snapshots that Azure keeps.
func (s Store) Earlier(ctx context.Context, path string) ([]storage.Version, error) {
	versions, err := s.Versions(ctx, path)
	if err != nil {
		return nil, err
	}
	beside, err := s.listKept(ctx, storage.BesidePrefix(path), func(name string) (storage.Version, bool) { return storage.ParseBeside(path, name) })
	return slices.Concat(versions, beside), err
}

// OpenVersion implements storage.Archive.
func (s Store) OpenVersion(ctx context.Context, v storage.Version) (*storage.Object, io.ReadCloser, error) {
	return s.Open(ctx, v.Name)
}
