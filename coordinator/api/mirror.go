package api

import (
	"chunkline/source/event"
	"chunkline/source/roster"
)

// ReasonRemoved is the reason of the superseded generation by which a mirror has removed a file. The ledger stores it.
const ReasonRemoved = "its mirror no longer lists it"

// ShownState is a generation's state as people read it: a mirror's removal is removed, not superseded.
func ShownState(g Generation) State {
	if g.State == Superseded && g.Reason == ReasonRemoved {
		return event.Removed
	}
	return g.State
}

// Mirror is how a mirror stands with its newest manifest, and what the site takes of it.
type Mirror struct {
	roster.Mirror
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// HasLinks is set if the destination has links and directories of its own.
	HasLinks     bool `json:"has_links,omitempty"`
	OutsideLinks bool `json:"outside_links,omitempty"`
	// Why explains its state and what it lacks. It is empty if all of the manifest is applied.
	Why string `json:"why,omitempty"`
}

// Explain returns the text for Why.
func (m *Mirror) Explain() string {
	switch {
	case m.State == roster.Overtaken:
		return "files of a later manifest have taken the place of some of its own, and that manifest has yet to arrive"
	case m.State != roster.Pending:
		return m.Reason
	case len(m.Wanted) > 0:
		return "files are missing or altered here, and its watcher or the next send --mirror sends them again"
	case m.Lacks > 0:
		return "files are still on their way"
	case m.Reason != "":
		return m.Reason
	}
	return "its tree is being brought into line with the manifest"
}
