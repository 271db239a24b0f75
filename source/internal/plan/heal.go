package plan

import (
	"cmp"
	"log/slog"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// A site says in its roster entry which of the manifest's files it wants. Each of those gets a debt to that site, and
// is then sent like any file that a site has missed. The site looks again as they arrive, and asks for the next ones.

const (
	// roundPause lets a site's entry catch up with its receipts, so that what has just arrived is not sent again.
	roundPause = 2 * time.Second
	// maxStalls is how often a run sends files to a site without that lacking any fewer.
	maxStalls = 4
)

// Want asks for the files at some of the manifest's entries.
type Want struct {
	Site    string
	Entries []roster.Entries
}

// healing is what the planner remembers of a site's mirror.
type healing struct {
	// confirmed means that the site's receipt for the manifest is, or will be, one that this planner has asked for.
	confirmed bool
	round     uint64 // that was served last
	lacked    int64  // then
	stalls    uint8  // rounds in a row in which it has lacked no fewer
	retried   time.Time
	note      string // that was logged last
}

// doubtReceipts has each running site asked about the manifest once, which makes it compare its tree again.
func (p *Planner) doubtReceipts(e *model.Entry) {
	doubted := false
	for _, s := range p.sites {
		if s.confirmed || !s.Live(p.now) {
			continue
		}
		s.confirmed = true
		if r := e.Receipt(s.Site); r.Answer != "" && r.Answer != model.Lost && s.Admits(e.Path) {
			e.SetReceipt(model.Receipt{Site: s.Site, Group: s.Group, Answer: model.Unconfirmed})
			e.Superseded, doubted = false, true
		}
	}
	if doubted {
		p.save(*e, model.Sent)
	}
}

// noteMirrorEntry takes a site's new entry, before that replaces its last.
func (p *Planner) noteMirrorEntry(s *site, entry *roster.Entry) {
	has := func(e *roster.Entry) bool {
		m := e.Mirror(p.opts.Prefix)
		return m != nil && m.State != roster.Lost
	}
	if entry.Holder != s.Holder {
		s.healing = healing{}
	} else if has(&s.Entry) && !has(entry) {
		s.confirmed = false
	}
}

// holdsManifest reports whether a site has the manifest, whether or not it has applied it.
func (p *Planner) holdsManifest(s *site) bool {
	theirs := s.Mirror(p.opts.Prefix)
	return p.opts.Mirror && theirs != nil && theirs.Manifest.ID == p.mirror.id && theirs.State != roster.Lost
}

// heal asks for the files that a site wants, once it has answered for those that it wanted before.
func (p *Planner) heal(s *site) {
	m := &p.mirror
	if !p.opts.Mirror || m.id == "" || !s.Live(p.now) || p.run.exhausted {
		return
	}
	if !s.confirmed && !p.opts.Once && !m.manifest.busy {
		p.inspect(m.manifest, decide)
	}
	open, awaited := s.lacks-s.parked, m.manifest.debt(s)
	if awaited != nil && awaited.stage != parked {
		if open--; awaited.stage == inWindow && p.holdsManifest(s) && !m.manifest.busy { // its answer may need the window for the files
			p.schedule(m.manifest, awaited, patience(m.manifest.version.Size, awaited.asks))
		}
		if p.opts.Once && open == 0 && s.parked > 0 && m.outdated.IsZero() {
			p.refuseManifest(s, s.whyParked)
		}
	}
	theirs := s.Mirror(p.opts.Prefix)
	if !p.holdsManifest(s) || len(theirs.Wanted) == 0 || theirs.Round == s.round || open > 0 || p.opts.Once && (s.parked > 0 || p.mirrorOpen()) ||
		s.round != 0 && p.now.Sub(s.answered) < doubled(roundPause, s.stalls, maxPatience) {
		return
	}
	if s.stalls = bump(s.stalls); s.round == 0 || theirs.Lacks < s.lacked || p.now.Sub(s.answered) > maxPatience {
		s.stalls = 0
	}
	if s.round, s.lacked = theirs.Round, theirs.Lacks; p.opts.Once && s.stalls >= maxStalls {
		p.refuseManifest(s, "it keeps lacking files that it has been sent, as if something there took them away")
		return
	}
	p.log(slog.LevelInfo, "a site lacks files of the mirror, which are sent again", "site", s.Group, "files", theirs.Lacks)
	p.out.Want = append(p.out.Want, Want{s.Site, theirs.Wanted})
}

// refuseManifest has a run give up a site.
func (p *Planner) refuseManifest(s *site, reason string) {
	f := p.mirror.manifest
	if d := f.debt(s); d != nil && !f.busy {
		if p.park(d, reason); !f.gone {
			p.conclude(f)
		}
	}
}

// Wanted answers a Want, with one call for each file. id is the generation that the manifest lists, local is the file
// as it is now, and e is its entry.
func (p *Planner) Wanted(now time.Time, siteID, id string, local model.File, e model.Entry) {
	p.now = now
	s, f := p.site(siteID), p.files[p.keyOf(local)]
	switch d := f.debt(s); {
	case s == nil, f != nil && (f.busy || f.job == nil && f.standing != answered):
		return
	case d != nil && (d.stage != parked || now.Sub(s.retried) < slowPause && !s.retried.Equal(now)):
		return
	case e.ID != id || e.State != model.Sent || e.FileVersion != local.Version:
		p.renew(local.Path)
		return
	case e.Created.Before(p.mirror.displaced): // a resend would only be superseded
		e.State = model.Cancelled
		p.save(e, model.Sent)
		p.renew(local.Path)
		return
	case d != nil:
		s.retried = now
		p.settle(f, d)
	}
	e.SetReceipt(model.Receipt{Site: s.Site, Group: s.Group, Answer: model.Lost})
	p.save(e, model.Sent)
	if f == nil {
		f = p.track(local)
		if f.version, f.standing = local.Version, answered; p.opts.Once {
			f.job, f.gone = &job{file: local}, true
		}
	}
	if f.job != nil && f.job.entry != nil {
		*f.job.entry = e
	}
	p.accountTo(s, f, &e, false)
}

// ignoresReceipt reports whether an event is about a mirror's file that its site has not said it lacks.
func (p *Planner) ignoresReceipt(f *file, ev *event.Event, e *model.Entry) bool {
	return e.InMirror() && f.debt(p.site(ev.Data.Site)) == nil
}

// retakes has a run send its manifest anew, if it has only asked about that and another sender's has taken its place.
// The roster shows that only after a moment.
func (p *Planner) retakes(f *file, ev *event.Event) bool {
	m := &p.mirror
	if !p.isManifest(f) || f.gone || m.sent || ev.Type != event.TypeSuperseded {
		return false
	}
	m.id, m.displaced, f.job.mustSend = "", p.now, true
	p.run.setUnderWay(f, false)
	p.run.follow(f, nil)
	p.inspect(f, decide)
	return true
}

// noteMirrorAnswer takes in a site's answer for a mirror's file or manifest, and returns what is left of the verdict on it.
func (p *Planner) noteMirrorAnswer(ev *event.Event, e *model.Entry, v verdict) verdict {
	s := p.site(ev.Data.Site)
	if e.InMirror() && ev.Type == event.TypeSuperseded { // only a new generation can take the path back
		e.State = model.Cancelled
		return undecided
	}
	if ev.Type == event.TypeApplied && ev.Data.Reason != "" && (s == nil || s.note != ev.Data.Reason) {
		cmp.Or(s, &site{}).note = ev.Data.Reason
		p.log(slog.LevelWarn, "a site has left out a part of the mirror", "site", ev.Group(), "reason", ev.Data.Reason)
	}
	return v
}
