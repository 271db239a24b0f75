package azure

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Walk implements storage.Tree. It passes over the blobs that stand for folders.
func (s Store) Walk(ctx context.Context, folder string, visit func(storage.Entry) error) error {
	if folder != "" {
		folder += "/"
	}
	for found, err := range s.list(ctx, storage.OpWalk, folder, container.ListBlobsInclude{Metadata: true}) {
		if err != nil {
			return err
		}
		if found.name == "" || strings.HasSuffix(found.name, "/") || found.meta[metaFolder] == "true" || strings.HasPrefix(found.name, chunk.Reserved+"/") {
			continue
		}
		if err := visit(storage.Entry{Path: found.name, Size: found.size, Changed: found.modified}); err != nil {
			return err
		}
	}
	return nil
}

func (t target) Clock(ctx context.Context) (time.Time, error) { return t.now(ctx) }

// PrepareRemoval makes the removal expire if the credentials can sign it. In any case it removes only the blob that was found.
func (t target) PrepareRemoval(ctx context.Context, _ storage.Lease, path string, found *storage.Object, within time.Duration) (storage.Removal, error) {
	p, err := t.sign(ctx, path, access{remove: true}, within)
	if err != nil && !errors.Is(err, errCannotSign) {
		return nil, err
	}
	return removal{t.Store, path, found, p}, nil
}

type removal struct {
	Store
	path   string
	found  *storage.Object
	permit permit // zero if the removal is not signed
}

func (r removal) Commit(ctx context.Context) error {
	send := func(to *blockblob.Client) error {
		_, err := to.Delete(ctx, &blob.DeleteOptions{AccessConditions: holding(r.found)})
		return classify(storage.OpRemove, err)
	}
	err := errCannotSign
	if r.permit.Client != nil {
		err = r.ofSigned(storage.OpRemove, r.permit, send(r.permit.Client))
	}
	if errors.Is(err, errCannotSign) {
		err = send(r.blob(r.path))
	}
	if missing(err) {
		return nil
	} else if storage.KindOf(err) != storage.Changed {
		return err
	}
	// The condition also fails for a blob that is gone.
	if now, err := r.Stat(ctx, r.path); err != nil || now == nil {
		return err
	}
	return storage.ErrNotFound
}

func (removal) Close() {}
