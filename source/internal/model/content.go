package model

import (
	"slices"
	"time"

	"chunkline/source/chunk"
)

// Content identifies the bytes of a file.
type Content struct {
	Size   int64  `json:"size"`
	SHA256 []byte `json:"sha256"`
}

// Base is a generation whose bytes a later one can copy.
type Base struct {
	Path    string       `json:"path,omitempty"`
	ID      string       `json:"id"`
	Secret  chunk.Secret `json:"secret,omitempty"` // entries of version 3 have neither this nor Path
	Created time.Time    `json:"created"`
	// Same means that the later one is a copy of it.
	Same bool `json:"same,omitempty"`
	// SHA256 is set if it is spared because its file has moved within a mirror.
	SHA256 []byte `json:"sha256,omitempty"`
}

// NextBase returns the base for the generation that follows e, or nil. A delta that Kafka has in full replaces its own
// base wherever it is read, so it is the next base even without a receipt. So is any generation of a mirror.
func (e *Entry) NextBase() *Base {
	switch {
	case e.Superseded && !e.Mirrored(), e.Kept != "": // the path has another sender's file
		return nil
	case e.Elsewhere && e.SHA256 != nil: // other sites may read this topic
		return nil
	case slices.ContainsFunc(e.Receipts, func(r Receipt) bool { return r.Answer == Lost }): // that site would fail the delta too
		return nil
	case e.Hashed && (e.HasArrived() || e.State == Sent && (e.Base != nil || e.Mirrored())):
		return &Base{Path: e.Path, ID: e.ID, Secret: e.Secret, Created: e.Created}
	case !e.HasArrived() && e.SHA256 == nil: // it was never sent to its end
		return e.Base
	}
	return nil
}

// FailDelta notes that a pipeline could not complete the delta, so that the file is sent again in full. Another
// pipeline may have published it, but that does not make it a base for all of them.
func (e *Entry) FailDelta() {
	e.State, e.Base, e.Published, e.Receipts, e.Positions = Failed, nil, nil, nil, nil
}

// Position is where Kafka had a record under some leader epoch.
type Position struct {
	Partition   int32 `json:"partition"`
	LeaderEpoch int32 `json:"leader_epoch"` // negative if the broker tells none
	Offset      int64 `json:"offset"`
}

// Positions summarises a set of records by the highest offset for each partition and leader epoch. That is enough
// to detect their loss, since a truncation removes the end of a log.
type Positions []Position

// With returns the positions with one more. It leaves the receiver as it is.
func (ps Positions) With(p Position) Positions {
	i := slices.IndexFunc(ps, func(q Position) bool { return q.Partition == p.Partition && q.LeaderEpoch == p.LeaderEpoch })
	switch {
	case p.LeaderEpoch < 0 || i >= 0 && ps[i].Offset >= p.Offset:
		return ps
	case i < 0:
		return append(slices.Clip(ps), p)
	}
	return slices.Replace(slices.Clone(ps), i, i+1, p)
}
