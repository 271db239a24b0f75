// Package plan decides what happens next to each of a sender's files: when it is sent, sent again, asked after,
// and moved or deleted, and when a marker is released. `send`, `watch` and a dry run differ only in their [Options].
//
// A [Planner] is a deterministic state machine. It does no I/O, reads no clock and starts no goroutine. A driver
// gives it inputs, each with the time, and then calls [Planner.Take] for the [Actions] that follow from them. The
// drivers are package engine, and for tests, package plantest.
//
// To follow a file, read file.go, and then remove.go. receipts.go applies the pipelines' events, markers.go keeps a
// marker until the rest of its directory is published, and waiting.go reports what has yet to be sent. quorum.go says
// whose answers count. sites.go takes the roster, debts.go works out what each site is owed, and repay.go sends that.
// mirror.go and heal.go add a manifest to all that.
//
// # What a driver owes
//
// Of its own accord, a driver calls:
//
//   - [Planner.Roster] before any other input, and whenever the roster or the topic has changed, if it reads that;
//   - [Planner.Observe] for each name that it finds, with [Planner.EndScan] after each whole scan;
//   - [Planner.Receipt] for each event that it reads;
//   - [Planner.Tick] many times a second, and with Options.First, [Planner.TickFirst] too;
//   - [Planner.Resume] for each unfinished entry of the journal, at the start and after Kafka has lost records;
//   - [Planner.Review] after that loss too;
//   - [Planner.Recheck] when events may have been missed, or the topic or the clock has changed.
//
// After any number of those it calls Take, and carries out the actions in the order of their fields:
//
//	Save     nothing is owed, but it must be durable before any of the rest is done
//	Sites    nothing
//	Log      nothing
//	Report   nothing
//	Release  nothing
//	Inspect  Inspected, at once
//	List     Listed, at once
//	Survey   Surveyed, at once
//	Replay   Receipt, at once
//	Send     Begun (needed only with Options.Once) and then Sent, at any later time
//	Verify   Verified, at any later time
//	Trace    Traced, at any later time
//	Beat     nothing
//	Want     Wanted, at once
//	Stocktake  Observe and then Stocked, at any later time
//
// "At once" is before any other input. The answers may cause more actions, so the driver repeats this until Take
// has none. An entry that it passes in must reflect every Save so far.
//
// A planner keeps nothing that must outlast a crash: a restarted sender makes a new one.
package plan

