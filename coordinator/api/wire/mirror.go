package wire

import "chunkline/source/chunk"

// How a mirror can stand.
const (
	Pending   = Standing_STANDING_PENDING
	Applied   = Standing_STANDING_APPLIED
	Overtaken = Standing_STANDING_OVERTAKEN
	Refused   = Standing_STANDING_REFUSED
	Lost      = Standing_STANDING_LOST
)

// Mirrored reports whether f is a mirror's file or manifest. A site puts those back if they are missing or altered.
func (f *File) Mirrored() bool { return chunk.IsMirrorID(f.Lineage) }

// ownLineage returns the lineage that tells f from a different file of its name. A mirror's tells no files apart.
func (f *File) ownLineage() string {
	if f.Mirrored() {
		return ""
	}
	return f.Lineage
}
