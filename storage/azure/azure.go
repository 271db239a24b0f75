// Package azure is the store in a container of Azure Blob Storage.
//
// Every file is written as blocks on its own name, and published by one request that commits them.
// Three things keep a frozen worker from publishing when it wakes. The commit is conditional on what
// it replaces. It carries a SAS that expires before the lease does (sign.go). And any other commit on
// the name has discarded its blocks, which is enough where the credentials can sign no SAS (upload.go).
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Store is a folder of a container.
type Store struct {
	*client
	Location
}

// client is the connection to a container. A Store shares it with its folders.
type client struct {
	blobs     *container.Client
	transport *transport
	signer    signer
	identity  atomic.Pointer[identity] // of the Store that Open returned
}

// Open returns the store at az://CONTAINER[/PREFIX]. It makes no request.
func Open(location string, c Config) (Store, error) {
	at, err := ParseLocation(location)
	if err != nil {
		return Store{}, err
	}
	t := newTransport()
	account, entra, err := c.connect(t)
	if err != nil {
		return Store{}, err
	}
	return Store{&client{blobs: account.NewContainerClient(at.Container), transport: t, signer: signer{account: account, entra: entra}}, at}, nil
}

func (s Store) MaxPath() int          { return chunk.MaxPath - len(s.Prefix) }
func (s Store) StagingFolder() string { return chunk.Reserved }

// Reset has nothing to do, since sweeps find an earlier ledger's uploads.
func (s Store) Reset() error { return nil }

// folder returns a folder within s, or s itself for "".
func (s Store) folder(name string) Store {
	if name != "" {
		s.Prefix += name + "/"
	}
	return s
}

func (s Store) blob(name string) *blockblob.Client {
	return s.blobs.NewBlockBlobClient(s.Prefix + name)
}

// Setup checks that the container can be reached.
func (s Store) Setup(ctx context.Context) (permanent bool, err error) {
	if err = s.Probe(ctx); err == nil {
		return false, nil
	}
	advice, permanent := diagnose(err)
	return permanent, fmt.Errorf("%w; %s", err, advice)
}

// Probe lists rather than asks for the container's properties, which a SAS for the container does not allow.
func (s Store) Probe(ctx context.Context) error {
	// A probe that is lost in a store that hangs must not hide the store's return for long.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	_, err := s.blobs.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: new(s.Prefix + ".probe/"), MaxResults: new(int32(1))}).NextPage(ctx)
	return harmless("reach "+s.String(), err)
}

// now returns a time that the store's clock has reached.
func (s Store) now(ctx context.Context) (time.Time, error) {
	if now, known := s.transport.clock.At(time.Now()); known {
		return now, nil
	}
	if err := s.Probe(ctx); err != nil { // for the Date header of its response
		return time.Time{}, err
	}
	if now, known := s.transport.clock.At(time.Now()); known {
		return now, nil
	}
	return time.Time{}, &storage.Error{Op: "read the store's clock", Kind: storage.Unavailable, Err: errors.New("its answers have no date")}
}

// entry is a blob in a listing.
type entry struct {
	name     string // within the Store
	size     int64
	modified time.Time
	meta     metadata
}

func (s Store) entryOf(item *container.BlobItem) entry {
	properties := value(item.Properties)
	return entry{strings.TrimPrefix(value(item.Name), s.Prefix), value(properties.ContentLength), value(properties.LastModified), metadataOf(item.Metadata)}
}

// list yields the blobs whose names begin with prefix, in order, and ends after an error.
func (s Store) list(ctx context.Context, op, prefix string, include container.ListBlobsInclude) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for pages := s.blobs.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: new(s.Prefix + prefix), Include: include}); pages.More(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(entry{}, harmless(op, err))
				return
			}
			for _, item := range value(page.Segment).BlobItems {
				if !yield(s.entryOf(item), nil) {
					return
				}
			}
		}
	}
}

// put writes a blob that is no published file, in one request.
func (s Store) put(ctx context.Context, op, name string, content storage.Content, options blockblob.UploadOptions) error {
	body := newBody(content)
	defer body.Detach()
	options.TransactionalValidation = blob.TransferValidationTypeCRC64(content.CRC)
	_, err := s.blob(name).Upload(ctx, body, &options)
	return classify(op, err)
}

// remove removes a blob that is no published file, and succeeds if that is absent.
func (s Store) remove(ctx context.Context, op, name string) error {
	_, err := s.blob(name).Delete(ctx, nil)
	if err = classify(op, err); missing(err) {
		return nil
	}
	return err
}

func textContent(text string) storage.Content {
	return storage.Content{Reader: strings.NewReader(text), Size: int64(len(text)), CRC: chunk.Checksum([]byte(text))}
}

// value returns what p points to, or the zero value. The SDK leaves nil whatever an answer lacks.
func value[T any](p *T) T { return *cmp.Or(p, new(T)) }
