// Package record is a Kafka record as a worker holds it: decoded, checked, and with
// its place in the topic.
package record

import (
	"errors"
	"regexp"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

// NoEpoch stands for a leader epoch that is not known.
const NoEpoch int32 = -1

// WireEpoch returns a leader epoch as the ledger takes it, which is nil if it is not known.
func WireEpoch(epoch int32) *int32 {
	if epoch < 0 {
		return nil
	}
	return &epoch
}

// Partition names a partition.
type Partition struct {
	Topic  string
	Number int32
}

// Record is a Kafka record. With no Chunk, Heartbeat or Fault, it only takes up an
// offset, as a transaction's marker does.
type Record struct {
	Offset      int64
	LeaderEpoch int32
	Chunk       *chunk.Record
	Heartbeat   *chunk.Heartbeat
	// Fetch is the buffer in which Chunk's value lies, or nil if the value is a copy.
	Fetch *Fetch
	// Fault says why the record goes to the dead-letter topic.
	Fault *chunk.Error
	// Headers are those of a record with a Fault, shortened.
	Headers []chunk.Header
	Refusal *Refusal

	// Signer is the verified name of its sender, where signatures are required.
	Signer    string
	Encrypted bool
}

// File returns what a record's Chunk says about its file.
func (r Record) File() *wire.File {
	f := wire.NewFile(r.Chunk)
	f.Signer, f.Encrypted = r.Signer, r.Encrypted
	return f
}

// With returns r with another chunk, whose value lies in no fetch buffer.
func (r Record) With(c *chunk.Record) Record {
	r.Chunk, r.Fetch = c, nil
	return r
}

// Fetch is one fetch response, in which the values of several records lie. Any one
// of them keeps all of it alive, so all of it counts as memory until the last has gone.
type Fetch struct {
	Size int64
	Used int64 // by the chunks that are pending
}

// A dead letter shows this much of its record's headers.
const (
	maxHeaders     = 24
	maxHeaderKey   = 64
	maxHeaderValue = 256
)

// decode checks a Kafka record.
//
// The arguments are slices of a larger buffer, all of which one pending chunk
// would keep alive outside the memory budget. So the result shares no memory with
// them, but for its value if in says which buffer that is, or own that it has one to itself.
func decode(offset int64, leaderEpoch int32, headers []chunk.Header, value []byte, in *Fetch, own bool) Record {
	r, err := chunk.Decoder{References: true, Addressed: true, Recipes: true}.Decode(headers, value)
	if fault, ok := errors.AsType[*chunk.Error](err); ok {
		return Record{Offset: offset, LeaderEpoch: leaderEpoch, Fault: fault, Headers: shorten(headers)}
	}
	if own && cap(value) <= len(value)+len(value)/8 {
		in = nil
	} else if own || in == nil || len(r.Value) == 0 || r.Base != nil {
		r.Value, in = append([]byte(nil), r.Value...), nil
	}
	return Record{Offset: offset, LeaderEpoch: leaderEpoch, Chunk: &r, Fetch: in}
}

func shorten(headers []chunk.Header) []chunk.Header {
	var short []chunk.Header
	for _, h := range headers[:min(len(headers), maxHeaders)] {
		if h.Key == "base.secret" { // those who read dead letters may have no right to the topic
			continue
		}
		key, value := h.Key[:min(len(h.Key), maxHeaderKey+1)], h.Value[:min(len(h.Value), maxHeaderValue+1)]
		short = append(short, chunk.Header{
			Key:   chunk.Shorten(string([]byte(key)), maxHeaderKey),
			Value: []byte(chunk.Shorten(string(value), maxHeaderValue)),
		})
	}
	return short
}

// Reject turns a record that has a Chunk into one that has a Fault.
func (r Record) Reject(header, reason string) Record {
	c := r.Chunk
	fault := &chunk.Error{Header: header, Reason: reason, Generation: new(c.Generation), Index: c.Index}
	if c.Cancel != "" {
		fault.Index = -1
	}
	headers := slices.DeleteFunc(c.Headers(), func(h chunk.Header) bool { return r.Encrypted && isChecksum(h.Key) })
	return Record{Offset: r.Offset, LeaderEpoch: r.LeaderEpoch, Fault: fault, Headers: shorten(headers)}
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// ReplyTo returns the topic that a record with a Fault asks to be answered on, or "".
func (r Record) ReplyTo() string {
	for _, h := range r.Headers {
		if h.Key == "file.reply-to" && topicName.Match(h.Value) {
			return string(h.Value)
		}
	}
	return ""
}

// Cost is the memory that holding r takes, on the generous side.
func (r Record) Cost() int64 {
	const overhead = 1024
	const siteCost = 128
	if h := r.Heartbeat; h != nil {
		return int64(overhead + 4*siteCost*len(h.Sites))
	}
	if c := r.Chunk; c != nil {
		lists := siteCost * len(c.To)
		if c.After != nil {
			lists += 8 * len(c.After.Offsets)
		}
		if c.Base != nil {
			lists += len(c.Base.Path)
		}
		if c.Folder != nil {
			lists += 8*len(c.Folder.Since) + siteCost*len(c.Folder.Complete)
		}
		return int64(overhead + lists + 4*len(c.DirModes) + len(c.Value) + len(c.Path) + len(c.Source) + len(c.ReplyTo) + len(c.Cancel) + min(len(c.Meta), 1)*2048 + len(c.Meta)*64)
	}
	return int64(overhead + len(r.Headers)*(maxHeaderKey+maxHeaderValue))
}
