package model

import (
	"io/fs"
	"time"

	"chunkline/source/chunk"
)

// State is how far a generation has come.
type State string

// The states of a generation.
const (
	Sending   State = "sending"
	Sent      State = "sent"
	Cancelled State = "cancelled" // or sent, but to another topic or since found to differ from the file
	Failed    State = "failed"    // in a pipeline, and the file is to be sent again
)

// Entry is the newest generation of a path.
type Entry struct {
	Version int `json:"version,omitempty"` // set when it is stored

	Path    string    `json:"-"`
	Created time.Time `json:"created"`
	ID      string    `json:"id"`
	State   State     `json:"state"`
	// Secret is what ID was derived from. It is kept if the generation is encrypted, or can become a base.
	Secret chunk.Secret `json:"secret,omitempty"`
	// FollowsPublished means that Created was derived from that of a published generation, so it is not misdated.
	FollowsPublished bool `json:"vouched,omitempty"`
	// Elsewhere means that the generation was sent to another topic than the one that the journal is bound to.
	Elsewhere bool `json:"-"`

	// Local is the file's absolute name, if a run has sent it. Runs with other files may share the journal.
	Local string `json:"local,omitempty"`

	FileVersion Version        `json:"stamp"`
	DirModes    []fs.FileMode  `json:"dir_modes,omitempty"` // as they were when the generation began
	Date        Date           `json:"date,omitzero"`       // that the path has from the prefix
	ClusterID   string         `json:"cluster_id,omitempty"`
	TopicID     string         `json:"topic_id"`             // tells a topic from an earlier one of its name
	BrokersID   string         `json:"brokers_id,omitempty"` // a fingerprint of the bootstrap brokers
	Source      string         `json:"source"`
	ReplyTo     string         `json:"reply_to,omitempty"`
	Meta        chunk.Metadata `json:"meta,omitempty"`
	KeysID      string         `json:"keys_id,omitempty"` // a fingerprint of the signer, the audience and the recipients
	ChunkSize   int64          `json:"chunk_size"`
	Stripe      int64          `json:"stripe"`
	Lane        int32          `json:"lane"` // the first stripe's partition, modulo the number of partitions

	// Acked stops short of the last chunk, so that this can be sent again alone.
	Acked   Checkpoint `json:"acked,omitzero"`
	Updated time.Time  `json:"updated"`
	Missing time.Time  `json:"missing,omitzero"` // since when Prune has not found the file

	// SHA256 is of the whole content, once that is sent. Earlier releases kept none.
	SHA256 []byte `json:"sha256,omitempty"`
	// CRC is too, for a mirror's file.
	CRC uint64 `json:"file_crc64,string,omitempty"`
	// Earlier is the last content that went in full before this generation, if the file has only grown since.
	Earlier *Content `json:"earlier,omitempty"`
	Descent
	// Streamed is what a stream held, once it has ended. A stream has no FileVersion and no SHA256.
	Streamed *Content `json:"streamed,omitempty"`
	// Piped means that the content is a stream whose writer may have failed unseen.
	Piped bool `json:"piped,omitempty"`
	// Kept is the name under which a pipeline has kept the generation, because a newer one had its path.
	Kept string `json:"kept,omitempty"`
	// Writer means that the file was open for writing when it was last read, so it may have changed since without
	// a change of FileVersion.
	Writer bool `json:"writer,omitempty"`
	// Closed means that this version is known to have had no writer. A later run may be unable to find that out.
	Closed bool `json:"closed,omitempty"`
	// Unsettled means that the file was sent before it had come to rest.
	Unsettled bool `json:"unsettled,omitempty"`

	// Marker means that the last chunk says where the topic ended once the rest of the directory was in Kafka.
	Marker bool `json:"marker,omitempty"`
	// Hashed means that the journal keeps the generation's signature once that is sent, so that it can become a base.
	Hashed bool `json:"hashed,omitempty"`
	// NewSignature is stored with the entry. An entry that is read has none.
	NewSignature *Signature `json:"-"`
	// Base makes the generation a delta, whose recipes name that earlier one.
	Base *Base `json:"base,omitempty"`
	// Spared is the generation that this one replaces, if pipelines are to keep that for a while as another path's base.
	Spared *Base `json:"spared,omitempty"`

	// Positions are where Kafka has the records, until no pipeline needs them any more.
	Positions Positions `json:"positions,omitempty"`

	// Span is where the records were first written. Earlier releases kept none.
	Span Span `json:"span,omitempty"`
	// Truncated means that Kafka has lost some of them, after a site had read them.
	Truncated bool       `json:"truncated,omitempty"`
	Resending *Resending `json:"resending,omitempty"`
	// Folder is set for a marker.
	Folder *Folder `json:"folder,omitempty"`

	// Receipts are in the order of their sites' ids.
	Receipts []Receipt `json:"-"`
	// Published and Skipped are the groups that have said so without naming a site, as earlier releases do.
	Published  []string `json:"published,omitempty"`
	Skipped    []string `json:"skipped,omitempty"`
	Superseded bool     `json:"superseded,omitempty"` // in any pipeline
	Resends    int      `json:"resends,omitempty"`    // new generations of this version of the file, after failures

	// Removed is when the sender moved or deleted the file. FileVersion is then zero, and RemovedSize has its size.
	Removed     time.Time `json:"removed,omitzero"`
	RemovedSize int64     `json:"removed_size,omitempty"`
}

