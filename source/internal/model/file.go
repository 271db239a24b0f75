// Package model has the values that the parts of a sender pass to each other: a version of a local file (file.go),
// what the journal keeps of a path (entry.go, receipt.go), and of the roster (sites.go). It does no I/O, so the
// planner can use it.
package model

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"
)

// ErrChanged means that a file is no longer the version that was seen.
var ErrChanged = errors.New("changed while it was being sent")

// ErrExcluded is the outcome of a File that is Excluded.
var ErrExcluded = errors.New("the sender's filter has come to leave the file out")

// ErrPinned means that a program has a file open and lets no other rename or delete it, which only Windows allows.
var ErrPinned = errors.New("another program has it open")

// ErrSealed means that a generation cannot go again, because pipelines take its id only in encrypted records.
var ErrSealed = errors.New("was sent encrypted, and the sender does not encrypt")

// IsNotExist reports whether err means that a name holds nothing, which is also so
// when a file has taken the place of a directory above it.
func IsNotExist(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Version identifies a version of a file by its metadata from stat. It leaves out the device, whose number may
// differ after a reboot. The journal stores it under the name "stamp".
type Version struct {
	Size     int64       `json:"size"`
	Seconds  int64       `json:"mtime"`
	Nanos    int64       `json:"mtime_ns"`
	Changed  int64       `json:"ctime_ns"` // shows a rewrite whose modification time was put back
	Inode    uint64      `json:"inode"`
	PermBits fs.FileMode `json:"mode"`
}

// ModTime returns the file's modification time.
func (s Version) ModTime() time.Time { return time.Unix(s.Seconds, s.Nanos) }

// EqualExceptCtime reports whether at most the change times differ. A new hard link or a rename moves that time
// just as a rewrite does, so only the content can then tell whether the two are one version.
func (s Version) EqualExceptCtime(other Version) bool {
	other.Changed = s.Changed
	return s == other
}

// Date is the time under which a file is filed when the prefix has date placeholders. It names the file too,
// because it holds for that file only, and not for a later one of the same name.
type Date struct {
	Seconds int64  `json:"time"` // since 1970
	File    string `json:"file"` // the name by which the sender knows the file
	Inode   uint64 `json:"inode"`
	Born    int64  `json:"btime_ns,omitempty"` // tells apart files that reuse an inode; zero if it is unknown
}

// File is one version of a local file.
type File struct {
	Root    string // the directory it was found below; empty if it was named directly
	Name    string // below Root and /-separated, or as it was named
	Path    string // under which it is sent
	Version Version
	Date    Date // zero unless Path has one
	// DateChecked means that this version's content is known to belong under Date.
	DateChecked bool
	// Extends is the id of a generation whose entry's Whole content this version begins with. Text means that the
	// check also found the file to be text.
	Extends string
	Text    bool
	// Via is set if the file has left its name, as a rotated log has. It names a descriptor that leads to the file.
	Via string
	// Rotated is like Descent.Rotated, but of the name, whose earlier files may have had other paths.
	Rotated int64
	// Piped is for a stream, and means that its writer may fail unseen.
	Piped bool
	// Unsettled means that the file was not at rest. It may then grow while it is read, and its first
	// Version.Size bytes are sent.
	Unsettled bool
	// Closed means that this version was known to have no writer when it was chosen for sending.
	Closed bool
	// First means that the file goes ahead of those without it.
	First bool
	// Excluded means that the filter leaves the file out, so its unfinished generation is only to be cancelled.
	Excluded bool
	// Marker means that the file is sent after the rest of its directory, of whose generations the newest was
	// created at Follows. Both are set once those have their receipts. A mirror's files and manifests follow each other too.
	Marker  bool
	Follows time.Time
	Folder  *Folder
	// To, if set, is the ids of the sites to which the journal's generation goes again. With Asks, only its last chunk
	// goes, to request their receipts.
	To   []string
	Asks bool
}

// Local returns the file's name in the file system.
func (f File) Local() string { return filepath.Join(f.Root, f.Name) }

// Limits of a Batch. The one on bytes keeps file versions from going stale while they wait behind a large file.
const (
	MaxBatchFiles = 1024
	maxBatchBytes = 32 << 20
)

// Batch is files that share one write to the journal.
type Batch struct {
	Files []File
	bytes int64
}

// Add appends a file.
func (b *Batch) Add(f File) {
	b.Files = append(b.Files, f)
	b.bytes += f.Version.Size
}

// Full reports whether the batch should take no more.
func (b *Batch) Full() bool { return FillsBatch(len(b.Files), b.bytes) }

// FillsBatch reports whether so many files, with so many bytes in all, make a full batch.
func FillsBatch(files int, bytes int64) bool { return files >= MaxBatchFiles || bytes >= maxBatchBytes }

// Outcome is what became of a file that was handed over to be sent.
type Outcome struct {
	File  File
	Entry Entry // of its generation; zero if none was begun
	Err   error // nil if Kafka has every chunk
	// Interrupted means that Err is not the file's fault, so that it can be taken up again as it is.
	Interrupted bool
	// ReceiptRequested means that only the last chunk was sent, in order to get the receipt again.
	ReceiptRequested bool
	// Omitted is how many bytes are copied from a delta's base.
	Omitted int64
	// Resent describes a resend to File.To.
	Resent *Resend
}

// Writers is whether a file is open for writing.
type Writers uint8

// What can be known of a file's writers.
const (
	WritersUnknown Writers = iota
	WritersOpen
	WritersNone
)

// Observation is what was found at a name: a version of a file, nothing, or with Err, something that cannot be
// sent or could not be examined.
type Observation struct {
	File     File
	Absent   bool
	Err      error
	IsMarker bool
	// Writers is what notifications have shown. In a listing, and if the planner asks, the system is asked first,
	// and Invisible is then why that cannot tell.
	Writers   Writers
	Invisible error
	// Unlisted means that the file is a mirror's, and that its manifest cannot list the journal's generation.
	Unlisted bool
	// Departure is set if File.Via is.
	Departure Departure
}
