package plan

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"chunkline/source/internal/model"
)

// A file has a debt to each site on the roster that wants its generation and has not answered for it. The debts are
// worked out from the entry whenever the planner has that at hand, so they need not outlast a crash. A file that
// every site has costs nothing here.

const (
	// basePatience, and the time that the file takes at holdRate, is how long an answer may take before it is requested.
	basePatience = time.Minute
	// maxPatience keeps a huge file from taking up a site's window for days.
	maxPatience = time.Hour
	// basePause is the wait before the second resend of a generation that a site has lost. It doubles with each.
	basePause = 2 * time.Second
	// slowPause takes its place once a generation has failed more often than Options.Resends.
	slowPause = 10 * time.Minute
)

// need is what would get a site's answer.
type need uint8

const (
	nothing   need = iota
	ask            // it can read the records, or has
	missed         // a resend, since it cannot get them from Kafka
	retry          // a resend, since it has failed the generation
	suspended      // nothing, until it asks
)

// stage is where a debt waits.
type stage uint8

const (
	queued   stage = iota // until it is due, and the site has room
	granted               // in the window, while the file is inspected
	inWindow              // requested, until it is answered or due
	parked                // for a change of the entry or of the roster
)

type debt struct {
	site  *site
	due   time.Duration // on Planner.clock
	bytes int64         // that it takes of the window
	need  need
	stage stage

	owed      bool // it counts in site.owed
	requested bool // this planner has sent the site the file, or asked it
	doubted   bool // asking has long been in vain, so a resend follows
	resends   uint8
	asks      uint8 // since the last resend
	failures  uint8
}

// debt returns a file's debt to a site, or nil. Either may be nil.
func (f *file) debt(s *site) *debt {
	for i := 0; f != nil && i < len(f.debts); i++ {
		if f.debts[i].site == s {
			return &f.debts[i]
		}
	}
	return nil
}

func (p *Planner) clock() time.Duration { return p.now.Sub(p.started) }

// round identifies the settings under which a site refuses a file.
func (p *Planner) round(s *site) string {
	return fmt.Sprint(s.Holder, "/", s.Asks, "/", p.opts.KeysID)
}

func (p *Planner) need(e *model.Entry, s *site) need {
	r, standing := e.Receipt(s.Site), p.known.Standing(e, &s.Entry)
	switch {
	case e.InMirror() && r.Answer == "" && r.Resent == nil:
		return nothing
	case r.Answer == model.Unconfirmed && standing == model.Lacks:
		return ask
	case standing == model.Refuses && r.Round == p.round(s):
		return suspended
	case standing == model.Refuses:
		return missed
	case standing == model.Lacks:
	case e.InMirror() || !p.mustHear(e, s):
		return nothing
	case standing != model.Waives && r.Answer != model.Lost && r.Resent == nil: // only the proof is missing
		return ask
	}
	switch {
	case p.cannotRead(e, s):
		return missed
	case r.Answer == model.Lost:
		return retry
	}
	return ask
}

// cannotRead reports whether a site is known to be unable to get a generation from Kafka. For a marker, that includes
// the records from the start of its folder up to itself, without which the site holds it.
func (p *Planner) cannotRead(e *model.Entry, s *site) bool {
	here := model.SameTopic(s.TopicID, p.topicID) // otherwise its entry says nothing of this topic yet
	if last := e.Receipt(s.Site).Resent; last != nil {
		return !model.SameTopic(last.TopicID, p.topicID) || here && last.Span.MissedBy(&s.Entry)
	}
	if folder := e.Folder; folder != nil && !slices.Contains(folder.Complete, s.Site) && (folder.Unplaced || here && folder.Span.MissedBy(&s.Entry)) {
		return true
	}
	return e.Elsewhere || e.Truncated || here && e.Span.MissedBy(&s.Entry)
}

// account brings a file's debts into line with its entry. fresh means that the generation has just been sent to all.
func (p *Planner) account(f *file, e *model.Entry, fresh bool) {
	if !p.opts.Receipts {
		return
	}
	for _, s := range p.sites {
		p.accountTo(s, f, e, fresh)
	}
}

