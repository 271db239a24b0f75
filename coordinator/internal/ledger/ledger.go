// Package ledger is the coordinator's state machine: which generation of each
// path is the newest, which of its chunks are staged, and who may work on it.
//
// It does no I/O, reads no clock and starts no goroutine. Commands go in and
// results come out, so every replica, and the simulator, reaches the same
// state. Nothing here is safe for concurrent use.
//
// Apply dispatches each op. A file's way leads through report.go (its chunks),
// generation.go (its state), order.go (its turn), claim.go (the lease for its merge), finish.go,
// events.go and maintenance.go.
package ledger

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// Ledger is the replicated state.
type Ledger struct {
	head  *state.Header
	paths *pathTable
	runs  runIndex

	// segments counts the extents in each known segment; garbage has 0.
	segments map[string]int
	// ended is the header's hashes of ended generations, as a set.
	ended map[uint64]bool
	// woken are the paths to look at before the command being applied ends.
	woken map[string]bool
	// worker sent the command being applied.
	worker string
	// deliveries are those of the command being applied. They are no part of the state.
	deliveries []time.Duration
	// scratch is where events are written.
	scratch []byte
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{
		head:     &state.Header{Remove: &state.Maintenance{}, Sweep: &state.Maintenance{}, Notify: &state.Maintenance{}, Totals: &state.Totals{}},
		runs:     newRunIndex(),
		paths:    newPathTable(),
		segments: map[string]int{},
		ended:    map[uint64]bool{},
		woken:    map[string]bool{},
	}
}

// Apply applies one log entry. After an error, which means that this release
// cannot read the entry, the ledger is unchanged and must not be given more.
func (l *Ledger) Apply(entry []byte) (*wire.Reply, error) {
	var c wire.Command
	if err := proto.Unmarshal(entry, &c); err != nil {
		return nil, fmt.Errorf("decode log entry: %w", err)
	}
	if err := checkVersion("log entry", c.Version); err != nil {
		return nil, err
	}
	l.worker, l.deliveries = c.Worker, nil
	l.head.Time = c.Time
	l.head.Clock = max(l.head.Clock, c.Clock, 1) // a due time of 0 means none
	l.head.IdleClock = max(l.head.IdleClock, c.IdleClock)

	reply := &wire.Reply{}
	if c.Epoch == "" || c.Epoch == l.head.Epoch {
		reply.Results = slices.Grow(reply.Results, len(c.Ops))
		for _, op := range c.Ops {
			if l.outdatedWorker(c.Worker, c.Version) {
				reply.Results = append(reply.Results, refuse(reason.OlderWorker(c.Worker, l.Version())))
			} else {
				reply.Results = append(reply.Results, l.apply(op))
			}
		}
	}
	if l.head.Settings != nil {
		l.expire()
		l.markStuck()
		l.forget()
		if l.checkWoken(); !l.v4() {
			l.pollMarkers(len(c.Ops) > 0)
		}
	}
	reply.Epoch = l.head.Epoch
	return reply, nil
}

// Deliveries returns, for each generation that the last entry published for the
// first time, how long after its file.created that was. None is negative.
func (l *Ledger) Deliveries() []time.Duration { return l.deliveries }

func checkVersion(what string, version uint32) error {
	if version < 1 || version > wire.Version {
		return fmt.Errorf("the %s has format version %d and this release reads up to %d: upgrade this node", what, version, wire.Version)
	}
	return nil
}

