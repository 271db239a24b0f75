package plan

import (
	"iter"
	"slices"

	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// These may stand among Options.Groups.
const (
	All = "all" // every site on the roster
	Any = "any" // the first pipeline to publish
)

// quorum is whose answers a generation needs. The zero value takes the first pipeline's.
type quorum struct {
	groups []string
	all    bool
	// removal is for removing the file, which takes stricter proof: an answer that names its site, and with a trust
	// file, a signed one from every site in that file.
	removal bool
}

// quorums returns what counts as published, and what lets a file be removed.
func quorums(groups []string) (wait, removal quorum) {
	wait.all = slices.Contains(groups, All)
	wait.groups = slices.DeleteFunc(slices.Clone(groups), func(group string) bool { return group == All || group == Any })
	return wait, quorum{groups: wait.groups, all: wait.all || len(groups) == 0, removal: true}
}

func (q quorum) takesFirst() bool { return !q.all && len(q.groups) == 0 }

// result is what a quorum's answers add up to.
type result uint8

const (
	unanswered result = iota
	satisfied         // all have answered, and one at least has the file
	unwanted          // all leave the file out
	outdated          // all have answered, and those that want the file have a newer one
)

func (p *Planner) result(e *model.Entry, q quorum) result {
	for range p.missing(e, q) {
		return unanswered
	}
	switch {
	case p.arrived(e, q):
		return satisfied
	case len(q.groups) == 0 && (!q.all || len(p.sites) == 0): // another pipeline may yet publish it
		return unanswered
	case e.Superseded:
		return outdated
	}
	return unwanted
}

// done reports whether a file is as published as it will ever be.
func (p *Planner) done(e *model.Entry) bool {
	r := p.result(e, p.wait)
	return r == satisfied || r == unwanted
}

// MayRemove reports whether an entry's receipts allow its file to be moved or deleted. A driver asks this itself
// only about a removal that a crash has cut short.
func (p *Planner) MayRemove(e *model.Entry) bool {
	return p.opts.Remove && p.result(e, p.removal) == satisfied
}

// includes reports whether a quorum needs a site's answer.
func (p *Planner) includes(q quorum, s *site) bool { return q.all || s.named || p.needsSignatures(q) }

func (p *Planner) needsSignatures(q quorum) bool { return q.removal && p.signed }

// awaits reports whether a quorum needs a site's answer, and lacks it.
func (p *Planner) awaits(e *model.Entry, q quorum, s *site) bool {
	if !p.includes(q, s) {
		return false
	}
	if p.needsSignatures(q) { // a site's filters excuse nothing then, since a broker can replay an old entry
		r := e.Receipt(s.Site)
		return !r.Signed || !r.Answer.Settles()
	}
	standing := p.known.Standing(e, &s.Entry)
	return standing >= model.Presumed && !p.has(e, q, s)
}

// mustHear reports whether a file waits for a site's answer, to count as published or to be removed.
func (p *Planner) mustHear(e *model.Entry, s *site) bool {
	return p.awaits(e, p.wait, s) || p.opts.Remove && p.awaits(e, p.removal, s)
}

// has reports whether a quorum can rely on a site's having the generation.
func (p *Planner) has(e *model.Entry, q quorum, s *site) bool {
	r := e.Receipt(s.Site)
	return r.Answer.Arrived() || !q.removal && r.Answer == "" && p.known.Heirs[s.Group] == s.Site && slices.Contains(e.Published, s.Group)
}

// missing yields the groups that have yet to answer.
func (p *Planner) missing(e *model.Entry, q quorum) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, s := range p.sites {
			if p.awaits(e, q, s) && !yield(s.Group) {
				return
			}
		}
		for _, group := range p.strangers {
			if !groupAnswer(e, group).Settles() && !yield(group) {
				return
			}
		}
	}
}

// arrived reports whether one of a quorum has the generation.
func (p *Planner) arrived(e *model.Entry, q quorum) bool {
	switch {
	case slices.ContainsFunc(p.sites, func(s *site) bool { return (q.takesFirst() || p.includes(q, s)) && p.has(e, q, s) }):
		return true
	case e.Elsewhere, p.needsSignatures(q):
		return false
	case slices.ContainsFunc(p.strangers, func(group string) bool { return groupAnswer(e, group).Arrived() }):
		return true
	case q.takesFirst():
		return e.HasArrived()
	case !q.all || len(p.sites) > 0:
		return false
	case p.access == roster.Read, p.access == roster.Denied:
		// A pipeline that names its site and is not on the roster is a guest, or its entry is on its way.
		return len(e.Published) > 0
	}
	return e.HasArrived()
}

// groupAnswer returns the best answer of a group that is not on the roster.
func groupAnswer(e *model.Entry, group string) (best model.Answer) {
	switch {
	case e.Elsewhere:
		return ""
	case slices.Contains(e.Published, group):
		return model.Published
	case slices.Contains(e.Skipped, group):
		best = model.Skipped
	}
	for _, r := range e.Receipts {
		if r.Group == group && r.Answer.Settles() && !best.Arrived() {
			best = r.Answer
		}
	}
	return best
}

// groupsThat returns the groups whose answers match, in order.
func groupsThat(e *model.Entry, match func(model.Answer) bool) (groups []string) {
	if match(model.Published) {
		groups = append(groups, e.Published...)
	}
	if match(model.Skipped) {
		groups = append(groups, e.Skipped...)
	}
	for _, r := range e.Receipts {
		if match(r.Answer) {
			groups = append(groups, r.Group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
