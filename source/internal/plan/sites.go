package plan

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// site is a site on the roster or in the trust file, with what it is owed.
type site struct {
	roster.Entry
	named bool // Options.Groups means this one
	stray bool // it is known only from a roster whose topic has been deleted since
	late  bool // it has joined or changed its terms after some of a run's files had ended

	// These count its debts: all of them, those that it cannot get from Kafka, and those that wait for no time.
	lacks, owed, parked int
	owedOutside         int // what it is owed of the journal's files that are not this run's
	files, markers      queue
	window              window
	blocked             map[string][]*file // markers that wait for other files, by directory

	active   time.Time // when it was last sent something, or answered while caught up
	answered time.Time // when it last did so at all, or began to lack files
	prompt   time.Time // when it last answered in time, which shows that it is caught up
	tardy    time.Time // when it last answered late and unasked, which shows that more such answers are on their way
	served   time.Time // when its window was last filled
	paused   time.Time // until when it gets nothing, because resends went unanswered
	pauses   uint8     // in a row

	healing

	lastFailure, whyParked string
	logged                 time.Time // when it was last named as lacking files
}

func (p *Planner) site(id string) *site {
	if i, found := slices.BinarySearchFunc(p.sites, id, func(s *site, id string) int { return strings.Compare(s.Site, id) }); found {
		return p.sites[i]
	}
	return nil
}

// Roster takes the roster, and the id of the topic that the sender writes to. An entry that is merely renewed causes
// no work for any file.
func (p *Planner) Roster(now time.Time, r roster.Roster, topicID string) {
	p.now = now
	entries := slices.Clone(r.Sites)
	for _, t := range r.Trusted {
		if r.Site(t.Site) == nil {
			entries = append(entries, roster.Entry{Site: t.Site, Group: t.Name})
		}
	}
	slices.SortFunc(entries, func(a, b roster.Entry) int { return strings.Compare(a.Site, b.Site) })
	if known, differs := p.known.With(entries, now); differs && r.Access == roster.Read {
		p.known, p.out.Sites = known, &known
	}

	p.awaitLiveSites(entries)
	named, strangers := p.resolve(entries)
	all := r.Access != p.access || r.Signed != p.signed || topicID != p.topicID || len(entries) != len(p.sites)
	var sites, setBack []*site
	for _, entry := range entries {
		s := p.site(entry.Site)
		if s == nil {
			s = &site{active: now, served: now, blocked: map[string][]*file{}}
		}
		same := model.SameTerms(&s.Entry, &entry)
		all, s.late = all || !same || s.named != named[entry.Site], s.late || !same && p.run.ended
		if !sameLosses(&s.Entry, &entry) {
			setBack, s.prompt = append(setBack, s), time.Time{}
		}
		if entry.Checkpoint != s.Checkpoint && entry.Checkpoint != "" {
			p.beatSoon()
		}
		if entry.Live(now) && (!s.Live(now) || entry.Holder != s.Holder) {
			s.paused, s.pauses, s.answered, s.active = time.Time{}, 0, now, now
		}
		p.noteMirrorEntry(s, &entry)
		s.Entry, s.named = entry, named[entry.Site]
		s.stray = entry.Incarnation != "" && entry.Incarnation != r.Incarnation
		sites = append(sites, s)
	}
	if topicID != p.topicID {
		p.moved = now
	}
	p.sites, p.strangers, p.access, p.signed, p.topicID = sites, strangers, r.Access, r.Signed, topicID
	p.adviseOfRoster()
	for _, s := range setBack {
		p.askAgain(s)
	}
	if all || len(setBack) > 0 {
		p.review(func(f *file) bool {
			return all || slices.ContainsFunc(f.debts, func(d debt) bool { return d.need != missed && slices.Contains(setBack, d.site) })
		})
	}
}

// awaitLiveSites has a stream that may become a base wait for each site that can answer soon, unless the user has said
// whom to wait for. Any of them may fail a delta, and the next is a delta only if all have answered for this one.
func (p *Planner) awaitLiveSites(entries []roster.Entry) {
	if !p.opts.Stream || !p.opts.Delta || len(p.opts.Groups) > 0 || p.run.open > 0 {
		return
	}
	p.wait.groups = nil
	for i := range entries {
		if e := &entries[i]; e.Live(p.now) && e.CaughtUp {
			p.wait.groups = with(p.wait.groups, e.Group)
		}
	}
}

// resolve finds the site that each of Options.Groups means. Only one pipeline can run a group, so of several sites
// that have had it, that is the one which was heard last.
func (p *Planner) resolve(entries []roster.Entry) (named map[string]bool, strangers []string) {
	named = map[string]bool{}
	for _, group := range p.wait.groups {
		var last *roster.Entry
		for i := range entries {
			if e := &entries[i]; e.Group == group && (last == nil || e.LastHeard().After(last.LastHeard())) {
				last = e
			}
		}
		if last == nil {
			strangers = append(strangers, group)
		} else {
			named[last.Site] = true
		}
	}
	return named, strangers
}

// sameLosses reports whether a site has missed no more records than before, and asks for nothing more.
func sameLosses(a, b *roster.Entry) bool {
	return a.Holder == b.Holder && a.Asks == b.Asks && slices.EqualFunc(a.Partitions, b.Partitions, func(a, b roster.Partition) bool {
		return a.Number == b.Number && a.Began == b.Began && slices.Equal(a.Gaps, b.Gaps)
	})
}

