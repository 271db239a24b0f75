package storage

import (
	"context"
	"io"
	"time"
)

// Target is a destination of any kind, as a worker sees it.
//
// Its methods are the steps of the fencing protocol. A lease cannot stop a frozen
// worker from writing when it wakes, so the destination has to refuse that write.
// A worker therefore first revokes the drafts and aborts the uploads that earlier leases
// began. It then prepares a write, has the ledger confirm its lease, and only then commits.
//
// Each method says what must hold afterwards, and not which requests bring that about.
// A write can be fenced by removing its data, by a condition on the path, or by a
// permission that runs out, and an upload need not be a thing that the store itself knows.
type Target interface {
	Keeper
	Remover
	// Name is what messages call the destination, such as "the directory".
	Name() string
	// Probe checks that the destination is there. If a call that cannot be cancelled
	// has not returned within the given time, it fails with ErrHung.
	Probe(ctx context.Context, within time.Duration) error
	// Room fails, with an error for which Full is true, if it is known that an unfinished
	// file cannot take size more bytes and still leave room for small files.
	Room(size int64) error

	// Stat returns what is at path, or nil. It fails with Refused for a file whose
	// generation is recorded in a format that this release does not know.
	Stat(ctx context.Context, path string) (*Object, error)
	// ReadRange fails with Missing if nothing is at path. It yields fewer than size
	// bytes, or fails with Missing, if the file ends before the range does.
	ReadRange(ctx context.Context, path string, offset, size int64) (io.ReadCloser, error)

	// Begin starts a write. The draft can no longer be published once it has been
	// revoked or, if Drafts does not list it, once w.Within has passed. If w.Replace
	// is nil and the path holds a file, Begin or Publish fails with Changed. So it
	// does if the path holds another file than w.Replace, which may not have been kept.
	//
	// A Target that takes parts is given one Append, and may read it only in Publish.
	// It may fail Begin or Publish with ErrNeedsUpload.
	Begin(ctx context.Context, lease Lease, w Write) (Draft, error)
	// Drafts lists the drafts that do not expire, on one path or with "" on all.
	Drafts(ctx context.Context, path string) ([]DraftName, error)
	// Revoke succeeds once the draft was either published before or never will be.
	Revoke(ctx context.Context, name DraftName) error

	// TakesParts reports whether a file can be written as an upload: in parts that arrive in
	// any order, from any worker, ahead of the merge. If not, CreateUpload is refused and
	// every upload is gone.
	TakesParts() bool
	// DropsParts reports whether publishing a file discards the parts of all other uploads on its path.
	DropsParts() bool
	// CreateUpload returns the id by which every worker can use a new upload. No part of
	// it is visible at the path, or becomes a part of another upload, before it is committed.
	CreateUpload(ctx context.Context, file File) (id string, err error)
	// PutPart succeeds only if the part is stored undamaged, and returns a tag that names
	// those bytes. For an upload that is gone it either fails with NoUpload or has no effect on the path.
	PutPart(ctx context.Context, upload Upload, number int32, content Content) (etag string, err error)
	// Parts lists what the upload holds, in order. It may fail with NoUpload.
	Parts(ctx context.Context, upload Upload) ([]Part, error)
	// PrepareCommit returns the step that publishes exactly these parts. Either of the two fails
	// with BadPart if one is missing or was replaced, or with NoUpload. A store that has lost
	// parts, for whatever reason, needs no other way to say so. Where the store can enforce it, the
	// Commit fails with Changed unless the path holds replace, which is nil for nothing.
	//
	// Where the store can enforce it, the Commit fails with ErrExpired once within has passed,
	// counted from before PrepareCommit returns. That stops a worker whose upload the
	// ledger has lost, and so cannot have aborted.
	PrepareCommit(ctx context.Context, upload Upload, parts []Part, crc uint64, replace *Object, within time.Duration) (Commit, error)
	// Abort succeeds once no Commit of the upload that has been prepared can replace a file
	// that is published later. So it succeeds for an upload that is gone. A store with nothing
	// to abort meets this by failing a Commit, with Changed, unless the path holds what that
	// was to replace. An upload that Uploads lists is gone afterwards.
	Abort(ctx context.Context, upload Upload) error
	// Uploads lists the uploads that would keep their space unless they were aborted, on a
	// path or with "" on any, as far as the store is able to. Each has the id that it was
	// created with. A store that discards unused parts by itself may list none.
	Uploads(ctx context.Context, path string) ([]Upload, error)
	// InUse reports whether a listed upload was created within the given time and holds a
	// part, or is a Keep that is still at work. It is always false where no other program's uploads are listed.
	InUse(ctx context.Context, upload Upload, within time.Duration) (bool, error)
}

// Batcher is a Target whose drafts cost less the more of them are under way together.
type Batcher interface {
	// BatchSize returns how many are worth having under way, or 0 if no more than anywhere else.
	BatchSize() int
}

// Commit publishes an upload. If it is certain, the file was published by this call, even
// if a consumer has taken it since. Otherwise neither success nor NoUpload says what is
// at the path, and only a Stat does.
type Commit func(context.Context) (certain bool, err error)

// Draft is a write that has begun and is not yet committed. No consumer sees it.
type Draft interface {
	// Append adds content. After a failure the draft is as it was before, and
	// the same content may be tried again.
	Append(ctx context.Context, content Content) error
	// Publish commits the write: it puts the file at its path if it has the size and CRC
	// that it was begun with and has not been revoked. It may be called once.
	// Only after a failure of kind Unknown may the file be there. A revoked draft
	// fails with that kind too, since a file system cannot tell it from a lost reply.
	Publish(ctx context.Context) error
	// Close removes the draft unless it was published.
	Close()
}

// Lease names the holder of a draft. Tokens count only within their epoch.
type Lease struct {
	Epoch string // without a dot
	Token uint64
}

// DraftName names a draft that can be revoked.
type DraftName struct {
	Key string // the same for all drafts of one path
	Lease
}
