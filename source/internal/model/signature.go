package model

import (
	"slices"
	"time"
)

// Signature is what the journal keeps of a generation's content, so that it can be a delta's base. Package match
// makes and uses its parts.
type Signature struct {
	Outline
	Sums []byte
}

// Outline is all of a signature but its sums, which is enough to choose a base.
type Outline struct {
	Created time.Time `json:"created"`
	Block   int64     `json:"block"`
	Size    int64     `json:"size"`
	Likeness
	// Lent means that the generation is the base of another path.
	Lent bool `json:"lent,omitempty"`
}

// Likeness is what a file has in common with its relatives at other paths. It is zero for a small file.
type Likeness struct {
	Sketch []uint64 `json:"sketch,omitempty"`
	// Pattern is a hash of the path without its numbers, which dated names share.
	Pattern uint64 `json:"pattern,omitempty"`
}

// Features returns the values by which relatives are looked up.
func (l Likeness) Features() []uint64 {
	if l.Pattern == 0 {
		return nil
	}
	return append(slices.Clip(l.Sketch), l.Pattern)
}
