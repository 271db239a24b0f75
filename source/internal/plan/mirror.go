package plan

import (
	"errors"
	"log/slog"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

// Under Options.Mirror the driver does not scan. It makes passes, which compare the tree with the last manifest and
// observe only the files that differ. Those are sent as any file is, but need no receipt, and are forgotten once Kafka
// has them. When none is left and two passes agree, the second one's draft becomes the manifest, and that is sent. Its
// receipt stands for the whole tree. heal.go sends a site the files that it says it lacks.

const (
	// maxPasses is how often a run finds that the tree has changed again before it gives up.
	maxPasses = 4
	// maxCrowd bounds the files that wait in the planner.
	maxCrowd = 1 << 15
)

var errRestless = errors.New("the tree keeps changing, so no manifest was sent; --max-wait sends it as it is")

// Stocktake asks for a pass.
type Stocktake struct {
	// Draft has it write a manifest.
	Draft bool
	// AsSent has it list each file as that was last sent, even if it has changed since, unless it is one of Failed.
	AsSent bool
	Failed map[string]bool
	// Renewed names the files whose generations can no longer be listed, though they may not have changed.
	Renewed map[string]bool
}

// mirror is the planner's state of its tree.
type mirror struct {
	manifest *file // nil until there is one
	// id is that of the manifest's generation, while Kafka has it and it is the last manifest.
	id string
	// follows is when the last manifest was created, and newest when the latest file in it was.
	follows, newest time.Time
	// displaced is when another sender last took the mirror over. Its files have replaced the generations before that.
	displaced time.Time
	sent      bool // a manifest has been, by this planner

	pass    *Stocktake // that is under way
	pending int        // files that it has observed, and that may yet be sent
	passes  int        // since the last manifest
	sum     uint64     // of the latest pass
	since   time.Time  // when a pass first had that sum
	// outdated is since when the tree is known to differ from the manifest, or zero.
	outdated time.Time
	warned   bool // that it has been so for long
	sealing  bool // the manifest is about to be sent, and no file may be begun before it

	renewed   map[string]bool
	failed    map[string]model.Version // a run's files that cannot be sent
	verifying int
	problem   string // as last reported
	gaveUp    bool
}

func (p *Planner) isManifest(f *file) bool { return p.opts.Mirror && f == p.mirror.manifest }

// isMirrored reports whether f is one of a mirror's files.
func (p *Planner) isMirrored(f *file) bool { return p.opts.Mirror && f != p.mirror.manifest }

// BeginPass says that the driver begins a pass of its own accord, and returns how. It returns nil if none may begin.
func (p *Planner) BeginPass() *Stocktake {
	m := &p.mirror
	if m.pass != nil || m.sealing {
		return nil
	}
	m.pass, m.pending = &Stocktake{Renewed: m.renewed}, 0
	return m.pass
}

// Crowded reports whether so many files wait that a pass should pause.
func (p *Planner) Crowded() bool {
	return max(p.run.open, len(p.unsent)+p.mirror.verifying) >= maxCrowd
}

// Excess returns how many more of a watcher's files wait than it takes to pause a pass.
func (p *Planner) Excess() int {
	return len(p.unsent) + p.mirror.verifying + len(p.inspecting) - maxCrowd
}

// observeMirrored is Observe for what a pass yields.
func (p *Planner) observeMirrored(o model.Observation) {
	m := &p.mirror
	if o.File.Follows.After(m.follows) {
		m.follows = o.File.Follows
	}
	if !p.opts.Once {
		f, changed := p.observe(o)
		if f != nil && (changed || f.standing == awaiting || f.standing == answered) {
			f.standing, f.unlisted = pending, o.Unlisted
			p.inspect(f, decide)
		}
		if o.Err == nil && (f == nil || f.standing != unsendable) {
			m.pending++
		}
		return
	}
	if version, failed := m.failed[o.File.Name]; failed && version == o.File.Version || m.pass.AsSent && o.Err == nil {
		return
	}
	if m.pending++; p.files[p.keyOf(o.File)] != nil {
		p.dropJob(p.files[p.keyOf(o.File)])
	}
	if p.takeUp(o); o.Err == nil {
		p.files[p.keyOf(o.File)].unlisted = o.Unlisted
	}
}

// dropJob has a run forget a file that is not busy, without a report.
func (p *Planner) dropJob(f *file) {
	if p.run.setUnderWay(f, false); !f.gone {
		p.run.open--
	}
	p.clearDebts(f)
	p.run.follow(f, nil)
	p.forget(f)
}

// noteEnd takes in how a run's file has ended.
func (p *Planner) noteEnd(f *file, o model.Outcome) {
	if m := &p.mirror; p.isMirrored(f) && o.Err != nil {
		m.failed[o.File.Name] = f.job.file.Version
	} else {
		delete(m.failed, o.File.Name)
	}
}

// outdate notes that the tree differs from the manifest.
func (p *Planner) outdate() {
	if m := &p.mirror; m.outdated.IsZero() {
		m.outdated = p.now
	}
}

// renew has a file sent as a new generation, and listed as that.
func (p *Planner) renew(path string) {
	if p.opts.Prefix != "" {
		path = strings.TrimPrefix(path, p.opts.Prefix+"/")
	}
	p.mirror.renewed[path] = true
	p.outdate()
}

// Stocked ends a pass. It reports whether the driver is to make the pass's draft the manifest, if it has one, and
// then to call Manifest.
func (p *Planner) Stocked(now time.Time, s model.Stock) (adopt bool, waiting int) {
	p.now = now
	m := &p.mirror
	pass, agrees := m.pass, s.Sum == m.sum && p.scans > 0
	if m.pass, waiting = nil, p.EndScan(now); !agrees {
		m.sum, m.since = s.Sum, now
	}
	if s.Err != nil {
		p.cannotList(s.Err)
		return false, waiting
	}
	m.problem = ""
	switch busy := m.manifest != nil && m.manifest.busy; {
	case p.opts.DryRun:
		m.gaveUp = true
	case !s.Stale && m.pending == 0 && len(m.renewed) == 0:
		adopt, m.outdated = m.manifest == nil, time.Time{}
	case s.Drafted && !busy && (agrees && m.pending == 0 || pass.AsSent && p.sending == 0):
		adopt, m.outdated, m.passes = true, time.Time{}, 0
		if clear(m.renewed); m.pending > 0 {
			p.outdate()
		}
	default:
		if p.outdate(); p.opts.Once && m.passes >= maxPasses {
			p.cannotList(errRestless)
		}
		m.passes++
	}
	if adopt {
		m.newest, m.warned = s.Newest, false
	}
	return adopt, waiting
}

func (p *Planner) cannotList(err error) {
	m := &p.mirror
	if m.gaveUp, m.outdated = p.opts.Once, (time.Time{}); m.problem != err.Error() {
		m.problem = err.Error()
		p.report(Result, model.Outcome{File: model.File{Root: p.opts.Root, Path: chunk.ManifestPath(p.opts.Prefix)}, Err: err})
	}
}

// checkMirror asks for a draft once all that has changed is in Kafka and the tree is at rest, or MaxWait has passed.
func (p *Planner) checkMirror() {
	m := &p.mirror
	if !p.opts.Mirror || m.outdated.IsZero() || m.pass != nil || m.sealing || m.gaveUp {
		return
	}
	waited := p.now.Sub(m.outdated)
	overdue := p.opts.MaxWait > 0 && (p.opts.Once && m.passes > 1 || !p.opts.Once && waited >= p.opts.MaxWait)
	quiet := p.sending+m.verifying+len(p.inspecting) == 0 && (m.manifest == nil || !m.manifest.busy)
	if p.opts.Once {
		quiet = quiet && p.repaying == 0 && (p.run.open == 0 || p.run.open == 1 && m.manifest != nil && !m.manifest.gone)
	}
	if !quiet || !overdue && (len(p.unsent) > 0 || p.now.Sub(m.since) < p.opts.MinAge) {
		if !p.opts.Once && !m.warned && p.sending == 0 && waited-p.opts.MinAge-p.opts.MaxWait > longWait {
			m.warned = true
			p.log(slog.LevelWarn, "the mirror's manifest waits until the tree is at rest; --max-wait sends it as it is", "dir", p.opts.Root)
		}
		return
	}
	pass := p.BeginPass()
	if pass.Draft, pass.AsSent = true, overdue; overdue {
		pass.Failed = map[string]bool{}
		for name := range m.failed {
			pass.Failed[name] = true
		}
		for name, f := range p.files {
			pass.Failed[name] = f.standing == unsendable
		}
	}
	p.out.Stocktake = pass
}

// mirrorOpen reports whether a run has yet to come to its manifest.
func (p *Planner) mirrorOpen() bool {
	m := &p.mirror
	return p.opts.Mirror && !m.gaveUp && (m.manifest == nil || m.pass != nil || !m.outdated.IsZero())
}

// Manifest takes the mirror's last manifest, after Stocked has asked for it.
func (p *Planner) Manifest(now time.Time, o model.Observation) {
	p.now = now
	m := &p.mirror
	if m.manifest != nil && m.manifest.version == o.File.Version {
		return
	}
	if m.id, m.sealing = "", true; p.opts.Once {
		if m.manifest != nil {
			p.dropJob(m.manifest)
		}
		m.manifest = p.open(o)
	} else {
		m.manifest = p.track(o.File)
		m.manifest.version = o.File.Version
	}
	p.inspect(m.manifest, decide)
}

// decideManifest sends the manifest, unless the journal has it as sent.
func (p *Planner) decideManifest(f *file, o model.Observation, e *model.Entry) {
	m := &p.mirror
	o.File.Follows = m.newest
	// Another sender's manifest is followed, so that this tree takes the place of that one. A watcher does so only with
	// a manifest that it has not sent yet, or two would never end.
	rival := false
	for _, s := range p.sites {
		if theirs := s.Mirror(p.opts.Prefix); theirs != nil && m.id == "" && theirs.Manifest.Created.After(e.Created) && theirs.Manifest.Created.Before(p.now.Add(time.Hour)) {
			if rival = true; theirs.Manifest.Created.After(m.displaced) {
				m.displaced = theirs.Manifest.Created
			}
			if theirs.Manifest.Created.After(o.File.Follows) {
				o.File.Follows = theirs.Manifest.Created
			}
		}
	}
	same := e.State == model.Sent && e.FileVersion.EqualExceptCtime(o.File.Version) && e.KeysID == p.opts.KeysID && !e.Misdated(p.now) &&
		!rival && (!e.Elsewhere || len(p.sites) > 0) && (f.job == nil || !f.job.mustSend)
	if same {
		p.doubtReceipts(e)
		same = !p.opts.Once || p.stands(e)
	}
	if m.sealing = !same; !same {
		m.id = ""
		p.clearDebts(f)
		if f.job != nil {
			f.job.file = o.File
		}
		p.handOut(f, o.File)
	} else if m.id = e.ID; p.opts.Once {
		p.skip(f, *e, false)
	} else {
		p.awaitReceipts(f, o, e)
	}
}

// sentMirrored takes in that a mirror's file or manifest has been sent to all, or could not be.
func (p *Planner) sentMirrored(o model.Outcome) {
	m := &p.mirror
	if o.File.Name != model.ManifestName {
		if o.Err == nil {
			p.outdate()
		}
		return
	}
	if m.sealing = o.Interrupted; o.Err != nil {
		return
	}
	m.id, m.follows, m.sent = o.Entry.ID, o.Entry.Created, true
	for _, s := range p.sites {
		s.confirmed = true
	}
}

// compareMirrored is compare for a mirror's file. Any change of its mode or time takes a new generation.
func compareMirrored(f *file, local model.File, e *model.Entry) (same, sure bool) {
	same = !f.unlisted && (f.job == nil || !f.job.mustSend) && e.State == model.Sent && e.Mirrored() && e.FileVersion.LooksLike(local.Version)
	return same, e.FileVersion == local.Version
}

// tend decides about a watcher's file that Kafka has. It is kept only for as long as a site lacks it.
func (p *Planner) tend(f *file, o model.Observation, e *model.Entry) {
	p.clearUnsent(f)
	f.standing = answered
	if p.account(f, e, false); !p.repay(f, o.File, e) && len(f.debts) == 0 {
		p.forget(f)
	}
}
