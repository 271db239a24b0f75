package roster

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// MirrorState is how a site stands with the newest manifest that it has of a mirror.
type MirrorState string

// The states.
const (
	Pending   MirrorState = "pending" // files are lacking or are being removed
	Applied   MirrorState = "applied"
	Overtaken MirrorState = "superseded" // by the files of a later manifest
	Refused   MirrorState = "refused"
	Lost      MirrorState = "lost" // the manifest's own file is gone
)

// Mirror is one of a site's mirrors.
type Mirror struct {
	Prefix string `json:"prefix"`
	// Manifest is the newest that the site has, and Applied the last that it has applied.
	Manifest Manifest    `json:"manifest"`
	Applied  Manifest    `json:"applied,omitzero"`
	State    MirrorState `json:"state"`
	// Reason says why the manifest is refused, or what the site has left out of it.
	Reason string `json:"reason,omitempty"`
	// Lacks is how many of the manifest's files were missing or altered when the site last looked.
	Lacks int64 `json:"lacks,omitempty"`
	// Wanted are the first of those that it will not get unless they are sent again. Round changes each time that it has looked.
	Wanted []Entries `json:"wanted,omitempty"`
	Round  uint64    `json:"round,omitempty"`
}

// Manifest names a generation of a mirror's manifest.
type Manifest struct {
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
}

// Entries is a manifest's entries from First up to but not including End, counted from 0.
type Entries struct {
	First int64 `json:"first"`
	End   int64 `json:"end"`
}

// Mirror returns the site's mirror at a prefix, or nil.
func (e *Entry) Mirror(prefix string) *Mirror {
	if i := slices.IndexFunc(e.Mirrors, func(m Mirror) bool { return m.Prefix == prefix }); i >= 0 {
		return &e.Mirrors[i]
	}
	return nil
}

// Name is what messages call the mirror.
func (m *Mirror) Name() string { return cmp.Or(m.Prefix, "/") }

// Problem is a sentence for an operator, or "" if the mirror is in order or on its way there.
func (m *Mirror) Problem() string {
	switch {
	case m.State == Refused || m.State == Lost:
		return fmt.Sprintf("the mirror %q is not up to date: %s", m.Name(), m.Reason)
	case len(m.Wanted) > 0:
		return fmt.Sprintf("the mirror %q lacks %d of its files, which its watcher or the next `send --mirror` sends again", m.Name(), m.Lacks)
	}
	return ""
}
