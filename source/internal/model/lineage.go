package model

import (
	"cmp"
	"regexp"
	"time"

	"chunkline/source/chunk"
)

// A lineage tells a pipeline that a generation is of a different file than the one at its path, which the pipeline
// then keeps. It is the id of the file's first generation, so it is random.

// Lineages says which files get a lineage of their own.
type Lineages uint8

// The choices.
const (
	NoLineages     Lineages = iota
	LineagePerFile          // each different file, as under --after or a dated prefix
	LineagePerLog           // each file that follows a log, as under --max-wait
	LineagePerPath          // none, so a path keeps the one that it has, as under --replace
)

// Descent is what an entry says of the file that its generation is a version of.
type Descent struct {
	Lineage string `json:"lineage,omitempty"`
	// Removing is stored before the file is moved or deleted, so that it outlasts a crash between the two. Whatever
	// has the name afterwards is a different file, even with the same inode.
	Removing bool `json:"removing,omitempty"`
	// Log means that the file is text that has been appended to, or that it or the file before it was rotated.
	Log bool `json:"log,omitempty"`
	// Rotated is the modification time of the path's newest rotated file that needs no more sending, in nanoseconds
	// since 1970.
	Rotated int64 `json:"rotated_ns,omitempty"`
	// FirstSent is when the path was first sent, if it is named like a rotated log.
	FirstSent time.Time `json:"first_sent,omitzero"`
}

// Whole returns the last content that is known to have gone in full and that the file began with, or nil.
func (e *Entry) Whole() *Content {
	if e.SHA256 == nil {
		return e.Earlier
	}
	return &Content{e.FileVersion.Size, e.SHA256}
}

// Unchanged reports whether f is the version that the generation is of, and has not been found to differ from it.
// No two streams are the same.
func (e *Entry) Unchanged(f File) bool {
	return e.ID != "" && e.FileVersion == f.Version && e.State != Cancelled && f.Version.Size != chunk.UnknownSize
}

// Descend gives a new generation of f its lineage. previous is the path's last entry, or the zero Entry.
func (e *Entry) Descend(previous *Entry, f File, rule Lineages) {
	if rule == NoLineages {
		return
	}
	e.Descent = Descent{Lineage: previous.Lineage, Rotated: max(previous.Rotated, f.Rotated), Log: f.Via != ""}
	if _, is := Unrotated(e.Path); is && rule == LineagePerLog {
		e.FirstSent = cmp.Or(previous.FirstSent, e.Created)
	}
	if previous.continuesAs(f) {
		whole := previous.Whole()
		e.Log = e.Log || previous.Log || f.Text && whole != nil && whole.Size > 0 && whole.Size < f.Version.Size
		e.Earlier = whole
		return
	}
	// A rotated name holds what its log has held, and that is kept under the log's path. This is not so for a file
	// that was rotated before the sender's time.
	predates := previous.FileVersion.ModTime().Before(previous.FirstSent) && previous.FileVersion.Inode != f.Version.Inode
	followsLog := previous.Log || previous.Removing || predates || previous.ID != "" && f.Via != ""
	if rule == LineagePerFile || rule == LineagePerLog && followsLog {
		e.Lineage = e.ID
	}
	e.Log = e.Log || e.Rotated != 0 && e.Rotated >= previous.FileVersion.ModTime().UnixNano()
}

// continuesAs reports whether f is the entry's file, as it was or with bytes appended.
func (e *Entry) continuesAs(f File) bool {
	switch {
	case e.Unchanged(f):
		return true
	case e.ID == "", e.Removing, f.Extends != e.ID:
		return false
	case e.State == Sending && f.Version.Size < e.FileVersion.Size: // Kafka may have all of that generation
		return false
	}
	return f.Version.Inode == e.FileVersion.Inode || f.Via != "" // a rotated log may be read from a copy
}

// rotatedSuffix is what logrotate and its like add to a name: a number or a date, and after gzip its extension.
var rotatedSuffix = regexp.MustCompile(`([.-]\d{4}-?\d\d-?\d\d[-_T\d]*|\.\d{1,3})(\.gz)?$`)

// Unrotated returns the name of the log that name would be a rotated file of, and whether it has such a form.
func Unrotated(name string) (string, bool) {
	if at := rotatedSuffix.FindStringIndex(name); at != nil && at[0] > 0 {
		return name[:at[0]], true
	}
	return name, false
}
