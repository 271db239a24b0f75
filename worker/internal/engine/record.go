package engine

import (
	"errors"
	"regexp"

	"chunkline/source/chunk"
)

// A dead letter shows this much of its record's headers.
const (
	letterHeaders = 24
	letterKey     = 64
	letterValue   = 256
)

// Decode checks a Kafka record. It is safe to call from any goroutine.
//
// The arguments are slices of a larger buffer, all of which one waiting chunk
// would keep alive outside the budget. So the result shares no memory with
// them, but for its value if in says which buffer that is.
func Decode(offset int64, leaderEpoch int32, headers []chunk.Header, value []byte, in *Fetch) Record {
	r, err := chunk.Decode(headers, value)
	if fault, ok := errors.AsType[*chunk.Error](err); ok {
		return Record{Offset: offset, LeaderEpoch: leaderEpoch, Fault: fault, Headers: shorten(headers)}
	}
	if in == nil || len(r.Value) == 0 {
		r.Value, in = append([]byte(nil), r.Value...), nil
	}
	return Record{Offset: offset, LeaderEpoch: leaderEpoch, Chunk: &r, Fetch: in}
}

func shorten(headers []chunk.Header) []chunk.Header {
	var short []chunk.Header
	for _, h := range headers[:min(len(headers), letterHeaders)] {
		key, value := h.Key[:min(len(h.Key), letterKey+1)], h.Value[:min(len(h.Value), letterValue+1)]
		short = append(short, chunk.Header{
			Key:   chunk.Shorten(string([]byte(key)), letterKey),
			Value: []byte(chunk.Shorten(string(value), letterValue)),
		})
	}
	return short
}

// refused returns r as a record that cannot be used for the given reason.
func (r Record) refused(header, reason string) Record {
	c := r.Chunk
	fault := &chunk.Error{Header: header, Reason: reason, Generation: new(c.Generation), Index: c.Index}
	if c.Cancel != "" {
		fault.Index = -1
	}
	return Record{Offset: r.Offset, LeaderEpoch: r.LeaderEpoch, Fault: fault, Headers: shorten(c.Headers())}
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// replyTo returns the topic that a record with a Fault asks to be answered on, or "".
func (r Record) replyTo() string {
	for _, h := range r.Headers {
		if h.Key == "file.reply-to" && topicName.Match(h.Value) {
			return string(h.Value)
		}
	}
	return ""
}

// cost is the memory that holding r takes, on the generous side.
func (r Record) cost() int64 {
	const overhead = 1024
	if c := r.Chunk; c != nil {
		return int64(overhead + len(c.Value) + len(c.Path) + len(c.Source) + len(c.ReplyTo) + len(c.Cancel) + min(len(c.Meta), 1)*2048 + len(c.Meta)*64)
	}
	return int64(overhead + len(r.Headers)*(letterKey+letterValue))
}
