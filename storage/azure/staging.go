package azure

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"golang.org/x/sync/errgroup"

	"chunkline/storage"
)

// removers is how many segments are removed at once.
const removers = 16

type staging struct {
	Store
	// last is where the latest listing ended. The SDK cannot begin a listing at a name, so
	// without it each page of a sweep would have to pass over all the earlier ones.
	last atomic.Pointer[cursor]
}

// cursor is the store's marker for the names that follow one.
type cursor struct{ name, marker string }

func (s Store) Staging(folder string) storage.Staging { return &staging{Store: s.folder(folder)} }

func (*staging) Admit(storage.File, int64) error { return nil }
func (*staging) Allocated(string) (int64, bool)  { return 0, false }

func (s *staging) Put(ctx context.Context, name string, content storage.Content) error {
	return s.put(ctx, "write segment", name, content, blockblob.UploadOptions{})
}

func (s *staging) Read(ctx context.Context, name string, offset, size int64) (io.ReadCloser, error) {
	return s.readRange(ctx, "read segment", name, offset, size)
}

func (s *staging) Remove(ctx context.Context, names []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(removers)
	for _, name := range names {
		group.Go(func() error { return s.remove(ctx, "remove segments", name) })
	}
	return group.Wait()
}

func (s *staging) List(ctx context.Context, after string, limit int) (names []string, _ error) {
	var marker *string
	if last := s.last.Load(); last != nil && last.name == after {
		marker = &last.marker
	}
	for len(names) < limit {
		options := container.ListBlobsFlatOptions{Prefix: &s.Prefix, Marker: marker, MaxResults: new(int32(min(limit-len(names), 5000)))}
		page, err := s.blobs.NewListBlobsFlatPager(&options).NextPage(ctx)
		if err != nil {
			return nil, harmless("list segments", err)
		}
		for _, item := range value(page.Segment).BlobItems {
			if name := s.entryOf(item).name; name > after {
				names = append(names, name)
			}
		}
		if marker = page.NextMarker; value(marker) == "" {
			break
		} else if len(names) == limit {
			s.last.Store(&cursor{names[limit-1], *marker})
		}
	}
	return names, nil
}
