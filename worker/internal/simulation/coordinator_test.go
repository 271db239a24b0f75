package simulation

import (
	"bytes"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledgertest"
)

// coordinator is a Raft cluster as the ledger sees it: one log, and leaders
// that come and go.
type coordinator struct {
	*world
	ledger *ledgertest.Ledger
	// twin applies the same log and is never restored from a snapshot.
	twin   *ledgertest.Ledger
	leader *ledgertest.Leader // nil during an election
	skew   time.Duration      // of the leader's wall clock
	claims []*claim

	epoch   string
	highest uint64 // token
}

type claim struct {
	submission *wire.Submission
	done       func(*wire.Reply)
	until      time.Duration
}

func newCoordinator(w *world, twin bool) *coordinator {
	c := &coordinator{world: w, ledger: ledgertest.New(), epoch: "e0"}
	if twin {
		c.twin = ledgertest.New()
	}
	c.elect()
	w.every(lease/10, func() bool {
		c.tick()
		return true
	})
	return c
}

func (c *coordinator) wallClock() time.Time { return c.time().Add(c.skew) }

func (c *coordinator) elect() {
	if c.leader != nil {
		return
	}
	settings := &wire.Settings{
		Lease: int64(lease), ExpireAfter: int64(25 * lease), ForgetAfter: int64(24 * time.Hour),
		MaxClockAhead: int64(time.Hour), MaxUnfinished: 1000, MaxPaths: 1000, StuckAfter: int64(2 * lease),
	}
	if c.forgetful {
		settings.MaxPaths = 1
	}
	if c.impatient {
		settings.ExpireAfter = int64(lease / 2)
	}
	c.skew = c.between(0, 20*time.Minute) - 10*time.Minute
	c.leader = ledgertest.NewLeader(c.ledger, c.wallClock())
	pipeline := &wire.Pipeline{Topics: []string{topic}, Group: c.group, Guarantee: c.guarantee, Directory: c.site, Keeping: &wire.Keeping{Versions: c.keepVersions}}
	if c.executes {
		pipeline.Executors = []string{"exec"}
	}
	c.commit(&wire.Submission{Ops: []*wire.Op{
		{Kind: &wire.Op_Configure{Configure: &wire.Configure{Settings: settings, Seed: c.epoch}}}, {Kind: &wire.Op_Join{Join: pipeline}},
	}})
	c.commit(&wire.Submission{Ops: []*wire.Op{{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: c.format}}}}})
}

// forget replaces the ledger with a backup or, if there is none, with nothing.
func (c *coordinator) forget(backup []byte) {
	c.saw("new epoch")
	c.leader, c.twin, c.ledger, c.epoch, c.highest = nil, nil, ledgertest.New(), "e1", 0
	c.serveClaims()
	if backup != nil {
		c.ledger = restored(backup)
		c.ledger.NewEpoch(c.epoch, c.time())
	}
	for _, p := range c.paths {
		p.known, p.token = false, 0
		for _, g := range p.generations {
			g.view = api.Generation{}
		}
	}
	c.elect()
}

func (c *coordinator) depose() {
	c.logf("the leader falls")
	c.leader = nil
	c.serveClaims()
	c.after(c.between(0, 2*lease), c.elect)
}

func (c *coordinator) tick() {
	leader := c.leader
	if leader == nil {
		return
	}
	c.serveClaims()
	if due := leader.Tick(c.ledger, c.wallClock()); due != nil {
		// Others' entries may get into the log first.
		c.after(c.latency(), func() {
			if c.leader == leader {
				c.seen["lease expired"] += len(due.Ops)
				c.commit(due)
			}
		})
	}
}

// inspect asks the ledger through a leader of its own, which renews nothing.
func (c *coordinator) inspect(tokens ...uint64) *wire.BeatReply {
	return ledgertest.NewLeader(c.ledger, origin).Heartbeat(c.ledger, &wire.Beat{Epoch: c.epoch, Tokens: tokens}, origin)
}

func (c *coordinator) terms() *wire.Terms { return c.inspect().Terms }

func (c *coordinator) leased(token uint64) bool { return len(c.inspect(token).Lost) == 0 }

