package model

import (
	"time"

	"chunkline/source/chunk"
)

// ManifestName is the Name of a mirror's manifest as a File. No walk of a tree yields it.
const ManifestName = chunk.Reserved + "/manifest"

// Mirrored reports whether the generation is a mirror's file or manifest.
func (e *Entry) Mirrored() bool { return chunk.IsMirrorID(e.Lineage) }

// InMirror reports whether the generation is one of a mirror's files. The manifest's receipts stand for all of them,
// so such a file has receipts only from the sites that have said that they lack it.
func (e *Entry) InMirror() bool { return e.Mirrored() && !chunk.IsManifest(e.Path) }

// LooksLike reports whether a site could tell the two versions apart only by their content.
func (s Version) LooksLike(other Version) bool {
	other.Changed, other.Inode = s.Changed, s.Inode
	return s == other
}

// Stock is what a pass over a mirror's tree has found.
type Stock struct {
	// Sum is a hash of all that the pass saw. The tree is at rest while passes agree on it.
	Sum uint64
	// Stale means that the last manifest, or what is noted beside it, is out of date.
	Stale bool
	// Drafted means that the pass has written a manifest, which is not the last one yet.
	Drafted bool
	// Newest is when the latest of the listed generations was created.
	Newest time.Time
	// Err is why the tree cannot be listed.
	Err error
}
