package plan

import (
	"errors"
	"fmt"
	"slices"

	"chunkline/source/internal/model"
)

// In a run, a file's debts outlast its end, so that the sites which the run does not wait for are served too.

// stands reports whether a run with SkipPublished keeps a generation that Kafka has, and does not begin another. It
// does if that has its receipts, or if the sites that it lacks them from can be served without troubling the others.
func (p *Planner) stands(e *model.Entry) bool {
	switch r := p.result(e, p.wait); {
	case r == satisfied:
		return true
	case r != unanswered, !p.repays, p.awaitsUnreachable(e), len(e.Span) == 0 && !e.HasArrived():
		return false
	}
	return slices.ContainsFunc(p.sites, func(s *site) bool {
		n := p.need(e, s)
		return n != nothing && (n != suspended || e.HasArrived())
	})
}

// conclude ends a file whose outcome no further event will bring.
func (p *Planner) conclude(f *file) {
	o := model.Outcome{File: f.job.file, Entry: *f.job.entry}
	switch r := p.result(&o.Entry, p.wait); {
	case r == satisfied:
		p.end(f, Answer, o)
		return
	// The last site that could have published it may have left the roster, or have got a filter.
	case r == outdated, o.Entry.Superseded && p.wait.takesFirst() && len(f.debts) == 0:
		o.Err = errors.New("superseded by a newer file in every group that wants it")
		p.end(f, Answer, o)
		return
	case r == unwanted:
		o.Err = errors.New("left out by every group that is waited for")
		p.end(f, Answer, o)
		return
	}
	hopeful := slices.ContainsFunc(f.debts, func(d debt) bool { return d.stage != parked })
	for _, d := range f.debts {
		if d.stage == parked && (p.awaits(&o.Entry, p.wait, d.site) || p.wait.takesFirst() && !hopeful) {
			o.Err = p.incomplete(&o.Entry, fmt.Errorf("failed in group %s: %s", d.site.Group, d.site.whyParked))
			p.end(f, Answer, o)
			return
		}
	}
}

// recall takes the entry of a run's file that has debts, whose turn at a site may have come.
func (p *Planner) recall(f *file, stored model.Entry) {
	if f.job.entry == nil && stored.State == model.Sent && stored.FileVersion == f.job.file.Version {
		p.run.follow(f, &stored)
	}
	if e := f.job.entry; e == nil { // another run has sent the path since
		p.clearDebts(f)
	} else if p.account(f, e, false); !p.repay(f, f.job.file, e) && !f.gone {
		p.conclude(f)
	}
	p.retire(f)
}

// retire drops what a run keeps of a file that has ended, as far as no site needs it. A site may lack every file, so
// the entry stays only if that site's answer may come at any moment.
func (p *Planner) retire(f *file) {
	if !f.gone || f.busy {
		return
	}
	if !p.repays || !slices.ContainsFunc(f.debts, func(d debt) bool {
		return d.stage == granted || d.stage == inWindow || d.requested && d.site.Live(p.now)
	}) {
		p.run.follow(f, nil)
	}
	if p.opts.Markers || p.repays && len(f.debts) > 0 { // a later listing compares the file with this version
		p.files[f.key] = f
	} else {
		delete(p.files, f.key)
	}
}
