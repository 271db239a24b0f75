package plan

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/model"
)

// skipWarningEvery is the least time between two warnings that one group leaves files out.
const skipWarningEvery = time.Minute

// Groups are the consumer groups whose receipts count. If it is empty, any group's does.
type Groups []string

// counts reports whether ev is an answer about g from a pipeline that counts.
func (gs Groups) counts(ev *event.Event, g chunk.Generation) bool {
	return ev.Data.ID == g.ID && ev.Data.Path == g.Path && ev.Data.Created.Equal(g.Created) &&
		(len(gs) == 0 || slices.Contains(gs, ev.Group())) &&
		(delivered(ev) || ev.Type == event.TypeSkipped || ev.Type == event.TypeFailed || ev.Type == event.TypeSuperseded || ev.Type == event.TypeRejected)
}

// missing returns the groups that have yet to answer.
func (gs Groups) missing(e *model.Entry) []string {
	return slices.DeleteFunc(slices.Clone(gs), func(group string) bool { return hasAnswered(e, group) })
}

// Satisfied reports whether a generation counts as published: every group has answered, and at least one of them
// has published it.
func (gs Groups) Satisfied(e *model.Entry) bool {
	if len(gs) == 0 {
		return len(e.Published) > 0
	}
	return len(gs.missing(e)) == 0 && slices.ContainsFunc(gs, func(group string) bool { return slices.Contains(e.Published, group) })
}

// allSkipped reports whether every group leaves the file out. That is never so if no groups are named, since
// another pipeline may yet publish it.
func (gs Groups) allSkipped(e *model.Entry) bool {
	return len(gs) > 0 && len(gs.missing(e)) == 0 && !gs.Satisfied(e)
}

// Done reports whether no further answer is awaited.
func (gs Groups) Done(e *model.Entry) bool { return gs.Satisfied(e) || gs.allSkipped(e) }

// leftOut says that all the groups leave a file out. last is the event that completed their answers.
func (gs Groups) leftOut(last *event.Event) error {
	if len(gs) == 1 {
		return fmt.Errorf("left out by group %s: %s", gs[0], last.Data.Reason)
	}
	return fmt.Errorf("left out by groups %s; in %s: %s", strings.Join(gs, ", "), last.Group(), last.Data.Reason)
}

func hasAnswered(e *model.Entry, group string) bool {
	return slices.Contains(e.Published, group) || slices.Contains(e.Skipped, group)
}

// delivered reports whether ev says that its generation is at the destination, at its path or under a kept name.
func delivered(ev *event.Event) bool {
	return ev.Type == event.TypePublished || ev.Type == event.TypeRestored || ev.Type == event.TypeSuperseded && ev.Data.Kept != ""
}

func with(groups []string, group string) []string {
	if slices.Contains(groups, group) {
		return groups
	}
	return append(slices.Clip(groups), group)
}

// advisor is the state of the warnings for a sender that names no groups. It takes the first pipeline's answer,
// which may not be what its user wants.
type advisor struct {
	first  string // the first group that was heard
	warned bool   // of a second group
	skips  map[string]skips
}

// skips is what has been said about the files that a group leaves out.
type skips struct {
	warned   time.Time
	unlogged int
}

// adviseOfGroup warns once if events, about anyone's files, come from a second group.
func (p *Planner) adviseOfGroup(ev *event.Event) {
	switch a := &p.advisor; {
	case len(p.opts.Groups) > 0 || a.warned:
	case a.first == "":
		a.first = ev.Group()
	case a.first != ev.Group():
		a.warned = true
		effect := "the first receipt counts for all"
		if p.opts.Remove {
			effect = "the first receipt removes the file, even if the others do not have it yet"
		}
		p.log(slog.LevelWarn, "several consumer groups answer on this topic, and "+effect+"; name those that must answer with --wait-for",
			"groups", a.first+","+ev.Group())
	}
}

// adviseOfSkip warns that a group leaves out a file whose receipt is awaited. A filter may leave out thousands, so
// those that follow closely are only counted, for the group's next warning.
func (p *Planner) adviseOfSkip(ev *event.Event) {
	s := p.advisor.skips[ev.Group()]
	if s.unlogged++; len(p.opts.Groups) == 0 && (s.warned.IsZero() || p.now.Sub(s.warned) >= skipWarningEvery) {
		var args []any
		if s.unlogged > 1 {
			args = []any{"others_since_last_warning", s.unlogged - 1}
		}
		p.log(slog.LevelWarn, "a group leaves the file out, so the sender waits for another pipeline; with --wait-for this would count as the group's answer",
			append(args, "group", ev.Group(), "path", ev.Data.Path, "reason", ev.Data.Reason)...)
		s = skips{warned: p.now}
	}
	p.advisor.skips[ev.Group()] = s
}