// accountTo is account for one site.
func (p *Planner) accountTo(s *site, f *file, e *model.Entry, fresh bool) {
	n, d := p.need(e, s), f.debt(s)
	switch {
	case n == nothing && d != nil:
		p.settle(f, d)
		return
	case n == nothing:
		return
	case d == nil:
		if s.lacks++; s.lacks == 1 {
			s.answered = p.now
		}
		if fresh && f.debts == nil {
			f.debts = make([]debt, 0, len(p.sites))
		}
		f.debts = append(f.debts, debt{site: s})
		d = &f.debts[len(f.debts)-1]
	}
	if d.requested = d.requested || fresh; fresh && s.CaughtUp {
		s.active = p.now
	}
	p.setOwed(d, isOwed(e, s, n))
	if n != d.need || fresh {
		p.reconsider(f, d, n, fresh)
	}
}

// isOwed reports whether a site with that need may be unable to get a generation from its first records.
func isOwed(e *model.Entry, s *site, n need) bool {
	return n != nothing && (n != ask || e.Receipt(s.Site).Resent != nil)
}

// reconsider arranges what follows from a debt's new need.
func (p *Planner) reconsider(f *file, d *debt, n need, fresh bool) {
	was := d.need
	if d.need = n; n == retry {
		d.failures = bump(d.failures)
	}
	switch excess := int(d.failures) - p.promptRetries(); {
	case n == suspended:
		if p.isManifest(f) {
			p.park(d, "it has not applied the manifest"+d.site.lastReason())
			return
		}
		p.park(d, "it has refused files, which go again after a retry or a change of keys"+d.site.lastReason())
	case n == ask && fresh:
		p.schedule(f, d, patience(f.version.Size, 0))
	case n == retry && excess > 0 && p.opts.Once:
		p.park(d, "files keep failing there"+d.site.lastReason())
	case n == retry && excess > 0:
		p.schedule(f, d, doubled(slowPause, uint8(excess-1), receiptTimeout))
	case d.stage == granted:
	case n == ask, d.resends == 0, was == suspended:
		p.schedule(f, d, 0)
	default:
		p.schedule(f, d, doubled(basePause, d.resends-1, maxPatience))
	}
}

func (s *site) lastReason() string {
	if s.lastFailure == "" {
		return ""
	}
	return ": " + s.lastFailure
}

// promptRetries is how many failures of one generation at a site are followed by a resend without a long pause.
func (p *Planner) promptRetries() int { return max(1, p.opts.Resends) }

func (p *Planner) setOwed(d *debt, owed bool) {
	switch {
	case owed && !d.owed:
		d.site.owed++
	case d.owed && !owed:
		if d.site.owed--; d.site.owed == 0 { // the site can now tell that its gaps are made good
			p.beatSoon()
		}
	}
	d.owed = owed
}

// settle ends a debt.
func (p *Planner) settle(f *file, d *debt) {
	s := d.site
	p.setOwed(d, false)
	p.move(d, queued)
	if f.debts = slices.DeleteFunc(f.debts, func(other debt) bool { return other.site == s }); len(f.debts) == 0 {
		f.debts = nil
	} else if len(f.debts) <= cap(f.debts)/8 { // the site that is left may be away for long
		f.debts = slices.Clone(f.debts)
	}
	if s.lacks--; s.lacks == 0 {
		s.files, s.markers, s.window.deadlines, s.lastFailure = nil, nil, nil, ""
		clear(s.blocked)
	}
	p.unblockMarkers(s, p.describe(f))
}

func (p *Planner) clearDebts(f *file) {
	for len(f.debts) > 0 {
		p.settle(f, &f.debts[0])
	}
}

// writeOff ends the debts of a file that has gone, and says so if a site will therefore never get it.
func (p *Planner) writeOff(f *file) {
	for _, d := range f.debts {
		if d.need != ask {
			p.log(slog.LevelWarn, "the file is gone, and a site has not got it", "file", p.local(f), "site", d.site.Group)
		}
	}
	p.clearDebts(f)
}

// patience returns how long to wait for the answer to a request, after so many that went unanswered.
func patience(size int64, unanswered uint8) time.Duration {
	return doubled(min(transferTime(size), maxPatience), unanswered, receiptTimeout)
}

func transferTime(size int64) time.Duration {
	return basePatience + time.Duration(size/holdRate)*time.Second
}

// doubled doubles a duration so many times, or until it has reached limit.
func doubled(d time.Duration, times uint8, limit time.Duration) time.Duration {
	for ; times > 0 && d < limit; times-- {
		d = min(2*d, limit)
	}
	return d
}

func bump(count uint8) uint8 { return max(count, count+1) }
