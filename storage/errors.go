package storage

import (
	"errors"
	"fmt"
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

// unknownFormat is a generation that was recorded in a way that this release
// cannot read. The file may be newer than any that it has, and is left alone.
type unknownFormat struct{ where, version string }

func (e unknownFormat) Error() string {
	return fmt.Sprintf("%s has the format version %.32q, which this release does not know; upgrade chunkline, or remove the file", e.where, e.version)
}