func (c *coordinator) commit(s *wire.Submission) *wire.Reply {
	if c.mirror != nil {
		c.mirror.anticipate(s)
	}
	entry := c.leader.Stamp(c.ledger, c.wallClock()).Entry(s)
	reply, err := c.ledger.Apply(entry)
	if err != nil {
		panic(err)
	}
	c.logf("%s: %v => %v", s.Worker, s.Ops, reply.Results)
	if c.twin != nil {
		if other, _ := c.twin.Apply(entry); !proto.Equal(other, reply) {
			c.failf("replicas disagree: %v against %v", reply, other)
		}
	}
	if c.stormy && c.chance(0.02) {
		c.restore()
	}
	if c.mirror != nil {
		c.mirror.observe(reply)
	}
	c.checkLeases(s, reply)
	c.observeLedger(c.ledger)
	c.observeBriefLives(s, reply)
	if len(c.claims) > 0 {
		c.after(0, c.serveClaims)
	}
	return reply
}

func snapshot(l *ledgertest.Ledger) []byte {
	var out bytes.Buffer
	if err := l.Snapshot().Write(&out); err != nil {
		panic(err)
	}
	return out.Bytes()
}

func restored(snapshot []byte) *ledgertest.Ledger {
	l, err := ledgertest.Restore(bytes.NewReader(snapshot))
	if err != nil {
		panic(err)
	}
	return l
}

func (c *coordinator) restore() {
	data := snapshot(c.ledger)
	if c.ledger = restored(data); c.twin != nil && !bytes.Equal(data, snapshot(c.twin)) {
		c.failf("replicas' snapshots differ")
	}
	c.seen["snapshot restored"]++
}

func (c *coordinator) serveClaims() {
	waiting := c.claims
	c.claims = nil
	for _, k := range waiting {
		if c.leader == nil {
			k.done(nil)
			continue
		}
		s := k.submission
		switch answered, _ := c.ledger.Answers(s, c.leader.Stamp(c.ledger, c.wallClock())); {
		case answered:
			k.done(c.commit(s))
		case c.now >= k.until:
			k.done(&wire.Reply{Epoch: s.Epoch, Results: []*wire.Result{{}}})
		default:
			c.claims = append(c.claims, k)
		}
	}
}

// replay replays one path, or with "" all.
func (c *coordinator) replay(name string, failedOnly bool) {
	if c.leader == nil {
		return
	}
	for _, p := range c.paths {
		p.replayed = p.replayed || !failedOnly && (name == "" || name == p.name)
	}
	c.commit(&wire.Submission{Ops: []*wire.Op{{Kind: &wire.Op_Replay{Replay: &wire.Replay{Path: name, FailedOnly: failedOnly}}}}})
}

// link is a process's Coordinator.
type link struct{ *process }

func (l link) Submit(ctx context.Context, op *wire.Op) (*wire.Result, error) {
	c := l.coordinator
	s := &wire.Submission{Epoch: l.epoch, Worker: l.name, Ops: []*wire.Op{proto.CloneOf(op)}}
	var reply *wire.Reply
	err := l.call(ctx, func(done answer) {
		respond := func(r *wire.Reply) {
			if reply = r; r == nil {
				done(0, errDown)
				return
			}
			// The worst moment: it has been confirmed, and has not written yet.
			if len(r.Results) > 0 && r.Results[0].Confirmed && l.stormy && l.chance(0.2) {
				l.freeze(l.between(lease, 5*lease))
			}
			done(0, nil)
		}
		switch {
		case c.leader == nil:
			respond(nil)
		case op.GetClaim() != nil:
			c.claims = append(c.claims, &claim{s, respond, c.now + 2*lease})
			c.serveClaims()
		default:
			respond(c.commit(s))
		}
	})
	if err != nil {
		return nil, err
	}
	return reply.Result(s, 0)
}

func (l link) Heartbeat(ctx context.Context, beat *wire.Beat) (*wire.BeatReply, error) {
	c := l.coordinator
	l.checkHung(beat)
	var reply *wire.BeatReply
	err := l.ask(ctx, func() error {
		if c.leader == nil {
			return errDown
		}
		reply = c.leader.Heartbeat(c.ledger, beat, c.wallClock())
		if slices.ContainsFunc(reply.Awaited, func(w *wire.Watermark) bool { return w.Offset <= c.kafka.logs[w.Partition].group.Offset }) {
			c.saw(ledgerBehindGroup)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

func (w *world) path(name string) *path {
	return w.paths[slices.IndexFunc(w.paths, func(p *path) bool { return p.name == name })]
}
