package storage_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
	"chunkline/storage"
)

type targetStart func(ctx context.Context, dir string) (*services.S3, error)

func targetServers(t *testing.T) map[string]targetStart {
	servers := map[string]targetStart{"embedded": services.StartEmbeddedS3}
	selected, err := services.Selected()
	targetCheck(t, err)
	if selected == services.Real {
		servers["MinIO"] = services.StartMinIO
	}
	return servers
}

// targetSite is an empty bucket and an empty directory, of which one case makes its stores.
type targetSite struct {
	s3     *storage.S3
	client *minio.Client
	bucket storage.Location
	dir    string
}

func targetNewSite(t *testing.T, server *services.S3) targetSite {
	name := fmt.Sprintf("target-%x", rand.Uint64())
	targetCheck(t, server.CreateBucket(t.Context(), name))
	client, err := server.Client()
	targetCheck(t, err)
	s3, err := storage.NewS3(storage.S3Config{Endpoint: server.Endpoint, Credentials: credentials.NewStaticV4(server.AccessKey, server.SecretKey, "")})
	targetCheck(t, err)
	t.Cleanup(s3.Close)
	return targetSite{s3: s3, client: client, bucket: storage.Location{Bucket: name}, dir: t.TempDir()}
}

func (s targetSite) directory(t *testing.T) *storage.Directory {
	directory, err := storage.ParseDirectory("file://" + filepath.ToSlash(s.dir))
	targetCheck(t, err)
	return directory
}

// targetFile is one generation of a file, with its bytes.
type targetFile struct {
	storage.File
	data []byte
}

func targetNewFile(path string, n byte, size int) targetFile {
	file := targetFile{data: make([]byte, size)}
	file.Generation = chunk.Generation{Path: path, Created: time.Date(2026, 1, 2, 3, 4, int(n), 5, time.UTC), ID: fmt.Sprintf("id-%d", n)}
	_, _ = rand.NewChaCha8([32]byte{n}).Read(file.data) // it cannot fail
	return file
}

func (f targetFile) write(replace *storage.Object) storage.Write {
	return storage.Write{File: f.File, Size: int64(len(f.data)), CRC: chunk.Checksum(f.data), Replace: replace, Within: 5 * time.Minute}
}

func targetContent(data []byte) storage.Content {
	return storage.Content{Reader: bytes.NewReader(data), Size: int64(len(data)), CRC: chunk.Checksum(data)}
}

// targetFixture is an empty destination.
type targetFixture struct {
	*testing.T
	target storage.Target
	site   targetSite
	lease  storage.Lease // of the latest draft
}

func targetOpen(t *testing.T, site targetSite, config storage.StoresConfig) *targetFixture {
	stores, err := storage.NewStores(config)
	targetCheck(t, err)
	_, err = stores.Open(t.Context())
	targetCheck(t, err)
	if config.Directory == nil { // a bucket has drafts only after its trial
		_, err = stores.Try(t.Context())
		targetCheck(t, err)
	}
	return &targetFixture{T: t, target: stores.Target(), site: site, lease: storage.Lease{Epoch: "epoch"}}
}

// begin begins a draft under a new lease.
func (f *targetFixture) begin(w storage.Write) (storage.Draft, error) {
	f.lease.Token++
	return f.target.Begin(f.Context(), f.lease, w)
}

// fill returns a draft that is ready to be published.
func (f *targetFixture) fill(w storage.Write, data []byte) storage.Draft {
	f.Helper()
	draft, err := f.begin(w)
	f.check(err)
	f.Cleanup(draft.Close)
	f.check(draft.Append(f.Context(), targetContent(data)))
	return draft
}

// tryWrite returns the first error, since a Target may choose at which step it fails.
func (f *targetFixture) tryWrite(w storage.Write, content storage.Content) error {
	draft, err := f.begin(w)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := draft.Append(f.Context(), content); err != nil {
		return err
	}
	return draft.Publish(f.Context())
}

