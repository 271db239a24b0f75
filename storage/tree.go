package storage

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"chunkline/source/chunk"
)

// What messages call Walk and a Removal.
const (
	OpWalk   = "list the mirror"
	OpRemove = "remove the file"
)

// ErrNotFound is the failure of a Removal whose path no longer holds the file that was found.
var ErrNotFound = &Error{Op: OpRemove, Kind: Changed, Err: errors.New("the path no longer holds the file that was to be removed")}

// Entry is something in a tree. A bucket has only files.
type Entry struct {
	Path string
	// Mode has the type, and where the store keeps those, the permission bits.
	Mode fs.FileMode
	Size int64
	// ModTime is the one that a sender can set. It is zero in a bucket.
	ModTime time.Time
	// Changed is when the entry was last written or changed in any way, by the store's clock. It is zero if that is not known.
	Changed time.Time
	Target  string // of a link
}

// Tree lists what is published, and needs no Setup.
type Tree interface {
	// Walk calls visit with all that is below a folder, or with "" in the whole store, in any order. It follows no
	// link, and leaves out chunkline's own folder. Where the store has directories, the folder itself comes first, or
	// whatever is at its path, and visit may return fs.SkipDir for one. A folder that is absent is empty.
	Walk(ctx context.Context, folder string, visit func(Entry) error) error
}

// Remover is the part of a Target that a mirror needs.
type Remover interface {
	Tree
	// Clock returns a time that the store's clock has reached.
	Clock(ctx context.Context) (time.Time, error)
	// PrepareRemoval begins the removal of a file, which is fenced as a draft is: it can no longer be committed once
	// it has been revoked or, if Drafts does not list it, once within has passed.
	PrepareRemoval(ctx context.Context, lease Lease, path string, found *Object, within time.Duration) (Removal, error)
}

// Removal is a removal that has been prepared.
type Removal interface {
	// Commit succeeds if the path is empty afterwards, and fails with Changed if it holds another file than the one
	// that was found. Only after a failure of kind Unknown may the file have been removed.
	Commit(ctx context.Context) error
	Close()
}

// Shaper is a Target that has directories and links of its own. In any other, they exist only in a mirror's manifest.
type Shaper interface {
	// Shape begins changes to a mirror, under the lease of its manifest's path. Drafts lists them, and once they are
	// revoked no link is made or removed.
	Shape(ctx context.Context, lease Lease, manifest string) (Shape, error)
}

// Shape changes one mirror's directories and links. No method follows a link. Each fails with Refused if something is in its way.
type Shape interface {
	// Owns reports whether the mirror has made or claimed a directory or a link at the path.
	Owns(path string) (bool, error)
	// Claim makes a path the mirror's, whatever is there.
	Claim(path string) error
	// Make claims the path, and puts a directory or a link there. A link replaces anything but a directory, so the
	// caller must have kept that.
	Make(e Entry) error
	// Remove removes a directory if it is empty, or anything else that the caller has kept, and gives up the claim.
	// It reports whether the path is empty afterwards.
	Remove(path string) (removed bool, err error)
	// Adjust gives what is at the path the entry's time and, unless keepMode is set, its permissions.
	Adjust(e Entry, keepMode bool) error
	// Sync makes all changes so far durable.
	Sync() error
	Close()
}

// ErrNotListed is the failure of a Snapshot whose file is not the generation that its manifest lists.
var ErrNotListed = &Error{Op: "make the snapshot", Kind: Changed, Err: errors.New("a file has changed since the mirror was compared")}

// Snapshots keeps the last trees that each mirror has had, and names the current one.
type Snapshots interface {
	// Begin begins the snapshot of a manifest. It returns nil if that is the current one already, unless afresh is set.
	Begin(prefix string, created time.Time, afresh bool) (Snapshot, error)
}

// Snapshot is a tree that no reader sees yet.
type Snapshot interface {
	// Add takes the entries in the manifest's order, with their names as paths. A file is g at the destination.
	Add(ctx context.Context, e Entry, g chunk.Generation) error
	// Switch makes the snapshot durable, and then the current one, in one step.
	Switch() error
	Close()
}
