package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"path"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

// A blob names its generation in metadata, so that what is at a path can be decided with no help from the ledger.
const (
	metaFormat  = "chunkline"
	metaCreated = "chunkline_created"
	metaID      = "chunkline_id"
	metaPath    = "chunkline_path" // as a storage.PathKey
	metaLineage = "chunkline_lineage"
	// metaContent has the size and the CRC, since Azure keeps no checksum of a blob that is made of blocks.
	metaContent   = "chunkline_content"
	contentLayout = "%d %016x"
	blobFormat    = "1"

	metaModTime = "mtime" // as rclone keeps it
	// metaFolder marks a directory, in an account with a hierarchical namespace and for BlobFuse.
	metaFolder = "hdi_isfolder"
)

const (
	opStat = "stat the blob"
	opRead = "read the blob"
)

// metadata is a blob's, with names in lower case.
type metadata map[string]string

func metadataOf(found map[string]*string) metadata {
	m := metadata{}
	for name, text := range found {
		m[strings.ToLower(name)] = value(text)
	}
	return m
}

func (m metadata) forSDK() map[string]*string {
	converted := make(map[string]*string, len(m))
	for name, text := range m {
		converted[name] = &text
	}
	return converted
}

// describe returns the metadata of a file, without its content.
func describe(f storage.File) metadata {
	m := metadata{}
	if !f.ModTime.IsZero() {
		m[metaModTime] = f.ModTime.UTC().Format(time.RFC3339Nano)
	}
	for name, text := range f.Meta {
		m[metaName(name)] = remote.HeaderValue(text)
	}
	m[metaFormat], m[metaCreated], m[metaID], m[metaPath] = blobFormat, f.Created.UTC().Format(time.RFC3339Nano), f.ID, storage.PathKey(f.Path)
	if f.Lineage != "" {
		m[metaLineage] = remote.HeaderValue(f.Lineage)
	}
	return m
}

// metaName turns a sender's name into an identifier, as Azure demands. One that would begin with
// no letter, or would mean something to Azure or to this package, gets an underscore before it.
func metaName(name string) string {
	name = strings.ReplaceAll(name, "-", "_")
	if name < "a" || name == metaFolder || name == metaFormat || strings.HasPrefix(name, metaFormat+"_") {
		return "_" + name
	}
	return name
}

func contentType(name string) string {
	return cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream")
}

// holding is the condition that a name holds an object, or for nil nothing. An ETag never comes back,
// even with the same bytes.
func holding(o *storage.Object) *blob.AccessConditions {
	if o == nil {
		return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}}
	}
	return &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(o.ETag))}}
}

func (s Store) Stat(ctx context.Context, path string) (*storage.Object, error) {
	object, _, err := s.head(ctx, path)
	return object, err
}

// head is Stat that also returns the store's own answer.
func (s Store) head(ctx context.Context, path string) (_ *storage.Object, found blob.GetPropertiesResponse, err error) {
	if checkName(path) != nil {
		return nil, found, nil //nolint:nilerr // nothing can be at such a name
	}
	found, err = s.blob(path).GetProperties(ctx, nil)
	if err = harmless(opStat, err); missing(err) {
		return nil, found, nil
	} else if err != nil {
		return nil, found, err
	}
	object := storage.Object{Size: value(found.ContentLength), ETag: string(value(found.ETag)), Modified: value(found.LastModified)}
	identified, err := s.identify(opStat, path, object, metadataOf(found.Metadata), found.ContentMD5 != nil)
	return identified, found, err
}

func (s Store) Open(ctx context.Context, path string) (*storage.Object, io.ReadCloser, error) {
	found, err := s.download(ctx, opRead, path, nil)
	if err != nil {
		return nil, nil, err
	}
	object := storage.Object{Size: value(found.ContentLength), ETag: string(value(found.ETag)), Modified: value(found.LastModified)}
	identified, err := s.identify(opRead, path, object, metadataOf(found.Metadata), found.ContentMD5 != nil)
	if err == nil && identified.Altered { // Azurite adds an MD5 to the answer for any small blob
		var stored *storage.Object
		if stored, err = s.Stat(ctx, path); identified.Same(stored) {
			identified = stored
		}
	}
	if err != nil {
		found.Body.Close()
		return nil, nil, err
	}
	return identified, found.Body, nil
}

func (s Store) download(ctx context.Context, op, name string, options *blob.DownloadStreamOptions) (blob.DownloadStreamResponse, error) {
	if err := checkName(name); err != nil {
		return blob.DownloadStreamResponse{}, &storage.Error{Op: op, Kind: storage.Missing, Err: fmt.Errorf("the path %w", err)}
	}
	found, err := s.blob(name).DownloadStream(ctx, options)
	return found, harmless(op, err)
}

func (s Store) readRange(ctx context.Context, op, name string, offset, size int64) (io.ReadCloser, error) {
	found, err := s.download(ctx, op, name, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset, Count: max(size, 1)}})
	if err != nil {
		return nil, err
	}
	if found.ContentLength != nil && *found.ContentLength == 0 {
		found.Body.Close()
		return nil, &storage.Error{Op: op, Kind: storage.Missing, Err: errors.New("it ends before the range begins")}
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(found.Body, size), found.Body}, nil
}

// identify adds what the metadata says to an object.
//
// Some tools, such as the portal's editor, keep the metadata when they write other bytes. Azure gives
// what they write in one request an MD5, which no file from here has, so even an edit of the same size shows.
func (s Store) identify(op, path string, object storage.Object, m metadata, hasMD5 bool) (*storage.Object, error) {
	switch format := m[metaFormat]; {
	case m[metaFolder] == "true":
		return nil, &storage.Error{Op: op, Kind: storage.Refused, Err: errors.New("the path is a directory")}
	case format != "" && format != blobFormat:
		return nil, &storage.Error{Op: op, Kind: storage.Refused, Err: storage.UnknownFormat{Where: "the blob's metadata", Version: format}}
	}
	created, err := time.Parse(time.RFC3339Nano, m[metaCreated])
	g := chunk.Generation{Path: path, Created: created, ID: m[metaID]}
	var sent chunk.Sum
	if n, _ := fmt.Sscanf(m[metaContent], contentLayout, &sent.Size, &sent.CRC); n == 2 && err == nil && g.ID != "" {
		// A blob that someone copies to another name takes its metadata along, and is no generation of that path.
		own := m[metaPath] == storage.PathKey(path)
		if object.Kept = !own && storage.Keeps(path, m[metaPath], g); own || object.Kept {
			object.Generation, object.Lineage = &g, m[metaLineage]
			if object.Altered = sent.Size != object.Size || hasMD5 && object.Size > 0; !object.Altered {
				object.CRC = &sent.CRC
			}
		}
	}
	if since := s.identified().written; object.Altered || object.Generation == nil && !since.IsZero() && object.Modified.After(since) {
		object.Edited = object.Modified
	}
	return &object, nil
}