// publish writes a file to an empty path.
func (f *targetFixture) publish(file targetFile) {
	f.Helper()
	if err := f.tryWrite(file.write(nil), targetContent(file.data)); err != nil {
		f.Fatalf("publish %q: %v", file.Path, err)
	}
}

func (f *targetFixture) stat(path string) *storage.Object {
	f.Helper()
	object, err := f.target.Stat(f.Context(), path)
	f.check(err)
	return object
}

func (f *targetFixture) read(path string, offset, size int64) ([]byte, error) {
	body, err := f.target.ReadRange(f.Context(), path, offset, size)
	if err != nil {
		return nil, err
	}
	defer func() { f.check(body.Close()) }()
	return io.ReadAll(body)
}

func (f *targetFixture) drafts(path string) []storage.DraftName {
	f.Helper()
	names, err := f.target.Drafts(f.Context(), path)
	f.check(err)
	return names
}

func (f *targetFixture) createUpload(file targetFile) storage.Upload {
	f.Helper()
	file.PartSize = 5 << 20
	id, err := f.target.CreateUpload(f.Context(), file.File)
	f.check(err)
	return storage.Upload{Path: file.Path, ID: id}
}

func (f *targetFixture) putPart(upload storage.Upload, number int32, data []byte) storage.Part {
	f.Helper()
	etag, err := f.target.PutPart(f.Context(), upload, number, targetContent(data))
	f.check(err)
	return storage.Part{Number: number, ETag: etag, CRC: new(chunk.Checksum(data))}
}

func (f *targetFixture) wantFile(file targetFile) {
	f.Helper()
	o, size := f.stat(file.Path), int64(len(file.data))
	if o == nil || o.Generation == nil || o.Generation.Path != file.Path || o.Generation.Compare(file.Generation) != 0 ||
		o.Size != size || o.CRC != nil && *o.CRC != chunk.Checksum(file.data) {
		f.Fatalf("%q holds %+v, want generation %s of %d bytes", file.Path, o, file.ID, size)
	}
	if size == 0 {
		return // it has no range to read
	}
	if got, err := f.read(file.Path, 0, size); err != nil || !bytes.Equal(got, file.data) {
		f.Fatalf("%q does not hold the bytes of generation %s (error: %v)", file.Path, file.ID, err)
	}
}

func (f *targetFixture) wantNothing(path string) {
	f.Helper()
	if o := f.stat(path); o != nil {
		f.Fatalf("%q holds %+v, want nothing", path, o)
	}
	_, err := f.read(path, 0, 1)
	f.wantKind(err, storage.Missing)
}

func (f *targetFixture) wantUploads(path string, want ...storage.Upload) {
	f.Helper()
	if got, err := f.target.Uploads(f.Context(), path); err != nil || !slices.Equal(got, want) {
		f.Fatalf("the uploads on %q are %v (error: %v), want %v", path, got, err, want)
	}
}

// wantGone checks that nothing more can be done with an upload of file in one part.
func (f *targetFixture) wantGone(upload storage.Upload, file targetFile, part storage.Part) {
	f.Helper()
	_, err := f.target.PutPart(f.Context(), upload, part.Number, targetContent(file.data))
	f.wantKind(err, storage.NoUpload)
	_, err = f.target.Parts(f.Context(), upload)
	f.wantKind(err, storage.NoUpload)
	f.wantKind(f.target.Complete(f.Context(), upload, []storage.Part{part}, chunk.Checksum(file.data)), storage.NoUpload)
	f.check(f.target.Abort(f.Context(), upload))
	f.wantUploads(upload.Path)
	f.wantNothing(upload.Path)
}

func (f *targetFixture) wantKind(err error, kind storage.Kind) {
	f.Helper()
	if err == nil || storage.KindOf(err) != kind {
		f.Fatalf("got %v (%v), want an error of kind %v", err, storage.KindOf(err), kind)
	}
}

func (f *targetFixture) check(err error) {
	f.Helper()
	targetCheck(f.T, err)
}

func targetCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
