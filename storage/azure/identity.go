package azure

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

// identity is what Identify has found.
type identity struct {
	id string
	// written is when the id was stored. It is zero if the container does not hold it.
	written time.Time
}

func (s Store) identified() identity { return value(s.identity.Load()) }

// ID returns the destination's id, or "" before Identify.
func (s Store) ID() string { return s.identified().id }

// Identify reads the destination's id, and stores one if it has none. Where the store refuses that, the id is derived
// from the destination's address. A remembered id replaces any other, because a lifecycle rule may have deleted the blob.
func (s Store) Identify(ctx context.Context, remembered string) error {
	if remembered != "" && remembered == s.ID() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	found, err := s.readID(ctx)
	if absent := missing(err); absent || err == nil && (found.id == "" || remembered != "" && found.id != remembered) {
		var options blockblob.UploadOptions
		if absent { // of workers that start together, one wins
			options.AccessConditions = holding(nil)
		}
		err = s.put(ctx, "write "+remote.IDObject, remote.IDObject, textContent(cmp.Or(remembered, remote.NewID())+"\n"), options)
		if err == nil || storage.KindOf(err) == storage.Changed {
			found, err = s.readID(ctx)
		}
	}
	if storage.KindOf(err) == storage.Refused {
		found = identity{}
	} else if err != nil {
		return err
	}
	address, _ := url.Parse(s.blobs.URL()) // Open has checked it
	found.id = cmp.Or(remembered, found.id, remote.DerivedID(address.Host+address.Path+"\n"+s.String()))
	s.identity.Store(&found)
	return nil
}

// readID returns an empty id for a blob that holds none.
func (s Store) readID(ctx context.Context) (identity, error) {
	const op = "read " + remote.IDObject
	response, err := s.blob(remote.IDObject).DownloadStream(ctx, nil)
	if err != nil {
		return identity{}, harmless(op, err)
	}
	defer response.Body.Close()
	id, err := remote.ReadID(response.Body)
	return identity{id, value(response.LastModified)}, harmless(op, err)
}