// Review has a watcher compare the files that sites lack with the journal again, as after Kafka has lost records.
func (p *Planner) Review(now time.Time) {
	p.now = now
	p.review(func(f *file) bool { return len(f.debts) > 0 })
}

// review has the files that match compared with the roster again.
func (p *Planner) review(match func(*file) bool) {
	if !p.opts.Receipts {
		return
	}
	files := slices.DeleteFunc(slices.Collect(maps.Values(p.files)), func(f *file) bool { return !match(f) })
	slices.SortFunc(files, byKey)
	for _, f := range files {
		f.debts = slices.DeleteFunc(f.debts, func(d debt) bool { return p.site(d.site.Site) != d.site })
		switch {
		case f.busy: // it is compared when that ends
		case f.job == nil && (f.standing == awaiting || f.standing == answered):
			p.timers.start(f, p.now, decide)
		case f.job != nil && f.job.entry != nil:
			if p.account(f, f.job.entry, false); !f.gone {
				p.conclude(f)
			}
		}
	}
}

// awaitsSites reports whether a watcher's file waits for the sites that have it to come back on the roster. If Kafka has
// lost all its topics they need a moment for that, and a new generation would have them write the file again.
func (p *Planner) awaitsSites(e *model.Entry, version model.Version) bool {
	return !p.opts.Once && p.repays && e.Elsewhere && e.IsSent(version, p.now) && len(p.sites) == 0 &&
		(p.access == roster.Read || p.access == roster.NoTopic) && p.now.Sub(p.moved) < roster.SilentAfter
}

// heard notes that a site has answered. d is the debt for that file, or nil.
func (p *Planner) heard(s *site, d *debt) {
	s.answered, s.paused, s.pauses = p.now, time.Time{}, 0
	switch {
	case d == nil || !d.requested:
	case d.due > p.clock():
		s.prompt = p.now
	case d.need == ask && d.asks == 0:
		s.tardy = p.now
	}
	if s.CaughtUp || d != nil && d.stage == inWindow {
		s.active = p.now
	}
}

// Lag is what a site on the roster lacks.
type Lag struct {
	Site, Group string
	// Files is how many it has yet to answer for, of those that the sender still has.
	Files int
	// Reason says why it does not, unless that is only a matter of moments.
	Reason string
	// Refuses means that it will not answer for them all until something changes there.
	Refuses bool
}

// Lags returns what each site lacks.
func (p *Planner) Lags() (lags []Lag) {
	for _, s := range p.sites {
		lags = append(lags, Lag{s.Site, s.Group, s.lacks, p.whyLagging(s), s.parked > 0 && s.Live(p.now)})
	}
	return lags
}

func (p *Planner) whyLagging(s *site) (reason string) {
	switch quiet := p.now.Sub(s.LastHeard()).Round(time.Second); {
	case s.lacks == 0:
		return ""
	case s.Written.IsZero():
		return "it has no signed entry on the roster"
	case s.stray && !s.Live(p.now):
		return "it has not been heard since the roster's topic was deleted"
	case s.Stopped:
		return fmt.Sprintf("it was stopped %s ago", quiet)
	case !s.Live(p.now):
		return fmt.Sprintf("it was last heard %s ago", quiet)
	case s.parked > 0:
		return s.whyParked
	case p.now.Sub(s.answered) < basePatience && (!p.opts.Once || !p.repays && !p.includes(p.wait, s)):
		return ""
	case p.holdsManifest(s) && s.Mirror(p.opts.Prefix).Lacks > 0:
		reason = fmt.Sprintf("it lacks %d of the mirror's files", s.Mirror(p.opts.Prefix).Lacks)
	case !s.CaughtUp:
		reason = fmt.Sprintf("it is %d records behind", s.Behind())
	case s.owed > 0 && s.lastFailure != "":
		reason = "files have failed there" + s.lastReason()
	default:
		reason = fmt.Sprintf("it has not answered for %s", p.now.Sub(s.answered).Round(time.Second))
	}
	if len(s.Problems) > 0 {
		reason += ", and reports: " + s.Problems[0]
	}
	return reason
}

// lagWarningEvery is how often a watcher names a site that keeps lacking files.
const lagWarningEvery = 5 * time.Minute

// logLag names a site that holds a watcher's files back, and says when it has them all.
func (p *Planner) logLag(s *site) {
	switch {
	case p.opts.Once, p.scans == 0:
	case s.lacks == 0 && !s.logged.IsZero():
		s.logged = time.Time{}
		p.log(slog.LevelInfo, "the site lacks no file any more", "site", s.Group)
	case s.logged.IsZero() || p.now.Sub(s.logged) >= lagWarningEvery:
		reason, message := p.whyLagging(s), "a site lacks files"
		if reason == "" {
			return
		}
		if s.logged = p.now; p.opts.Remove && p.includes(p.removal, s) {
			message += ", so --after keeps them"
		}
		switch {
		case s.Written.IsZero(), s.Live(p.now):
		case p.signed:
			message += "; if it is gone for good, take it out of the --trust file"
		case s.stray:
			message += "; if it is gone for good, run `chunkline sites forget --force` with its id"
		default:
			message += "; if it is gone for good, run `chunkline sites forget`"
		}
		p.log(slog.LevelWarn, message, "site", s.Group, "id", s.Site, "files", s.lacks, "reason", reason)
	}
}
