// Package receipt reads the events that tell a sender whether its files were published. listener.go consumes the
// events topic, receipt.go decides which events count, and advisor.go warns of those that the user may not expect.
package receipt

import (
	"fmt"
	"slices"
	"strings"

	"chunkline/source/chunk"
	"chunkline/source/event"
)

// Answers are the consumer groups that have given their final word on a generation.
type Answers struct {
	Published []string
	Skipped   []string // their filters leave the file out
}

// Has reports whether a group has answered.
func (a Answers) Has(group string) bool {
	return slices.Contains(a.Published, group) || slices.Contains(a.Skipped, group)
}

// Groups are the consumer groups whose receipts count. If it is empty, any group's does.
type Groups []string

// Counts reports whether e is an answer about g from a pipeline that counts.
func (gs Groups) Counts(e *event.Event, g chunk.Generation) bool {
	return e.Data.ID == g.ID && e.Data.Path == g.Path && e.Data.Created.Equal(g.Created) &&
		(len(gs) == 0 || slices.Contains(gs, e.Group())) &&
		(Delivered(e) || e.Type == event.TypeSkipped || e.Type == event.TypeFailed || e.Type == event.TypeSuperseded || e.Type == event.TypeRejected)
}

// Missing returns the groups that have yet to answer.
func (gs Groups) Missing(a Answers) []string {
	return slices.DeleteFunc(slices.Clone(gs), a.Has)
}

// Satisfied reports whether a generation counts as published: every group has answered, and at least one of them
// has published it.
func (gs Groups) Satisfied(a Answers) bool {
	if len(gs) == 0 {
		return len(a.Published) > 0
	}
	return len(gs.Missing(a)) == 0 && slices.ContainsFunc(gs, func(group string) bool { return slices.Contains(a.Published, group) })
}

// AllSkipped reports whether every group leaves the file out. That is never so if no groups are named, since
// another pipeline may yet publish it.
func (gs Groups) AllSkipped(a Answers) bool {
	return len(gs) > 0 && len(gs.Missing(a)) == 0 && !gs.Satisfied(a)
}

// Done reports whether no further answer is awaited.
func (gs Groups) Done(a Answers) bool { return gs.Satisfied(a) || gs.AllSkipped(a) }

// Delivered reports whether e says that its generation is at the destination.
func Delivered(e *event.Event) bool {
	return e.Type == event.TypePublished || e.Type == event.TypeRestored
}

// Resendable reports whether e says that its generation has failed, and that sending the file again may help.
func Resendable(e *event.Event) bool { return e.Type == event.TypeFailed && e.Data.Resendable }

// With adds the group that sent e to groups.
func With(groups []string, e *event.Event) []string {
	if slices.Contains(groups, e.Group()) {
		return groups
	}
	return append(groups, e.Group())
}

// Failure says why the generation of e was not published.
func Failure(e *event.Event) error {
	return fmt.Errorf("%s in group %s: %s", e.Data.State, e.Group(), e.Data.Reason)
}

// LeftOut says that all the groups leave a file out. last is the event that completed their answers.
func (gs Groups) LeftOut(last *event.Event) error {
	if len(gs) == 1 {
		return fmt.Errorf("left out by group %s: %s", gs[0], last.Data.Reason)
	}
	return fmt.Errorf("left out by groups %s; in %s: %s", strings.Join(gs, ", "), last.Group(), last.Data.Reason)
}
