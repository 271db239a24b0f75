package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Kind says what a failure means for its caller.
type Kind int

const (
	// Unknown means an unknown outcome: the request may have taken effect, or may yet.
	Unknown Kind = iota
	// Unavailable means that it took no effect, and may succeed later.
	Unavailable
	// Refused means that the store objects to this very request.
	Refused
	// Missing means that the object, or that range of it, is not there.
	Missing
	// Changed means that a write's condition did not hold.
	Changed
	// NoUpload means that the upload was completed, aborted or expired.
	NoUpload
	// BadPart means that the upload's parts are not the ones named.
	BadPart
)

func (k Kind) String() string {
	return [...]string{"unknown", "unavailable", "refused", "missing", "changed", "no upload", "bad part"}[k]
}

var (
	// ErrNeedsUpload means that a draft cannot be used safely or at all, and has had no effect.
	// The file is to be written as an upload of one part, which the ledger has aborted when it is stale.
	ErrNeedsUpload = errors.New("the file needs an upload")
	// ErrExpired means that a draft or a Commit came too late. Its kind is Unavailable.
	ErrExpired = errors.New("the signature ran out")
	// ErrHung means that a call into a file system has not returned, as on a hard NFS
	// mount whose server is away. Other calls into it are likely to be stuck too.
	ErrHung = errors.New("its file system does not answer")
	// ErrUnsafe means that a store is known to break P1 or P2 however it is used.
	ErrUnsafe = errors.New("the store is unsafe")
)

// Error is a failed request to the store.
type Error struct {
	Op   string
	Kind Kind
	Err  error
}

func (e *Error) Error() string { return e.Op + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// KindOf returns the kind of err, which is Unknown unless it is an *Error.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Unknown
}

// Denied reports whether a request was refused for lack of permission.
func Denied(err error) bool { return KindOf(err) == Refused && errors.Is(err, fs.ErrPermission) }

// Full reports whether a write failed because a disk or a quota is full.
func Full(err error) bool {
	return slices.ContainsFunc(fullErrors, func(full error) bool { return errors.Is(err, full) })
}

// UnknownFormat is a generation that was recorded in a way that this release
// cannot read. The file may be newer than any that it has, and is left alone.
type UnknownFormat struct{ Where, Version string }

func (e UnknownFormat) Error() string {
	return fmt.Sprintf("%s has the format version %.32q, which this release does not know; upgrade chunkline, or remove the file", e.Where, e.Version)
}
