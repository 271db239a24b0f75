package storage

import (
	"context"
	"errors"
	"io"
	"time"
)

// Target is a destination of any kind, as a worker sees it.
//
// Its methods are the steps of the fencing protocol. A lease cannot stop a frozen
// worker from writing when it wakes, so the destination has to refuse that write.
// A worker therefore first revokes what earlier leases began. It then begins a draft
// or an upload, has the ledger confirm its lease, and only then commits.
type Target interface {
	// Name is what messages call the destination, such as "the directory".
	Name() string
	// Probe checks that the destination is there. If a call that cannot be cancelled
	// has not returned within the given time, it fails with ErrHung.
	Probe(ctx context.Context, within time.Duration) error

	// Stat returns what is at path, or nil. It fails with Refused for a file whose
	// generation is recorded in a format that this release does not know.
	Stat(ctx context.Context, path string) (*Object, error)
	// ReadRange fails with Missing if nothing is at path. It yields fewer than size
	// bytes, or fails with Missing, if the file ends before the range does.
	ReadRange(ctx context.Context, path string, offset, size int64) (io.ReadCloser, error)

	// Begin starts a write. The draft can no longer be published once it has been
	// revoked or, if Drafts does not list it, once w.Within has passed. If w.Replace
	// is nil and the path holds a file, Begin or Publish fails with Changed. Only a
	// draft that cannot be revoked also needs the path to still hold a w.Replace that is set.
	//
	// A Target that takes parts is given one Append, and may read it only in Publish.
	// It may fail either call with ErrNeedsUpload.
	Begin(ctx context.Context, lease Lease, w Write) (Draft, error)
	// Drafts lists the drafts that do not expire by themselves, on one path or with
	// "" on all.
	Drafts(ctx context.Context, path string) ([]DraftName, error)
	// Revoke succeeds once the draft was either published before or never will be.
	Revoke(ctx context.Context, name DraftName) error

	// TakesParts reports whether stripes can be written ahead of the merge, as the
	// parts of an upload. If not, CreateUpload is refused and every upload is gone.
	TakesParts() bool
	Multipart
}

// Multipart is multipart uploads, as S3 has them.
type Multipart interface {
	CreateUpload(ctx context.Context, file File) (id string, err error)
	// PutPart returns the part's ETag. It fails with NoUpload.
	PutPart(ctx context.Context, upload Upload, number int32, content Content) (string, error)
	// Parts lists what the upload holds. It fails with NoUpload.
	Parts(ctx context.Context, upload Upload) ([]Part, error)
	// Complete fails with NoUpload or BadPart. Neither success nor NoUpload
	// says what is now at the path.
	Complete(ctx context.Context, upload Upload, parts []Part, crc uint64) error
	// Abort succeeds for an upload that is gone.
	Abort(ctx context.Context, upload Upload) error
	// Uploads lists the open uploads on a path. With "" it lists those on any
	// path, as far as the store is able to. Each has the id that it was created with.
	Uploads(ctx context.Context, path string) ([]Upload, error)
}

// TimedCompleter is a Target on which completing an upload can be made to expire, as a draft
// does. That stops a worker whose upload the ledger has lost, and so cannot have aborted.
type TimedCompleter interface {
	// PrepareComplete checks the parts, and returns the rest of Complete. That fails with
	// Unavailable once within has passed, counted from before PrepareComplete returns.
	PrepareComplete(ctx context.Context, upload Upload, parts []Part, crc uint64, within time.Duration) (func(context.Context) error, error)
}

// SharedUploads is a Target on which other programs may have uploads too.
type SharedUploads interface {
	// InUse reports whether an upload was created within the given time and holds a part.
	InUse(ctx context.Context, upload Upload, within time.Duration) (bool, error)
}

// ErrNeedsUpload means that a draft cannot be used safely or at all, and has had no effect.
// The file is to be written as an upload of one part, which the ledger has aborted when it is stale.
var ErrNeedsUpload = errors.New("the file needs an upload")

// ErrHung means that a call into a file system has not returned, as on a hard NFS
// mount whose server is away. Other calls into it are likely to be stuck too.
var ErrHung = errors.New("its file system does not answer")
