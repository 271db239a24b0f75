// Package chunk is the format in which files travel through Kafka: each record carries one chunk, described by
// text headers. docs/reference/record-format.md specifies it. Read record.go first; decode.go is the way back.
package chunk

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	version = "1"
	// referenceVersion keeps a worker that knows only version 1 from publishing a reference as content.
	referenceVersion = "2"
	// addressedVersion keeps a worker that knows no sites from taking a record that is for others. Heartbeats have it too.
	addressedVersion = "3"
	// recipeVersion keeps a worker that knows only references from taking a recipe for one.
	recipeVersion = "4"
)

const (
	headerVersion     = "chunkline"
	headerPath        = "file.path"
	headerCreated     = "file.created"
	headerID          = "file.id"
	headerChunkSize   = "file.chunk-size"
	headerIndex       = "chunk.index"
	headerCRC         = "chunk.crc64"
	headerFileCRC     = "file.crc64"
	headerSize        = "file.size"
	headerSHA256      = "file.sha256"
	headerStripe      = "file.stripe"
	headerSource      = "file.source"
	headerReplyTo     = "file.reply-to"
	headerModTime     = "file.mtime"
	headerMode        = "file.mode"
	headerDirModes    = "file.dir-modes"
	headerLineage     = "file.lineage"
	headerPiped       = "file.piped"
	headerSpares      = "file.spares"
	headerCancel      = "file.cancel"
	headerAfter       = "file.after"
	headerSince       = "file.since"
	headerComplete    = "file.complete"
	headerTo          = "file.to"
	headerResend      = "file.resend"
	headerKind        = "chunk.kind"
	headerCount       = "chunk.count"
	headerBasePath    = "base.path"
	headerBaseCreated = "base.created"
	headerBaseID      = "base.id"
	headerBaseSecret  = "base.secret"
	headerEncrypted   = "encrypt.keys" // package envelope reads it
	headerMeta        = "file.meta."
)

// UnknownSize is the Size of a file whose end the sender has not yet seen.
const UnknownSize = -1

// Header is one header of a Kafka record.
type Header struct {
	Key   string
	Value []byte
}

// Generation is one version of a file.
type Generation struct {
	Path    string
	Created time.Time
	ID      string
}

// Compare orders two generations of one path, the older first.
func (g Generation) Compare(other Generation) int {
	return cmp.Or(g.Created.Compare(other.Created), cmp.Compare(g.ID, other.ID))
}

// Metadata is the user's own names and values for a file.
type Metadata map[string]string

// File is what every chunk of a generation says about the whole.
type File struct {
	Generation
	ChunkSize int64
	Size      int64 // or UnknownSize
	Stripe    int64 // chunks per stripe; 0 leaves it to the ledger
	Source    string
	ReplyTo   string
	ModTime   time.Time    // zero if not given
	Mode      *fs.FileMode // Unix permission bits; nil if not given
	Meta      Metadata
	// DirModes are the permission bits of the path's innermost directories, outermost first. A destination gives
	// them to the directories that it creates.
	DirModes []fs.FileMode
	// Lineage, if set, is the same for all generations of one file, and another for a different file of the same name.
	// A pipeline keeps a file that is replaced by one of another lineage.
	Lineage string
	// Piped means that the content came from a pipe whose writer may have failed unseen. A pipeline keeps a longer
	// file that it replaces.
	Piped bool
	// Spares means that the generation which this one replaces is the base of another path's recipes, as after a
	// rename. A pipeline keeps that one for an hour, since it may read those recipes later.
	Spares bool
	// To, if set, is the ids of the only sites that the records are for. All others skip them.
	To []string
	// Resend numbers an addressed resend, and must be higher than that of any earlier one of the generation. The sites
	// in To begin the generation afresh, once for each number. Without it, a last chunk only asks them for their receipts.
	Resend int64
	// Secret is what ID was derived from, if it was. No header has it, but package envelope puts it inside the
	// encryption, which a sealed id requires.
	Secret Secret
}

