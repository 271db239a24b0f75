package engine

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/producer"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

const (
	// rosterGrace is how long a sender that is connected waits for a roster that it can begin without.
	rosterGrace = 5 * time.Second

	beatTimeout     = 30 * time.Second
	lastBeatTimeout = 3 * time.Second
)

// follower reads the roster beside the loop.
type follower struct {
	running sync.WaitGroup
	read    chan struct{} // is closed once Kafka has answered
	exists  chan struct{} // and once that answer is not that there is no such topic
	changed chan struct{}

	mu     sync.Mutex
	latest roster.Roster
}

func newFollower() *follower {
	return &follower{read: make(chan struct{}), exists: make(chan struct{}), changed: make(chan struct{}, 1)}
}

func (f *follower) roster() roster.Roster {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest
}

// followRoster keeps the latest roster for the loop, until the sender ends.
func (e *engine) followRoster() {
	f := e.follower
	reader, err := sites.NewReader(e.cfg.Roster)
	if err != nil {
		e.refuse(err)
		return
	}
	defer reader.Close()
	// A site that is down cannot put itself back on a recreated roster, and a file that is removed never reaches it.
	if e.cfg.Plan.Remove && e.cfg.Plan.NeedsAll() {
		known, err := e.cfg.Journal.Sites(e.ctx)
		if err != nil {
			e.fail(err)
			return
		}
		reader.Remember(known.Remembered())
	}
	read, exists := sync.OnceFunc(func() { close(f.read) }), sync.OnceFunc(func() { close(f.exists) })
	for r, err := reader.Next(e.ctx); err == nil; r, err = reader.Next(e.ctx) {
		f.mu.Lock()
		f.latest = r
		f.mu.Unlock()
		select {
		case f.changed <- struct{}{}:
		default:
		}
		if read(); r.Access != roster.NoTopic {
			exists()
		}
	}
}

// awaitRoster waits for Kafka's first answer about the roster, and ends a sender that must read it and may not.
func (e *engine) awaitRoster() {
	var grace <-chan time.Time
	if opts := &e.cfg.Plan; !opts.NeedsAll() && !opts.Remove && opts.Skip != plan.SkipPublished {
		grace = time.After(rosterGrace)
	}
	select {
	case <-e.follower.read:
		e.refuse(e.cfg.CheckRoster(e.follower.roster()))
	case <-grace:
	case <-e.ctx.Done():
	}
}

// takeRoster tells the planner of the roster if that has changed.
func (e *engine) takeRoster() {
	select {
	case <-e.follower.changed:
		e.tellRoster()
	default:
	}
}

func (e *engine) tellRoster() {
	var topicID string
	if e.cfg.Journal != nil {
		topicID = e.cfg.Journal.Origin().Topic
	}
	if r := e.follower.roster(); r.Access != roster.Unknown {
		e.planner.Roster(time.Now(), r, topicID)
	}
}

// confirmNoRoster holds events back if the roster's topic has been created since it was last looked for. Without a
// roster the first receipt removes a file, and this one may be from one of several sites that have just started.
func (e *engine) confirmNoRoster(events []event.Event) {
	if !e.cfg.Plan.NeedsAll() || e.follower.roster().Access != roster.NoTopic ||
		!slices.ContainsFunc(events, func(ev event.Event) bool { return ev.Data.Site != "" }) {
		return
	}
	if r, err := sites.Read(e.ctx, e.cfg.Roster); err != nil || r.Access != roster.NoTopic {
		select {
		case <-e.follower.exists:
		case <-e.ctx.Done():
		}
	}
}

// beat writes a heartbeat, unless it is nil. One that fails is not repeated, since the next will follow.
func (e *engine) beat(ctx context.Context, h *chunk.Heartbeat, timeout time.Duration) {
	if h == nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	h.Source, h.ID = e.cfg.Session.Source, e.cfg.SenderID
	if err := producer.Beat(limited, e.cfg.Session.Producer, h); err != nil && !errors.Is(err, context.Canceled) {
		e.cfg.Log.Warn("the sites have missed a heartbeat", "reason", err)
	}
}

// audit shows the planner the whole journal at the end of a run, and reports whether that could be read.
func (e *engine) audit() bool {
	if e.cfg.Journal == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(e.ctx), lastBeatTimeout)
	defer cancel()
	var err error
	known := e.planner.Audit(func(yield func(*model.Entry) bool) {
		more := true
		err = e.cfg.Journal.WithLocalNames(ctx, func(entry model.Entry) { more = more && yield(&entry) })
	}, func(local string) bool {
		_, err := os.Stat(local)
		return !model.IsNotExist(err)
	})
	if err != nil {
		e.cfg.Log.Warn("the sites have missed a heartbeat", "reason", err)
		return false
	}
	if e.runActions(); known != nil {
		saving, cancel := context.WithTimeout(context.WithoutCancel(e.ctx), lastSaveTimeout)
		defer cancel()
		_ = e.cfg.Journal.SaveSites(saving, known) // without it, the next run reads the journal again
	}
	return true
}

// lastBeat tells the sites that the sender has stopped on purpose.
func (e *engine) lastBeat() {
	if !e.refused.Load() {
		e.beat(context.WithoutCancel(e.ctx), e.planner.LastBeat(time.Now()), lastBeatTimeout)
	}
}
