// Package kafka connects a worker's engine to a consumer group.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/connections"
	"chunkline/source/partitions"
	"chunkline/worker/internal/engine"
	"chunkline/worker/internal/kafka/prefetch"
)

// pollRecords keeps a poll of small files from overrunning the engine.
const pollRecords = 2048

// Config describes a member of a consumer group.
type Config struct {
	Options        []kgo.Opt // how to reach the brokers
	Topics         []string
	DeadTopic      string
	EventsTopic    string
	Group          string
	SessionTimeout time.Duration
	// FetchMemory is for the group's fetches, and RereadMemory for each Reread.
	FetchMemory, RereadMemory int64
	// Connections is how many fetch from each broker; 0 follows the link.
	Connections int
	Log         *slog.Logger
}

// Loop is the loop that owns the engine.
type Loop interface {
	// Post has the loop call f, in the order of posting.
	Post(f func())
	// AwaitRoom returns once all that was posted has run and the engine is hungry.
	AwaitRoom(ctx context.Context) error
}

// Consumer is the engine's Kafka, for one incarnation of the topics.
type Consumer struct {
	Config
	// side serves all but the group, so that neither waits behind the other.
	side      *kgo.Client
	initial   survey
	latest    atomic.Pointer[map[string]partitions.Topic]
	replies   *replier
	roundTrip *connections.RoundTrip

	// Set by Join.
	cluster    string
	group      *kgo.Client
	inflater   *inflater
	prefetcher *prefetch.Fetcher // nil on a local network
	engine     *engine.Engine
	loop       Loop

	established atomic.Bool // the group was found to be this cluster's
	yielded     chan error  // it was found to be another's
	// These three belong to Observe.
	joined       bool
	foreign      error // why it has not joined
	groupChecked time.Time

	// mu is held through a commit, so that none is under way as a partition is
	// revoked: Kafka would take it, and move the next owner's offset back.
	mu     sync.Mutex
	owned  map[engine.Partition]uint64
	serial uint64
	// committers holds the cluster that each of the offsets just fetched names.
	committers map[engine.Partition]engine.Committer
}

// Open connects and finds the topics.
func Open(ctx context.Context, c Config) (*Consumer, error) {
	roundTrip := new(connections.RoundTrip)
	side, err := newProducer(append(slices.Clip(c.Options), kgo.WithHooks(roundTrip)))
	if err != nil {
		return nil, err
	}
	consumer := &Consumer{Config: c, side: side, roundTrip: roundTrip, owned: map[engine.Partition]uint64{}, yielded: make(chan error, 1)}
	if consumer.initial, err = consumer.takeSurvey(ctx); err == nil {
		consumer.replies, err = newReplier(c.Options, c.Log)
	}
	if err != nil {
		side.Close()
		return nil, err
	}
	return consumer, nil
}

// Join readies a member of the group on behalf of e. It enters the group once Observe
// has found no other cluster there. Its connections are cut when ctx ends.
func (c *Consumer) Join(ctx context.Context, e *engine.Engine, loop Loop) error {
	fetching, inflater, err := c.groupFetchOptions()
	if err != nil {
		return err
	}
	c.engine, c.cluster, c.loop, c.inflater = e, e.Terms.Cluster, loop, inflater
	c.group, err = kgo.NewClient(slices.Concat(c.Options, fetching, []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.ConsumerGroup(c.Group),
		kgo.Balancers(namingBalancer{kgo.CooperativeStickyBalancer(), c.cluster, &c.established}),
		kgo.SessionTimeout(c.SessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, c.SessionTimeout/5)), // also how soon a rebalance is noticed
		kgo.RebalanceTimeout(2 * c.SessionTimeout),
		kgo.MetadataMinAge(time.Second),
		kgo.MetadataMaxAge(30 * time.Second), // how soon new partitions are read
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnOffsetsFetched(c.noteCommits),
		kgo.AdjustFetchOffsetsFn(c.assign),
		kgo.OnPartitionsRevoked(c.revoke),
		kgo.OnPartitionsLost(func(ctx context.Context, client *kgo.Client, lost map[string][]int32) {
			c.established.Store(false) // another cluster may have taken the empty group over
			c.revoke(ctx, client, lost)
		}),
	})...)
	return err
}

// Leave leaves the group, so that the others need not wait out the session.
func (c *Consumer) Leave(ctx context.Context) error {
	c.group.AllowRebalance()
	return c.group.LeaveGroupContext(ctx)
}

// Close frees the clients. The context given to Join must have ended.
func (c *Consumer) Close() {
	if c.group != nil {
		c.group.CloseAllowingRebalance()
	}
	if c.prefetcher != nil {
		c.prefetcher.Close()
	}
	c.replies.close()
	c.side.Close()
}

// Poll feeds the engine until ctx ends.
func (c *Consumer) Poll(ctx context.Context) {
	complained := time.Time{}
	for c.loop.AwaitRoom(ctx) == nil {
		fetches := c.group.PollRecords(ctx, pollRecords)
		if c.group.BufferedFetchRecords() == 0 {
			size := c.inflater.polled(fetches)
			c.group.UpdateFetchMaxBytes(size, size)
		}
		// The client puts a truncation last in a poll, but the records with it were fetched after it.
		fetches.EachError(func(topic string, partition int32, err error) {
			if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
				t := engine.Truncation{
					Partition: engine.Partition{Topic: topic, Number: partition}, First: loss.ResetTo, End: loss.ConsumedTo, LeaderEpoch: loss.ConsumedToEpoch,
				}
				c.loop.Post(func() { c.engine.Truncate(t) })
			} else if ctx.Err() == nil && !errors.Is(err, errEnough) && time.Since(complained) > 10*time.Second {
				complained = time.Now()
				c.Log.Warn("reading from Kafka", "topic", topic, "partition", partition, "error", err)
			}
		})
		for _, fetch := range fetches {
			c.handOn(fetch)
		}
		// Only now, so that no revocation can overtake these records.
		c.group.AllowRebalance()
	}
}

func (c *Consumer) handOn(fetch kgo.Fetch) {
	buffer := lendable(fetch, c.inflater.limit)
	kgo.Fetches{fetch}.EachPartition(func(p kgo.FetchTopicPartition) {
		batch := engine.Batch{Records: records(c.group, p, buffer), Bounds: engine.Bounds{
			Partition: engine.Partition{Topic: p.Topic, Number: p.Partition}, Start: p.LogStartOffset, End: p.HighWatermark,
		}}
		c.loop.Post(func() { c.engine.Receive(batch) })
	})
}

// Pause implements engine.Kafka.
func (c *Consumer) Pause(p engine.Partition, paused bool) {
	if one := (map[string][]int32{p.Topic: {p.Number}}); paused {
		c.group.PauseFetchPartitions(one)
	} else {
		c.group.ResumeFetchPartitions(one)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("wait for Kafka: %w", ctx.Err())
	case <-time.After(d):
		return nil
	}
}