// Record is a chunk of a generation, or its cancellation.
type Record struct {
	File
	Index int64
	Value []byte
	CRC   uint64 // of Value

	Last    bool
	FileCRC uint64 // on the last chunk
	SHA256  []byte // on the last chunk, optional
	// After, on the last chunk, makes the file a marker.
	After *Position
	// Folder may come with After.
	Folder *Folder

	// Base makes the record a recipe or a reference. It then stands for a run of chunks from Index on,
	// and Last says that the run ends with the file's last chunk.
	Base *Generation
	// Count, with Base, makes the record a recipe of that many chunks. Value is their formulas, as AppendFormula
	// writes them, and Base may have another path. Without Count it is a reference: the chunks are the same as
	// in that generation of the path, and Value is their SHA-256 sums.
	Count int64
	// BaseSecret proves that the record's sender has sent Base. No recipe is resolved without it.
	BaseSecret Secret

	// Cancel is the sender's reason for giving the generation up. If it is
	// set, only Generation, To and Resend have a meaning.
	Cancel string
}

// Key returns the record's Kafka key.
func (r *Record) Key() []byte {
	if r.Cancel != "" {
		return []byte(r.ID + "/cancel")
	}
	return strconv.AppendInt([]byte(r.ID+"/"), r.Index, 10)
}

// Headers returns the record's Kafka headers.
func (r *Record) Headers() []Header {
	headers := make([]Header, 0, 14+len(r.Meta))
	add := func(key, value string) {
		if value != "" {
			headers = append(headers, Header{key, []byte(value)})
		}
	}
	switch {
	case len(r.To) > 0:
		add(headerVersion, addressedVersion)
		add(headerTo, strings.Join(r.To, ","))
		if r.Resend != 0 {
			add(headerResend, strconv.FormatInt(r.Resend, 10))
		}
	case r.IsRecipe():
		add(headerVersion, recipeVersion)
		add(headerCount, strconv.FormatInt(r.Count, 10))
		if r.Base.Path != r.Path {
			add(headerBasePath, r.Base.Path)
		}
	case r.Base != nil:
		add(headerVersion, referenceVersion)
	default:
		add(headerVersion, version)
	}
	if r.Base != nil {
		add(headerBaseCreated, r.Base.Created.UTC().Format(time.RFC3339Nano))
		add(headerBaseID, r.Base.ID)
		add(headerBaseSecret, hex.EncodeToString(r.BaseSecret))
	}
	add(headerPath, r.Path)
	add(headerCreated, r.Created.UTC().Format(time.RFC3339Nano))
	add(headerID, r.ID)
	if r.Cancel != "" {
		add(headerCancel, Shorten(r.Cancel, maxReason))
		return headers
	}
	add(headerChunkSize, strconv.FormatInt(r.ChunkSize, 10))
	add(headerIndex, strconv.FormatInt(r.Index, 10))
	add(headerCRC, FormatCRC(r.CRC))
	if r.Size != UnknownSize {
		add(headerSize, strconv.FormatInt(r.Size, 10))
	}
	if r.Last {
		add(headerFileCRC, FormatCRC(r.FileCRC))
		add(headerSHA256, hex.EncodeToString(r.SHA256))
		add(headerAfter, r.After.text())
		if r.After != nil && r.Folder != nil {
			add(headerSince, r.Folder.since())
			add(headerComplete, strings.Join(r.Folder.Complete, ","))
		}
	}
	if r.Stripe > 0 {
		add(headerStripe, strconv.FormatInt(r.Stripe, 10))
	}
	add(headerSource, r.Source)
	add(headerReplyTo, r.ReplyTo)
	if !r.ModTime.IsZero() && fitsRFC3339(r.ModTime) {
		add(headerModTime, r.ModTime.UTC().Format(time.RFC3339Nano))
	}
	if r.Mode != nil {
		add(headerMode, formatModes(*r.Mode))
	}
	add(headerDirModes, formatModes(r.DirModes...))
	add(headerLineage, r.Lineage)
	if r.Piped {
		add(headerPiped, "1")
	}
	if r.Spares {
		add(headerSpares, "1")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Meta)) {
		headers = append(headers, Header{headerMeta + name, []byte(r.Meta[name])})
	}
	return headers
}

// formatModes returns permission bits in octal, separated by commas.
func formatModes(modes ...fs.FileMode) string {
	texts := make([]string, len(modes))
	for i, mode := range modes {
		texts[i] = fmt.Sprintf("%04o", uint32(mode&maxMode))
	}
	return strings.Join(texts, ",")
}
