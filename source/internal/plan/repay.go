package plan

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"chunkline/source/internal/model"
)

// A site is sent what it is owed only while it is live and caught up, and only a window at a time. The next request
// goes when one is answered, so resends are read as they are written, and cannot push other records out of the topic.

const (
	windowFiles = 1024
	windowBytes = 64 << 20
	// typicalChunk is what a request for a receipt takes of the window.
	typicalChunk = 1 << 20
	// maxAddressed is the most sites that share one resend. Their ids take room in each of its records.
	maxAddressed = 32

	// moment is how long a site that is caught up may take to answer from its ledger. It is also how long new files
	// may keep a site from being served.
	moment = 10 * time.Second
	// maxLinger is how long a run waits for the answer to a resend that nothing else makes it wait for.
	maxLinger = 5 * time.Minute
)

func (d *debt) wantsResend() bool { return d.need != ask || d.doubted }

// ready reports whether a site would read a request at once, and the sender its answer.
func (p *Planner) ready(s *site) bool {
	return s.Live(p.now) && model.SameTopic(s.TopicID, p.topicID) && !p.now.Before(s.paused) &&
		p.now.Sub(s.tardy) >= moment && (s.CaughtUp || p.now.Sub(s.prompt) < moment)
}

// serve fills a site's window with the debts that are due. idle says that no new file is waiting to go.
func (p *Planner) serve(s *site, idle bool) {
	w := &s.window
	for f, d := w.deadlines.first(s); d != nil && d.due <= p.clock(); f, d = w.deadlines.first(s) {
		p.lapse(f, d)
	}
	if p.opts.Once && p.mirror.pass != nil { // which may begin a file's job afresh, so no file may be busy
		return
	}
	if p.run.exhausted || !p.ready(s) || !idle && (w.files > 0 || p.now.Sub(s.served) < moment) {
		return
	}
	for _, q := range []*queue{&s.files, &s.markers} {
		for f, d := q.first(s); d != nil && d.due <= p.clock(); f, d = q.first(s) {
			if w.files >= windowFiles || w.bytes >= windowBytes {
				return
			}
			s.served, s.active = p.now, p.now
			p.admit(f, d, granted, basePatience)
			p.inspectToRepay(f)
		}
		if w.resends > 0 { // a marker would only find that its folder is incomplete
			return
		}
	}
}

// inspectToRepay leads to repay, unless the file has changed.
func (p *Planner) inspectToRepay(f *file) {
	if p.opts.Once {
		p.inspect(f, decide)
	} else {
		p.inspect(f, stat|decide)
	}
}

// lapse takes a request out of the window, since its answer is overdue.
func (p *Planner) lapse(f *file, d *debt) {
	s := d.site
	if f.busy {
		p.admit(f, d, d.stage, basePatience)
		return
	}
	if d.stage == inWindow && d.asks == 0 && p.ready(s) && p.now.Sub(s.answered) >= basePatience {
		s.paused, s.pauses = p.now.Add(doubled(basePatience, s.pauses, maxPatience)), bump(s.pauses)
	}
	// Only a site that has read the request can be blamed for its silence.
	d.doubted = d.doubted && p.ready(s)
	p.schedule(f, d, 0)
}

// askAgain ends the wait for the asks in a site's window, which may have fallen into its new gap.
func (p *Planner) askAgain(s *site) {
	for _, t := range s.window.deadlines {
		if d := t.current(s, true); d != nil && d.stage == inWindow && d.asks > 0 && !t.file.busy {
			d.doubted = false
			p.schedule(t.file, d, 0)
		}
	}
}

// repay sends a file's generation to the sites whose turn has come, or asks them for their receipts. It reports
// whether it has done either. Other sites that are due get the same records.
func (p *Planner) repay(f *file, local model.File, e *model.Entry) bool {
	if p.run.exhausted || !slices.ContainsFunc(f.debts, func(d debt) bool { return d.stage == granted }) {
		return false
	}
	local.Asks = !slices.ContainsFunc(f.debts, func(d debt) bool { return d.stage == granted && d.wantsResend() })
	local.To, local.Marker = nil, e.Marker
	for i := range f.debts {
		d := &f.debts[i]
		due := d.stage == granted || d.stage == queued && d.due <= p.clock() && p.ready(d.site)
		if due && d.wantsResend() != local.Asks && len(local.To) < maxAddressed {
			p.admit(f, d, granted, basePatience)
			local.To = append(local.To, d.site.Site)
		}
	}
	p.occupy(f)
	p.repaying++
	p.dispatch(f, local)
	return true
}

