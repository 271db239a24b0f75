package keeper

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/retry"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

var discard = slog.New(slog.DiscardHandler)

type world struct {
	*testing.T
	ctx     context.Context
	cluster *kfake.Cluster
	options []kgo.Opt
	admin   *kadm.Client
	keys    atomic.Uint64
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	w := &world{T: t, ctx: ctx}
	var err error
	w.cluster, err = kfake.NewCluster(kfake.NumBrokers(1))
	w.must(err)
	t.Cleanup(w.cluster.Close)
	w.options = []kgo.Opt{kgo.SeedBrokers(w.cluster.ListenAddrs()...)}
	w.admin, err = kadm.NewOptClient(w.options...)
	w.must(err)
	t.Cleanup(w.admin.Close)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

var self = roster.Entry{Site: "s", Group: "g", Holder: "h", Topic: "files", Exclude: []string{"*.tmp"}}

// start returns a keeper that has settled.
func (w *world) start(e roster.Entry) *Keeper {
	k, err := New(Config{Kafka: w.options, Self: e, Keys: w.keys.Load, Log: discard})
	w.must(err)
	var running sync.WaitGroup
	running.Go(func() {
		if err := k.Run(w.ctx); err != nil {
			w.Error(err)
		}
	})
	w.Cleanup(func() {
		running.Wait()
		k.Close()
	})
	select {
	case <-k.Settled():
	case <-w.ctx.Done():
		w.Fatal("the keeper does not settle")
	}
	return k
}

func (w *world) await(what string, holds func() bool) {
	w.Helper()
	for !holds() {
		if retry.Sleep(w.ctx, 20*time.Millisecond) != nil {
			w.Fatal("waited in vain for", what)
		}
	}
}

// lists waits until a new reader finds one entry, which matches.
func (w *world) lists(what string, matches func(roster.Entry) bool) {
	w.Helper()
	w.await(what, func() bool {
		r, err := sites.Read(w.ctx, sites.Config{Kafka: w.options, Topic: "files", Log: discard})
		return err == nil && len(r.Sites) == 1 && matches(r.Sites[0])
	})
}

func TestAnEntryOutlastsForgettingAndARecreatedTopic(t *testing.T) {
	w := newWorld(t)
	k := w.start(self)
	k.Offer(roster.Entry{Site: "s", Group: "g", Holder: "h", Topic: "files", Unfinished: 7, Written: time.Now()})
	whole := func(e roster.Entry) bool { return e.Unfinished == 7 && !e.Admits("a.tmp") }
	w.lists("the ledger's entry", whole)

	writer, err := sites.NewWriter(w.options, "files", nil)
	w.must(err)
	defer writer.Close()
	w.must(writer.Forget(w.ctx, "s"))
	w.lists("the entry after it was forgotten", whole)
	_, err = w.admin.DeleteTopic(w.ctx, "files.sites")
	w.must(err)
	w.lists("the entry in a new topic", whole)
	w.must(writer.CheckPolicy(w.ctx))

	w.keys.Store(5)
	w.lists("the site to ask again with other keys", func(e roster.Entry) bool { return e.Asks == 5 })
}

func TestAPipelineThatMovesLeavesNoEntryBehind(t *testing.T) {
	w := newWorld(t)
	writer, err := sites.NewWriter(w.options, "files", nil)
	w.must(err)
	defer writer.Close()
	w.must(writer.Create(w.ctx, discard))
	w.must(writer.Write(w.ctx, self))
	moved := self
	moved.Site = "moved"
	w.start(moved)
	w.lists("the new destination alone", func(e roster.Entry) bool { return e.Site == "moved" })
}

func TestARosterThatCannotBeUsedIsAWarning(t *testing.T) {
	for want, refused := range map[string][]kmsg.Key{
		"--config cleanup.policy=compact": {kmsg.CreateTopics},
		"needs Read and Write":            {kmsg.Metadata},
		"not on the roster":               {kmsg.Produce},
		"without Read":                    {kmsg.Fetch},
		"drops off the roster":            nil,
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			if refused == nil || refused[0] != kmsg.CreateTopics {
				_, err := w.admin.CreateTopic(w.ctx, 3, 1, nil, "files.sites")
				w.must(err)
			}
			if refused != nil {
				w.cluster.Fault(kfake.Fault{Keys: refused, Err: kerr.TopicAuthorizationFailed, Count: -1})
			}
			k := w.start(self)
			w.await("the warning", func() bool { return strings.Contains(k.Warning(), want) })
		})
	}
}