// Checkpoint is the start of a file that Kafka has acknowledged without a gap,
// with what it takes to go on without reading that part again.
type Checkpoint struct {
	Chunks int64  `json:"chunks"`
	CRC    uint64 `json:"crc64,string"`
	SHA256 []byte `json:"sha256_state"` // the hash's state, as crypto/sha256 marshals it
	// Omitted is how many of those bytes recipes have copied from the base.
	Omitted int64 `json:"omitted,omitempty"`
}

// Generation returns the generation that the entry describes.
func (e *Entry) Generation() chunk.Generation {
	return chunk.Generation{Path: e.Path, Created: e.Created, ID: e.ID}
}

// Size returns the size of the generation, also after its file was removed.
func (e *Entry) Size() int64 {
	if e.Removed.IsZero() {
		return e.FileVersion.Size
	}
	return e.RemovedSize
}

// IsSent reports whether this version of the file has been sent completely and need not be sent again.
func (e *Entry) IsSent(version Version, now time.Time) bool {
	return e.State == Sent && e.FileVersion == version && !e.Misdated(now)
}

// MayBeSent reports whether the file differs from the sent version at most in its change time. It is then sent if
// its content still matches SHA256.
func (e *Entry) MayBeSent(version Version, now time.Time) bool {
	return e.SHA256 != nil && e.FileVersion.EqualExceptCtime(version) && e.IsSent(e.FileVersion, now)
}

// Marks reports whether the generation is a marker that is later than all the files that f follows.
func (e *Entry) Marks(f File) bool { return e.Marker && e.Created.After(f.Follows) }

// LeaveTopic drops what holds only for the topic that the generation was sent to. It stays sent if a site has answered
// for it by its id, since that site has the file whichever topic it reads, or if a manifest answers for it.
func (e *Entry) LeaveTopic() {
	e.Elsewhere, e.FollowsPublished, e.Resends, e.Base, e.Positions = true, e.Accepted(), 0, nil, nil
	if e.State == Sent && (e.SettledSomewhere() || e.InMirror()) {
		return
	}
	if e.State == Sent {
		e.State = Cancelled
	}
	e.Published, e.Skipped, e.Receipts, e.Superseded = nil, nil, nil, false
}

// InKafka reports whether a pipeline may still need the generation's records.
func (e *Entry) InKafka() bool {
	return len(e.Positions) > 0 && (e.State == Sending || e.State == Sent)
}

const (
	// maxClockStep is the largest backward step of the clock that is treated as an error of the clock, and not as
	// its correction. It is long because wrongly assuming a correction has new versions silently discarded as
	// older, while the opposite mistake shows up as dead letters.
	maxClockStep = 300 * 24 * time.Hour
	// firstYear is when the record format was defined. A clock that shows an earlier year has been reset.
	firstYear = 2026
)

// Misdated reports whether the generation was created by a clock that was far
// ahead and has been corrected. The coordinator has then refused it, and would
// refuse any that followed it in time.
func (e *Entry) Misdated(now time.Time) bool {
	return e.Created.Sub(now) > maxClockStep && now.Year() >= firstYear && !e.Accepted()
}

// Accepted reports whether a pipeline is known to have accepted this creation time as valid.
func (e *Entry) Accepted() bool { return e.FollowsPublished || e.HasArrived() }

// DateAfter sets e.Created later than the path's previous generation, even if the clock has stepped back, unless
// that generation is misdated.
func (e *Entry) DateAfter(previous *Entry, now time.Time) {
	e.Created = now
	if !now.After(previous.Created) && !previous.Misdated(now) {
		e.Created, e.FollowsPublished = previous.Created.Add(time.Nanosecond), previous.Accepted()
	}
}