func (l *Ledger) apply(op *wire.Op) *wire.Result {
	if err := validate(op); err != nil {
		return refuse(err.Error())
	}
	if l.head.Settings == nil && op.GetConfigure() == nil {
		return refuse("the ledger has had no leader yet")
	}
	result := &wire.Result{}
	switch op := op.Kind.(type) {
	case *wire.Op_Configure:
		l.configure(op.Configure)
	case *wire.Op_Upgrade:
		l.upgrade(op.Upgrade.Version)
	case *wire.Op_Attendance:
		l.storeAttendance(op.Attendance)
	case *wire.Op_Join:
		if result.Refusal = l.join(op.Join); result.Refusal == "" {
			l.noteSite()
			l.stirAll()
			result.Terms = l.Terms()
		}
	case *wire.Op_Position:
		result.Start = l.start(op.Position)
	case *wire.Op_Committed:
		l.committed(op.Committed)
	case *wire.Op_Gap:
		l.gap(op.Gap)
	case *wire.Op_Report:
		result.Views = []*wire.View{l.report(op.Report, nil)}
	case *wire.Op_Reference:
		result.Views = []*wire.View{l.reference(op.Reference)}
	case *wire.Op_Segment:
		result.Views = l.segment(op.Segment)
	case *wire.Op_Part:
		result.Views = []*wire.View{l.part(op.Part)}
	case *wire.Op_Whole:
		result = l.whole(op.Whole)
	case *wire.Op_Upload:
		result.Views = []*wire.View{l.upload(op.Upload)}
	case *wire.Op_UploadGone:
		result.Views = []*wire.View{l.uploadGone(op.UploadGone)}
	case *wire.Op_GiveUp:
		l.failGeneration(op.GiveUp)
	case *wire.Op_Ask:
		l.ask(op.Ask)
	case *wire.Op_Remove:
		l.remove(op.Remove)
	case *wire.Op_SenderBeat:
		l.senderBeat(op.SenderBeat)
	case *wire.Op_Acknowledge:
		result.Refusal = l.acknowledge(op.Acknowledge)
	case *wire.Op_DeadLetter:
		l.deadLetter(op.DeadLetter)
	case *wire.Op_Untrusted:
		l.untrusted(op.Untrusted)
	case *wire.Op_Retry:
		l.noteAsk()
		result.Refusal = l.retry(op.Retry)
	case *wire.Op_Retried:
		l.retried(op.Retried)
	case *wire.Op_Claim:
		result.Tasks = l.claim(op.Claim)
	case *wire.Op_Confirm:
		if result.Confirmed = l.confirm(op.Confirm); result.Confirmed && op.Confirm.NextPart != 0 {
			result.NextPage = l.planPage(op.Confirm)
		}
	case *wire.Op_Finish:
		result.Views = l.finish(op.Finish)
	case *wire.Op_LeaseExpiry:
		l.expireLease(op.LeaseExpiry)
	case *wire.Op_Orphans:
		result.Orphans = l.orphans(op.Orphans)
	case *wire.Op_Replay:
		l.noteAsk()
		result.Replayed = l.replay(op.Replay)
	case *wire.Op_Watermarks:
		l.noteRead(op.Watermarks)
		result.Watermarks = l.Watermarks()
	case *wire.Op_SetPipeline:
		l.setPipeline(op.SetPipeline)
	case *wire.Op_Cancel:
		result.Refusal = l.cancel(op.Cancel)
	case *wire.Op_Intervene:
		result.Runs = l.intervene(op.Intervene)
	default:
		return refuse("unknown op")
	}
	return result
}

func refuse(why string) *wire.Result { return &wire.Result{Refusal: why} }

func (l *Ledger) upgrade(version uint32) {
	if l.head.Upgraded = max(l.head.Upgraded, version); l.v4() {
		l.head.MarkersDue = 0
		l.noteSite()
		l.wake(l.paths.markers)
	}
}

// Version returns the format that is switched on. Versions 1 and 2 need no switch.
func (l *Ledger) Version() uint32 { return max(2, l.head.Upgraded) }

// v3 reports whether the rules of version 3 apply. Until they do, every command
// must apply exactly as it does on a replica that does not know them.
func (l *Ledger) v3() bool { return l.head.Upgraded >= 3 }

// v4 is v3 for the rules of version 4.
func (l *Ledger) v4() bool { return l.head.Upgraded >= 4 }

// outdatedWorker reports whether a submission comes from a worker that does not know the rules that apply.
func (l *Ledger) outdatedWorker(worker string, version uint32) bool {
	return l.v4() && worker != "" && version != 0 && version < l.Version()
}
