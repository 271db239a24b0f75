package api

import "chunkline/source/roster"

// Mirror is how a mirror stands with its newest manifest, and what the site takes of it.
type Mirror struct {
	roster.Mirror
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// HasLinks is set if the destination has links and directories of its own.
	HasLinks     bool `json:"has_links,omitempty"`
	OutsideLinks bool `json:"outside_links,omitempty"`
}
