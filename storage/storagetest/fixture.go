package storagetest

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// targetFixture is an empty destination.
type targetFixture struct {
	*testing.T
	target storage.Target
	site   Site
	lease  storage.Lease // of the latest draft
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
	f.check(draft.Append(f.Context(), Content(data)))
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
func (f *targetFixture) publish(file Version) {
	f.Helper()
	if err := f.tryWrite(file.Write(nil), Content(file.Data)); err != nil {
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

func (f *targetFixture) createUpload(file Version) storage.Upload {
	f.Helper()
	file.PartSize = 5 << 20
	id, err := f.target.CreateUpload(f.Context(), file.File)
	f.check(err)
	return storage.Upload{Path: file.Name(), ID: id}
}

func (f *targetFixture) putPart(upload storage.Upload, number int32, data []byte) storage.Part {
	f.Helper()
	etag, err := f.target.PutPart(f.Context(), upload, number, Content(data))
	f.check(err)
	return storage.Part{Number: number, ETag: etag, CRC: new(chunk.Checksum(data))}
}

func (f *targetFixture) wantFile(file Version) {
	f.Helper()
	o, size := f.stat(file.Path), int64(len(file.Data))
	if o == nil || o.Generation == nil || o.Generation.Path != file.Path || o.Generation.Compare(file.Generation) != 0 ||
		o.Size != size || o.CRC != nil && *o.CRC != chunk.Checksum(file.Data) {
		f.Fatalf("%q holds %+v, want generation %s of %d bytes", file.Path, o, file.ID, size)
	}
	if size == 0 {
		return // it has no range to read
	}
	if got, err := f.read(file.Path, 0, size); err != nil || !bytes.Equal(got, file.Data) {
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
func (f *targetFixture) wantGone(upload storage.Upload, file Version, part storage.Part) {
	f.Helper()
	_, err := f.target.PutPart(f.Context(), upload, part.Number, Content(file.Data))
	f.wantKind(err, storage.NoUpload)
	_, err = f.target.Parts(f.Context(), upload)
	f.wantKind(err, storage.NoUpload)
	f.wantKind(Complete(f.Context(), f.target, upload, []storage.Part{part}, chunk.Checksum(file.Data)), storage.NoUpload)
	f.check(f.target.Abort(f.Context(), upload))
	f.wantUploads(upload.Path)
	f.wantNothing(upload.Path)
}

func (f *targetFixture) wantKind(err error, kind storage.Kind) {
	f.Helper()
	WantKind(f.T, err, kind)
}

func (f *targetFixture) check(err error) {
	f.Helper()
	Check(f.T, err)
}