// repaid is Sent for a file that went to some sites.
func (p *Planner) repaid(o model.Outcome) {
	f := p.files[p.keyOf(o.File)]
	if o.Interrupted && !p.opts.Once {
		p.out.Send = append(p.out.Send, o.File)
		return
	}
	p.repaying--
	p.release(f)
	switch e := o.Entry; {
	case o.Interrupted: // the run is ending
	case o.Err == nil:
		p.noteRequest(f, o)
	case p.opts.Once:
		p.cannotRepay(f, o)
	case errors.Is(o.Err, model.ErrChanged), errors.Is(o.Err, model.ErrSealed), model.IsNotExist(o.Err):
		if e.ID != "" && !model.IsNotExist(o.Err) { // so that it is sent afresh, even if its version is the same
			p.log(slog.LevelInfo, "the file goes to every site as a new generation", "path", o.File.Path, "reason", o.Err)
			e.State = model.Cancelled
			p.save(e, model.Sent)
		}
		p.inspect(f, stat|decide)
	default:
		p.fail(f, o)
		p.timers.start(f, p.now.Add(retryAfter), closely)
	}
}

// noteRequest journals a resend or an ask, and waits for the answers. After a restart, a site that can read that
// resend is then only asked.
func (p *Planner) noteRequest(f *file, o model.Outcome) {
	e, told := o.Entry, Report{Kind: Repeated, Outcome: o}
	for _, id := range o.File.To {
		d := f.debt(p.site(id))
		if d == nil { // the site has left the roster
			continue
		}
		p.move(d, queued)
		r, limit := e.Receipt(id), time.Duration(0)
		if o.File.Asks {
			if r.Asked.IsZero() {
				r.Asked = p.now.UTC()
			}
			d.asks = bump(d.asks)
			// A site that has only some of the records, as after a truncated log, never answers.
			if limit = patience(f.version.Size, d.asks); p.now.Sub(r.Asked) >= doubled(2*transferTime(f.version.Size), d.resends, receiptTimeout) &&
				(!p.isManifest(f) || !p.holdsManifest(d.site)) {
				d.doubted, limit = true, moment
			}
		} else {
			r, limit = model.Receipt{Site: id, Resent: o.Resent}, patience(f.version.Size, 0)
			d.need, d.doubted, d.resends, d.asks = ask, false, bump(d.resends), 0
		}
		r.Group, d.requested, d.site.active = d.site.Group, true, p.now
		e.SetReceipt(r)
		p.admit(f, d, inWindow, limit)
		told.Groups = append(told.Groups, d.site.Group)
	}
	p.save(e, model.Sent)
	if len(told.Groups) > 0 {
		p.out.Report = append(p.out.Report, told)
	}
	if p.opts.Once {
		*f.job.entry = e
	}
	p.inspectToRepay(f) // for the sites that need the other kind of request
}

// cannotRepay gives up a run's file that could not be sent again.
func (p *Planner) cannotRepay(f *file, o model.Outcome) {
	if o.Entry.ID != "" && (errors.Is(o.Err, model.ErrChanged) || errors.Is(o.Err, model.ErrSealed)) {
		o.Entry.State, o.Err = model.Cancelled, fmt.Errorf("%w; the next run sends it afresh", o.Err)
		p.save(o.Entry, model.Sent)
	}
	for i := range f.debts {
		p.park(&f.debts[i], "files could not be sent again: "+o.Err.Error())
	}
	if f.gone {
		p.report(Repeated, o)
	} else {
		p.end(f, Answer, o)
	}
}

// lingers reports whether a run whose files have all ended goes on for the sake of a site. It takes the answers that
// are about to come, which the next run would have to ask for, and serves a site for as long as that keeps answering.
func (p *Planner) lingers() bool {
	return p.repaying > 0 || slices.ContainsFunc(p.sites, func(s *site) bool {
		limit := moment + time.Second // which lets a doubted ask lapse
		if s.window.resends > 0 {
			limit = maxLinger
		}
		if p.opts.Mirror && len(p.opts.Groups) == 0 { // a release is not out until each site that runs has it
			return s.Live(p.now) && s.lacks > s.parked
		}
		return s.Live(p.now) && s.lacks > s.parked && !p.now.Before(s.paused) && p.now.Sub(s.active) < limit
	})
}
