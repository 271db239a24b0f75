// Package state is what the ledger remembers. Its types are generated from state.proto,
// so that a snapshot needs no conversion. This file gives them their vocabulary.
package state

import (
	"slices"

	"chunkline/coordinator/api/wire"
)

// The states of a generation.
const (
	Receiving  = State_STATE_RECEIVING
	Merging    = State_STATE_MERGING
	Published  = State_STATE_PUBLISHED
	Superseded = State_STATE_SUPERSEDED
	Failed     = State_STATE_FAILED
)

// Live reports whether g has not ended.
func (g *Generation) Live() bool { return g.State == Receiving || g.State == Merging }

// Closed reports whether no chunk of g will be needed again.
func (g *Generation) Closed() bool { return g.State == Published || g.Ending.GetFinal() }

// RecordedChunks returns the chunks that are known to have been in Kafka.
func (g *Generation) RecordedChunks() wire.Ranges { return g.Recorded }

// StagedChunks returns the chunks that are in a segment or a part.
func (g *Generation) StagedChunks() wire.Ranges { return g.Staged }

// Complete reports whether all of g's chunks are staged.
func (g *Generation) Complete() bool {
	return g.File.End != nil && g.StagedChunks().Covers(0, g.File.End.Chunks)
}

// Held reports whether g is a marker that waits for the rest of its directory.
func (g *Generation) Held() bool { return g.Live() && g.File.End.GetMarker() != nil }

// Waits reports whether g can do nothing until another generation of its path has moved on.
func (g *Generation) Waits() bool { return g.Behind || g.Delta.GetWaiting() }

// MayHaveBeenSeen reports whether a consumer may have seen g, and no write of it is still to come.
// No older generation may be published then.
func (g *Generation) MayHaveBeenSeen() bool {
	return g.Published || g.Kept != "" || g.MaybeWritten && !g.Live()
}

// HasLostChunks reports whether chunks must be restored from Kafka.
func (g *Generation) HasLostChunks() bool { return !slices.Equal(g.Recorded, g.Staged) }

// MayHaveUploads reports whether workers may have opened an upload for g.
func (g *Generation) MayHaveUploads() bool {
	f := g.File
	return f.ChunkSize > 0 && (f.Size == nil || *f.Size >= f.Stripe*f.ChunkSize)
}

// Newest returns the newest generation that matches, or nil. p may be nil.
func (p *Path) Newest(match func(*Generation) bool) *Generation {
	if i := slices.IndexFunc(p.GetGenerations(), match); i >= 0 {
		return p.Generations[i]
	}
	return nil
}

// Locate returns the position of the generation with the given key, or where it would be inserted.
func (p *Path) Locate(key *wire.Key) (_ int, found bool) {
	return slices.BinarySearchFunc(p.GetGenerations(), key, func(g *Generation, key *wire.Key) int { return key.Compare(g.File.Key) })
}

// Find returns the generation with the given key, or nil.
func (p *Path) Find(key *wire.Key) *Generation {
	if i, found := p.Locate(key); found {
		return p.Generations[i]
	}
	return nil
}

// HasLive reports whether any generation has not ended.
func (p *Path) HasLive() bool { return p.Newest((*Generation).Live) != nil }

// Current returns the newest generation that was ever published, or nil.
func (p *Path) Current() *Generation { return p.Newest((*Generation).GetPublished) }

// IsMerging reports whether g is leased for a merge.
func (p *Path) IsMerging(g *Generation) bool {
	return p.Lease.GetKind() == wire.Task_KIND_MERGE && p.Lease.Key.Compare(g.File.Key) == 0
}

// Successor returns the newest generation that follows g, or nil. If g has been published,
// only one counts that can be written, or may have been.
func (p *Path) Successor(g *Generation) *Generation {
	return p.Newest(func(other *Generation) bool {
		return other.File.Key.Compare(g.File.Key) > 0 && (!g.Published || other.Published || other.Confirmed || other.State == Merging)
	})
}
