package plan

import (
	"encoding/hex"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// verdict is what an event settles about a generation.
type verdict uint8

const (
	undecided verdict = iota
	published
	leftOut // by every group
	failed
	resend // as a new generation
	deltaFailed
)

// answerOf returns what an event says of its generation, or "" if it is no receipt.
func answerOf(ev *event.Event) model.Answer {
	switch {
	case ev.Type == event.TypePublished, ev.Type == event.TypeRestored, ev.Type == event.TypeApplied:
		return model.Published
	case ev.Type == event.TypeSuperseded && ev.Data.Kept != "":
		return model.Kept
	case ev.Type == event.TypeSuperseded:
		return model.Superseded
	case ev.Type == event.TypeSkipped:
		return model.Skipped
	case ev.Type == event.TypeFailed && ev.Data.Resendable:
		return model.Lost
	case ev.Type == event.TypeFailed, ev.Type == event.TypeRejected:
		return model.Refused
	}
	return ""
}

// concerns reports whether an event is an answer about an entry's generation, of which the sender has to take note.
func (p *Planner) concerns(ev *event.Event, e *model.Entry) bool {
	d := &ev.Data
	if d.ID != e.ID || d.Path != e.Path || !d.Created.Equal(e.Created) || answerOf(ev) == "" {
		return false
	}
	// Whoever can write to the topic can send other bytes under the generation's id.
	if answerOf(ev).Arrived() && d.SHA256 != "" && e.SHA256 != nil && d.SHA256 != hex.EncodeToString(e.SHA256) {
		p.log(slog.LevelWarn, "ignoring a receipt whose SHA-256 is not that of what was sent", "path", e.Path, "group", ev.Group())
		return false
	}
	return d.Site != "" || p.heeds(ev)
}

// heeds reports whether a failure in an event's pipeline is one of the file. A guest's is not, unless it is named.
func (p *Planner) heeds(ev *event.Event) bool {
	switch s := p.site(ev.Data.Site); {
	case s != nil:
		return p.wait.takesFirst() || p.includes(p.wait, s)
	case slices.Contains(p.wait.groups, ev.Group()):
		return true
	}
	return (len(p.wait.groups) == 0 || p.wait.all) && (ev.Data.Site == "" || len(p.sites) == 0)
}

// judge applies an event to its generation's entry. f may be nil.
func (p *Planner) judge(f *file, e model.Entry, ev *event.Event) (model.Entry, verdict) {
	answer, s, group := answerOf(ev), p.site(ev.Data.Site), ev.Group()
	was := p.result(&e, p.wait)
	// A site's filters can settle a file before its event comes, which is then still the occasion to report that.
	if f != nil && ev.Data.Site != "" && (f.untold || p.opts.Once && !f.gone) {
		was = unanswered
	}
	// A site on the roster can be sent this generation again. For any other pipeline it takes a new one.
	repayable, hadAnswered := s != nil && p.repays && p.reaches(s), groupAnswer(&e, group).Settles()
	renews := answer == model.Lost && !repayable && !e.Superseded && p.heeds(ev)
	switch {
	case e.State != model.Sent:
		return e, undecided
	case renews && e.Base != nil && !hadAnswered:
		// This holds even if another pipeline has published the delta, since this one could not use any later delta
		// either. It is no resend, because the generation that follows has no base and so cannot fail in this way.
		e.FailDelta()
		return e, deltaFailed
	case ev.Data.Site != "":
		if !p.noteSite(f, &e, ev) {
			return e, undecided
		}
	case was == satisfied:
		return e, undecided
	case answer.Arrived():
		e.Published = with(e.Published, group)
	case answer == model.Skipped:
		// If no groups are named this is no answer, since another pipeline may publish the file. A run still notes
		// it, to say so if none does.
		if !p.wait.takesFirst() || p.opts.Once {
			e.Skipped = with(e.Skipped, group)
		}
	case slices.Contains(e.Skipped, group), p.opts.Once && hadAnswered:
		return e, undecided // a group that does not want the file cannot fail it
	}
	if e.Superseded = e.Superseded || answer == model.Superseded; answer == model.Kept {
		e.Kept = ev.Data.Kept
	}
	if s != nil && f != nil && (p.opts.Once || f.standing == awaiting || f.standing == answered) {
		p.accountTo(s, f, &e, false)
	}

	switch now := p.result(&e, p.wait); {
	case was != satisfied && now == satisfied:
		return e, published
	case repayable && answer == model.Lost && p.triesAgain(f, &e, s, ev):
		return e, undecided
	case was == satisfied, !p.heeds(ev):
		if s != nil && !answer.Settles() {
			p.log(slog.LevelWarn, "a site has not published the file", "path", e.Path, "reason", failure(ev))
		}
		return e, undecided
	case answer.Settles() && now == unwanted && was == unanswered:
		return e, leftOut
	case answer.Settles() && now == outdated, answer == model.Superseded && (p.wait.takesFirst() || ev.Data.Site == ""):
		return e, failed
	case answer.Settles():
		if answer == model.Skipped && !p.othersWant(&e) {
			p.adviseOfSkip(ev)
		}
		return e, undecided
	case renews && e.Resends < p.opts.Resends:
		e.State, e.Resends = model.Failed, e.Resends+1
		return e, resend
	}
	return e, failed // which a replay may yet undo
}

// noteSite puts a site's answer into an entry, and reports whether it was news.
func (p *Planner) noteSite(f *file, e *model.Entry, ev *event.Event) bool {
	r, answer, s := e.Receipt(ev.Data.Site), answerOf(ev), p.site(ev.Data.Site)
	d := f.debt(s)
	if s != nil {
		p.heard(s, d)
	}
	switch {
	case r.Answer.Settles() && (r.Signed || !p.signed) && (r.Answer.Arrived() || !answer.Arrived()):
		return false
	case answer == model.Lost && s != nil && p.repays && p.reaches(s) && r.Answer == model.Lost:
		return false
	case answer == model.Lost && r.Resent != nil && ev.Data.Resend < r.Resent.Number && r.Asked.IsZero():
		return false // it is about an earlier attempt
	}
	r.Group, r.Signed, r.Answer, r.Round = ev.Group(), p.signed, answer, ""
	switch {
	case answer.Settles():
		r = model.Receipt{Site: r.Site, Group: r.Group, Signed: r.Signed, Answer: answer}
	case s != nil && answer == model.Refused:
		r.Round = p.round(s)
	}
	e.SetReceipt(r)
	if s != nil && !answer.Settles() {
		s.lastFailure = ev.Data.Reason
	}
	return true
}

// triesAgain reports whether a site that has lost a generation is soon sent it, or a newer one.
func (p *Planner) triesAgain(f *file, e *model.Entry, s *site, ev *event.Event) bool {
	switch d := f.debt(s); {
	case f == nil:
		return false
	case d == nil:
		if f.unsent != nil { // the next version need not wait for this one
			f.endHold(true)
			p.inspect(f, decide)
		}
	case d.need == retry && int(d.failures) > p.promptRetries():
		return false
	case !e.Receipt(s.Site).Asked.IsZero(): // it has only said that it lacks the file
	case e.Base != nil && d.resends == 0:
		p.log(slog.LevelWarn, "the delta has failed; sending the file in full", "path", e.Path, "reason", failure(ev))
	default:
		p.log(slog.LevelWarn, "sending the file again", "path", e.Path, "reason", failure(ev))
	}
	return true
}

// othersWant reports whether a site on the roster may still publish a generation.
func (p *Planner) othersWant(e *model.Entry) bool {
	return slices.ContainsFunc(p.sites, func(s *site) bool { return p.known.Standing(e, &s.Entry) == model.Lacks })
}

// reaches reports whether the sender can tell how a site stands, and so can address it.
func (p *Planner) reaches(s *site) bool { return p.access != roster.Denied && !s.Written.IsZero() }

// awaitsUnreachable reports whether an answer is needed from a pipeline that only records for all can reach.
func (p *Planner) awaitsUnreachable(e *model.Entry) bool {
	if len(p.sites) > 0 && !slices.ContainsFunc(p.sites, p.reaches) && !p.done(e) {
		return true
	}
	return slices.ContainsFunc(p.strangers, func(group string) bool { return !groupAnswer(e, group).Settles() }) ||
		slices.ContainsFunc(p.sites, func(s *site) bool { return !p.reaches(s) && p.mustHear(e, s) })
}

func failure(ev *event.Event) error {
	return fmt.Errorf("%s in group %s: %s", ev.Data.State, ev.Group(), ev.Data.Reason)
}

// leftOut says that all the groups leave a file out. last is the event that completed their answers.
func (p *Planner) leftOut(last *event.Event) error {
	groups := slices.Clone(p.wait.groups)
	for _, s := range p.sites {
		if p.wait.all {
			groups = with(groups, s.Group)
		}
	}
	if len(groups) == 1 {
		return fmt.Errorf("left out by group %s: %s", groups[0], last.Data.Reason)
	}
	return fmt.Errorf("left out by groups %s; in %s: %s", strings.Join(groups, ", "), last.Group(), last.Data.Reason)
}

// IncompleteError is why a file that some pipelines have published does not count as published.
type IncompleteError struct {
	Have, Lack []string // groups
	Err        error
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("%v; it is published in group %s", e.Err, strings.Join(e.Have, ", "))
}

func (e *IncompleteError) Unwrap() error { return e.Err }

// incomplete adds to a file's failure the groups that do have it, if there are any.
func (p *Planner) incomplete(e *model.Entry, err error) error {
	if lack := slices.Collect(p.missing(e, p.wait)); len(lack) > 0 && e.HasArrived() {
		return &IncompleteError{Have: groupsThat(e, model.Answer.Arrived), Lack: lack, Err: err}
	}
	return err
}

func with(groups []string, group string) []string {
	if slices.Contains(groups, group) {
		return groups
	}
	return append(slices.Clip(groups), group)
}
