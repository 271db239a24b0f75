// Package keeper keeps a site's entry in the roster of one chunk topic. keeper.go creates the topic and writes what the
// ledger says of the site, and claim.go decides between two pipelines that have the same id.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"chunkline/source/envelope"
	"chunkline/source/kafka"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

const (
	tick = 250 * time.Millisecond
	// answerWithin is how long a holder that may be alive gets to refuse a newcomer before that begins its work. A later
	// answer still stops it.
	answerWithin = 2 * time.Second
	afterFailure = 2 * time.Second
	// afterRefusal is the pause after a failure that takes an operator to mend.
	afterRefusal = 10 * time.Second

	offRoster = "this site is not on the roster, so senders neither wait for it nor send it what it has missed: "
)

// Config describes a site.
type Config struct {
	Kafka []kgo.Opt
	// Self has the site's id, group, holder, process, destination, filters and topic.
	Self roster.Entry
	// Signer is nil if entries are not signed.
	Signer *envelope.Signer
	// Guest keeps the site off the roster.
	Guest bool
	// Keys returns a number that changes with the worker's trust file and keys. It is added to the entry's Asks.
	Keys func() uint64
	Log  *slog.Logger
}

// Keeper writes one site's entry. A roster that cannot be used holds nothing up, and becomes a warning.
type Keeper struct {
	cfg     Config
	topic   string
	reader  *sites.Reader
	writer  *sites.Writer
	offer   atomic.Pointer[roster.Entry]
	offered chan struct{}
	settled chan struct{}
	settle  func()
	warning atomic.Pointer[string]

	// The rest belongs to Run.
	claim       claim
	access      roster.Access
	incarnation string
	keys        uint64
	begun       bool      // the roster has been read, or is known to be out of reach
	stale       bool      // the roster lacks the latest entry
	notBefore   time.Time // of the next attempt to create or write
	answerBy    time.Time
	failing     time.Time // since when writes have failed
	repairs     *rate.Limiter
	// These are why the topic cannot be created or written, and what is wrong with its settings.
	unwritable, unsafe error
}