import (
	"log/slog"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// Options is a planner's settings. It has all that `send`, `watch` and a dry run do differently.
type Options struct {
	// Once is for a run that scans once and ends, as `send` and a dry run do. It takes each file as it is, every
	// failure is final, and it follows only the generations that it has begun itself. Without Once the planner
	// watches Root for ever, and tries again what fails.
	Once bool
	Root string
	// DryRun, which needs Once, waits for no writer and refuses no marker.
	DryRun bool

	// Skip says which files are not sent again, and Meta is what SkipPublished compares.
	Skip Skip
	Meta chunk.Metadata
	// Markers and Delta say that there may be markers among the files, and deltas among the generations.
	Markers, Delta bool
	// First, if set, says by its Root and Name whether a file goes ahead of the others.
	First func(model.File) bool
	// Stream, which needs Once, means that the one file cannot be sent again.
	Stream bool

	// Mirror, which needs Receipts and Delta, keeps the sites' trees at Prefix equal to Root, as mirror.go describes.
	Mirror bool
	Prefix string

	// MinAge is how long a file must be seen unchanged before it is sent.
	MinAge time.Duration
	// MaxWait is how long a file may keep changing or stay open for writing before it is sent as it is. At zero a
	// watcher waits for ever, and a run fails the file after ten seconds.
	MaxWait time.Duration
	// FollowLogs says that the driver holds the files that leave their names, as rotation.go describes.
	FollowLogs bool

	// Topic is the topic's name, for messages. KeysID is a fingerprint of the sender's keys.
	Topic, KeysID string
	// Sites is what the journal remembers of the roster.
	Sites model.Sites

	// Receipts says that the driver reads events. Groups are the consumer groups whose answers count, or All or Any.
	// If there are none, the first to publish a file counts, but removing it takes every site on the roster.
	Receipts bool
	Groups   []string
	// Resends is how often one version of a file is sent again after a failure that resending can fix. After that a
	// site on the roster gets it at long intervals, and any other pipeline does not.
	Resends int
	// Remove has a watcher move or delete the files that are published.
	Remove bool
	// Lineages is the rule that the driver gives to model.Entry.Descend.
	Lineages model.Lineages
	// ClosedAfter is how long a file whose writers are invisible must be unchanged to count as closed. Zero is for ever.
	ClosedAfter time.Duration
}

// NeedsAll reports whether the sender waits for every site on the roster.
func (o *Options) NeedsAll() bool {
	wait, removal := quorums(o.Groups)
	return wait.all || o.Remove && removal.all
}

// Skip says which files a sender leaves out because of their journal entries.
type Skip uint8

// The choices.
const (
	SkipNothing   Skip = iota // as `send` does; the driver need not read any entry
	SkipPublished             // content that has its receipts, as `send --changed` does
	SkipSent                  // versions that Kafka has in full, as `watch` does
)

// Actions is what a driver is to do, in this order.
type Actions struct {
	Save []Save
	// Sites replaces what the journal remembers of the roster.
	Sites  *model.Sites
	Log    []slog.Record
	Report []Report
	// Release has files that have left their names, and that the driver is to hold no longer.
	Release []model.File
	Inspect []Inspect
	// List has directories whose files, and those below them, are to be observed together with their writers.
	List []string
	// Survey has markers, for each of which the journal's entries in its directory and below are to be read.
	Survey []model.File
	// Replay has events that came too early.
	Replay []event.Event
	// Send has files to send. If the journal has that version as unfinished, it is resumed. If a watcher's journal
	// has it as sent, only its last chunk goes, which makes the pipelines repeat their receipts. A file with
	// To is the journal's generation once more, for those sites alone, and its transfer leaves the entry as sent.
	Send   []model.File
	Verify []Verify
	// Trace has files that are due, and whose names may have had other files since they were last sent.
	Trace []model.File
	// Beat is a heartbeat to produce, less the sender's name and id. It may be dropped.
	Beat *chunk.Heartbeat
	// Want has the files of a mirror that sites lack, and Stocktake a pass over its tree.
	Want      []Want
	Stocktake *Stocktake
}

// Empty reports whether there is nothing to do.
func (a *Actions) Empty() bool {
	return len(a.Save)+len(a.Log)+len(a.Report)+len(a.Inspect)+len(a.List)+len(a.Replay)+len(a.Send)+len(a.Verify)+
		len(a.Release)+len(a.Trace)+len(a.Survey)+len(a.Want) == 0 && a.Sites == nil && a.Beat == nil && a.Stocktake == nil
}

// Save replaces a path's entry, unless another run or the loss of records has changed that meanwhile.
type Save struct {
	Entry model.Entry
	Was   model.State
}

// Apply returns what the journal is to hold in place of stored.
func (s *Save) Apply(stored model.Entry) model.Entry {
	if stored.ID != s.Entry.ID || stored.State != s.Was {
		return stored
	}
	return s.Entry
}

// Report is something that the user is told of a file.
type Report struct {
	Kind Kind
	model.Outcome
	// Groups are those of File.To.
	Groups []string
}

// Kind is what a Report says.
type Kind uint8

// The kinds of report.
const (
	Result    Kind = iota // Kafka has the file, or with Err, it cannot be sent
	Answer                // the file is published, or with Err, it is not
	Unchanged             // a run skips the file
	Retracted             // a run takes back the file's Result, and will give another
	Awaited               // a run does not send the file, but waits for answers that an earlier one did not get
	Repeated              // Kafka has the file once more for some sites, or with Err, it could not be sent to them
	Dropped               // a mirror's manifest no longer lists the path; the driver reports that
)

// Inspect asks for a file's Path and journal entry. The driver takes File.Version on trust unless Stat is set, and
// opens the file only if Writers is.
type Inspect struct {
	File          model.File
	Stat, Writers bool
}

// Verify asks whether a file still has the content that was sent. With Remove, a file that has it and has no writer
// is then moved or deleted. No other action removes a file.
type Verify struct {
	File   model.File
	Remove bool

	// Only this much of the entry is kept, since every file may be waiting at once.
	ID        string
	SHA256    []byte // nil if an earlier release sent the file, so that only its version can be compared
	HadWriter bool
}

// Finding is the answer to a Verify, whose File has the version for which it holds.
type Finding struct {
	Verify
	Same, Differs bool // neither is set if the file could not be read
	Writer        bool // it is open for writing
	Removed       bool
	Err           error // why it could not be read or removed
}

// Planner is the state of a sender's files. It is for one goroutine.
type Planner struct {
	opts         Options
	started, now time.Time
	out          Actions // for the next Take

	files      map[string]*file // by key
	scans      uint32           // that have ended
	timers     timers
	inspecting []*file // for the next Take
	unsent     map[*file]struct{}
	early      map[*file][]event.Event // that came while the file was busy
	folders    map[string]*folder      // by directory
	holding    []*folder               // those with markers
	advisor    advisor
	run        run
	mirror     mirror

	wait, removal quorum
	access        roster.Access
	signed        bool // only what a trust file's sites have signed is heard
	topicID       string
	moved         time.Time // when that last changed
	known         model.Sites
	sites         []*site  // in the order of their ids
	strangers     []string // the groups that must answer and are not on the roster
	repays        bool     // it sends the sites what they are owed
	sending       int      // files that have been handed out for all sites, and are not in Kafka yet
	repaying      int      // and those for some sites
	nextBeat      time.Time
}

// New returns a planner that knows no file.
func New(now time.Time, opts Options) *Planner {
	wait, removal := quorums(opts.Groups)
	return &Planner{
		opts: opts, started: now, now: now, wait: wait, removal: removal, strangers: wait.groups, known: opts.Sites,
		repays: opts.Receipts && !opts.Stream && (opts.Skip != SkipNothing || opts.Delta),
		files:  map[string]*file{}, unsent: map[*file]struct{}{}, early: map[*file][]event.Event{}, folders: map[string]*folder{},
		advisor: advisor{skips: map[string]skips{}}, run: run{awaited: map[string]*file{}, paths: map[string]bool{}, active: now},
		mirror: mirror{renewed: map[string]bool{}, failed: map[string]model.Version{}},
	}
}

// Take returns the actions that the inputs since its last call have caused.
func (p *Planner) Take() Actions {
	for _, f := range p.inspecting {
		if f.asked, f.wanted = f.wanted, 0; (!f.gone || len(f.debts) > 0) && !f.busy {
			p.out.Inspect = append(p.out.Inspect, Inspect{p.describe(f), f.asked&stat != 0, f.asked&writers != 0})
		}
	}
	for _, local := range p.out.Send {
		if local.To == nil {
			p.sending++
		}
	}
	taken := p.out
	p.out, p.inspecting = Actions{}, p.inspecting[:0]
	return taken
}

// Tick lets time pass. room says that the driver can take another batch of files to send. Until it can, the files
// that are due keep waiting, so that each is examined only just before it goes.
func (p *Planner) Tick(now time.Time, room bool) {
	p.now = now
	p.checkFolders()
	p.checkMirror()
	room = room && p.wake(&p.timers.rest)
	for _, s := range p.sites {
		p.serve(s, room && p.sending == 0)
		p.heal(s)
		p.logLag(s)
	}
	p.beat()
	p.remind()
}

// TickFirst is Tick for the files that go first. The driver calls it while it can take another batch of those.
func (p *Planner) TickFirst(now time.Time) {
	p.now = now
	p.wake(&p.timers.first)
}

// wake has up to a batch of the files that are due inspected, and reports whether there is room for more.
func (p *Planner) wake(waiting *timerHeap) (room bool) {
	room = !p.mirror.sealing && (p.mirror.pass == nil || !p.mirror.pass.AsSent)
	for files, bytes := 0, int64(0); room && waiting.due(p.now); files++ {
		f := (*waiting)[0]
		p.timers.stop(f)
		p.inspect(f, f.onWake)
		bytes += f.version.Size
		room = !model.FillsBatch(files+1, bytes)
	}
	return room
}

func (p *Planner) log(level slog.Level, message string, args ...any) {
	record := slog.NewRecord(p.now, level, message, 0)
	record.Add(args...)
	p.out.Log = append(p.out.Log, record)
}

func (p *Planner) report(kind Kind, o model.Outcome) {
	p.out.Report = append(p.out.Report, Report{Kind: kind, Outcome: o})
}

func (p *Planner) save(e model.Entry, was model.State) {
	if p.opts.Mirror && e.InMirror() && e.State != model.Sent {
		p.renew(e.Path)
	}
	p.out.Save = append(p.out.Save, Save{e, was})
}
