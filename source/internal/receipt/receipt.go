// Package receipt reads the events that tell a sender whether its files were published. listener.go consumes the
// events topic, and receipt.go decides which events count.
package receipt

import (
	"fmt"
	"slices"

	"chunkline/source/chunk"
	"chunkline/source/event"
)

// Groups are the consumer groups whose receipts count. If it is empty, any group's does.
type Groups []string

// Counts reports whether e is an answer about g from a pipeline that counts.
func (gs Groups) Counts(e *event.Event, g chunk.Generation) bool {
	return e.Data.ID == g.ID && e.Data.Path == g.Path && e.Data.Created.Equal(g.Created) &&
		(len(gs) == 0 || slices.Contains(gs, e.Group())) &&
		(Delivered(e) || e.Type == event.TypeFailed || e.Type == event.TypeSuperseded)
}

// Missing returns the groups that have yet to publish.
func (gs Groups) Missing(published []string) []string {
	return slices.DeleteFunc(slices.Clone(gs), func(group string) bool { return slices.Contains(published, group) })
}

// Satisfied reports whether a generation that these groups have published is done.
func (gs Groups) Satisfied(published []string) bool {
	return len(published) > 0 && len(gs.Missing(published)) == 0
}

// Delivered reports whether e says that its generation is at the destination.
func Delivered(e *event.Event) bool {
	return e.Type == event.TypePublished || e.Type == event.TypeRestored
}

// With adds the group that sent e to those that have published.
func With(published []string, e *event.Event) []string {
	if slices.Contains(published, e.Group()) {
		return published
	}
	return append(published, e.Group())
}

// Failure says why the generation of e was not published.
func Failure(e *event.Event) error {
	return fmt.Errorf("%s in group %s: %s", e.Data.State, e.Group(), e.Data.Reason)
}