// New makes no connection. Close releases the keeper.
func New(c Config) (*Keeper, error) {
	reader, err := sites.NewReader(sites.Config{Kafka: c.Kafka, Topic: c.Self.Topic, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	writer, err := sites.NewWriter(c.Kafka, c.Self.Topic, c.Signer)
	if err != nil {
		reader.Close()
		return nil, err
	}
	k := &Keeper{
		cfg: c, topic: roster.Topic(c.Self.Topic), reader: reader, writer: writer, keys: c.Keys(),
		offered: make(chan struct{}, 1), settled: make(chan struct{}), repairs: rate.NewLimiter(rate.Every(5*time.Second), 5),
	}
	k.settle = sync.OnceFunc(func() { close(k.settled) })
	k.claim = claim{latest: c.Self, known: time.Now()}
	k.claim.latest.Term, k.claim.latest.Written, k.claim.latest.Asks = 1, k.claim.known, k.keys
	if c.Signer != nil {
		k.claim.key = c.Signer.KeyID()
	}
	return k, nil
}

// Close must not be called while Run runs.
func (k *Keeper) Close() {
	k.reader.Close()
	k.writer.Close()
}

// Offer hands over the ledger's account of the site, which replaces any that has not been written yet.
func (k *Keeper) Offer(e roster.Entry) {
	k.offer.Store(&e)
	select {
	case k.offered <- struct{}{}:
	default:
	}
}

// Settled is closed once the site is on the roster and nobody has refused it, or it has turned out that it cannot be.
func (k *Keeper) Settled() <-chan struct{} { return k.settled }

// Warning returns what the status should say, or "".
func (k *Keeper) Warning() string {
	if warning := k.warning.Load(); warning != nil {
		return *warning
	}
	return ""
}

// Run keeps the entry until ctx ends. It fails only with ErrTaken or ErrListed.
func (k *Keeper) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()
	rosters := make(chan roster.Roster)
	reading.Go(func() {
		for r, err := k.reader.Next(ctx); err == nil; r, err = k.reader.Next(ctx) {
			select {
			case rosters <- r:
			case <-ctx.Done():
			}
		}
	})
	for ticks := time.Tick(tick); ; {
		select {
		case <-ctx.Done():
			return nil
		case r := <-rosters:
			if err := k.observe(ctx, r); err != nil {
				return err
			}
		case <-k.offered:
		case <-ticks:
		}
		if k.step(ctx); ctx.Err() == nil {
			k.warn()
		}
	}
}

// Leave notes in the entry that the site has stopped. It is for a sole worker, after Run has returned no error.
func (k *Keeper) Leave(ctx context.Context) {
	if k.cfg.Guest || !k.begun || k.unwritable != nil {
		return
	}
	k.takeOffer()
	e := k.claim.entry(time.Now())
	e.Stopped = true
	if err := k.writer.Write(ctx, e); err != nil {
		k.cfg.Log.Warn("could not note in the roster that this site has stopped, so it will count as silent", "error", err)
	}
}

func (k *Keeper) observe(ctx context.Context, r roster.Roster) error {
	now, found := time.Now(), r.Site(k.cfg.Self.Site)
	if r.Access != k.access {
		k.access, k.notBefore = r.Access, now
	}
	if r.Access != roster.Read {
		// Kafka may allow a client to write what it may not read.
		k.begun, k.stale = k.begun || r.Access == roster.Denied, true
		return nil
	}
	if r.Incarnation != k.incarnation || !k.begun {
		k.incarnation, k.stale, k.unsafe = r.Incarnation, k.stale || k.begun, nil
		k.writer.Reset()
		if err := k.writer.CheckPolicy(ctx); errors.Is(err, sites.ErrNotCompacted) {
			k.unsafe = err
		}
	}
	switch {
	case k.cfg.Guest && found != nil && !k.begun:
		return fmt.Errorf("%w, with the id %s and the group %.255q", ErrListed, found.Site, found.Group)
	case k.cfg.Guest:
		k.begun = true
	case !k.begun:
		k.begun, k.stale = true, k.claim.begin(found, now)
		k.forgetEarlier(ctx, r)
	default:
		write, err := k.claim.follow(found, now)
		if write && !k.stale {
			// Two pipelines that do not believe each other must not flood the topic.
			k.stale, k.notBefore = true, now.Add(k.repairs.Reserve().Delay())
			if found != nil {
				k.cfg.Log.Warn("another pipeline has written an entry with this site's id, as a copy of the destination would; writing this one's again", "topic", k.topic, "group", found.Group, "dest", found.Dest)
			}
		}
		return err
	}
	return nil
}

// forgetEarlier removes the entry of a destination that this pipeline has been moved away from.
func (k *Keeper) forgetEarlier(ctx context.Context, r roster.Roster) {
	self := k.cfg.Self
	for _, e := range r.Sites {
		if e.Site == self.Site || e.Holder != self.Holder || e.Group != self.Group {
			continue
		}
		if err := k.writer.Forget(ctx, e.Site); err != nil {
			k.cfg.Log.Warn("this pipeline's earlier destination stays on the roster until chunkline sites forget removes it", "site", e.Site, "error", err)
		} else {
			k.cfg.Log.Info("removed this pipeline's earlier destination from the roster", "site", e.Site, "dest", e.Dest)
		}
	}
}

func (k *Keeper) takeOffer() {
	if e := k.offer.Swap(nil); e != nil {
		e.Asks += k.keys
		k.claim.renew(*e, time.Now())
		k.stale = true
	}
	if keys := k.cfg.Keys(); keys != k.keys {
		k.claim.latest.Asks += keys - k.keys
		k.keys, k.stale = keys, true
	}
}

// step creates the topic or writes the entry, if that is due.
func (k *Keeper) step(ctx context.Context) {
	k.takeOffer()
	switch now := time.Now(); {
	case now.Before(k.notBefore):
	case k.access == roster.NoTopic:
		// A guest creates it too, so that senders wait for a site that is on it.
		k.unwritable, k.notBefore = k.writer.Create(ctx, k.cfg.Log), now.Add(afterRefusal)
	case k.begun && k.stale && !k.cfg.Guest:
		k.write(ctx)
	}
	if !k.answerBy.IsZero() && time.Now().After(k.answerBy) {
		k.claim.contested = false
	}
	if k.unwritable != nil || k.begun && (k.cfg.Guest || !k.stale && !k.claim.contested) {
		k.settle()
	}
}

func (k *Keeper) write(ctx context.Context) {
	began := time.Now()
	err := k.writer.Write(ctx, k.claim.entry(began))
	if err == nil {
		k.stale, k.unwritable, k.failing = false, nil, time.Time{}
		k.claim.wrote()
		if k.answerBy.IsZero() {
			k.answerBy = time.Now().Add(answerWithin)
		}
		return
	}
	if k.notBefore = time.Now().Add(afterFailure); k.failing.IsZero() {
		k.failing = began
	}
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		k.unwritable = fmt.Errorf("this client needs Read and Write on topic %q, which must exist; chunkline doctor says more", k.topic)
		k.notBefore = time.Now().Add(afterRefusal)
	case kafka.IsFatal(err) || time.Since(k.failing) > roster.RenewEvery:
		k.unwritable = err
	}
}

// warn logs the warning whenever it changes.
func (k *Keeper) warn() {
	var warning string
	switch {
	case k.cfg.Guest:
	case k.unwritable != nil:
		warning = offRoster + k.unwritable.Error()
	case k.access == roster.Denied && !k.stale:
		warning = fmt.Sprintf("without Read on topic %q, nothing notices a copy of this site's destination", k.topic)
	case k.unsafe != nil:
		warning = k.unsafe.Error()
	}
	switch warning {
	case k.Warning():
	case "":
		k.cfg.Log.Info("the roster can be used", "topic", k.topic)
	default:
		k.cfg.Log.Warn(warning)
	}
	k.warning.Store(&warning)
}
