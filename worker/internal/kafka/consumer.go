// Package kafka connects a worker's stager and task runner to Kafka.
package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/envelope"
	"chunkline/source/kafka"
	"chunkline/source/retry"
	"chunkline/worker/internal/kafka/prefetch"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
)

// pollRecords keeps a poll of small files from overrunning the stager.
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
	Opener      *record.Opener
	Signer      *envelope.Signer // of events; nil for none
	Log         *slog.Logger
}

// Loop is the loop that owns the stager.
type Loop interface {
	// Post has the loop call f, in the order of posting.
	Post(f func())
	// AwaitRoom returns once all that was posted has run and the stager has capacity.
	AwaitRoom(ctx context.Context) error
}

// Consumer is the stager's Kafka, for one incarnation of the topics.
type Consumer struct {
	Config
	// client serves all but the group, so that neither waits behind the other.
	client     *kgo.Client
	compressor *eventCompressor
	initial    metadata
	latest     atomic.Pointer[map[string]kafka.Topic]
	replies    *replier
	roundTrip  *kafka.RoundTrip
	sizes      recordSizes

	// Set by Join.
	cluster      string
	group        *kgo.Client
	decompressor *decompressor
	prefetcher   *prefetch.Fetcher // nil on a local network
	stager       *stager.Stager
	loop         Loop

	established atomic.Bool // the group was found to be this cluster's
	yielded     chan error  // it was found to be another's
	// These three belong to Observe.
	joined       bool
	foreign      error // why it has not joined
	groupChecked time.Time

	// mu is held through a commit, so that none is under way as a partition is
	// revoked: Kafka would take it, and move the next owner's offset back.
	mu     sync.Mutex
	owned  map[record.Partition]uint64
	serial uint64
	// commitMetadata belongs to the offsets that were just fetched.
	commitMetadata map[record.Partition]string
}

// Open connects and finds the topics.
func Open(ctx context.Context, c Config) (*Consumer, error) {
	compressor, err := newEventCompressor()
	if err != nil {
		return nil, err
	}
	roundTrip, producing := new(kafka.RoundTrip), append(slices.Clip(c.Options), kgo.WithCompressor(compressor))
	client, err := newProducer(append(slices.Clip(producing), kgo.WithHooks(roundTrip), kgo.MaxDecompressBatchBytes(maxBatch)))
	if err != nil {
		return nil, err
	}
	consumer := &Consumer{Config: c, client: client, compressor: compressor, roundTrip: roundTrip, owned: map[record.Partition]uint64{}, yielded: make(chan error, 1)}
	if consumer.initial, err = consumer.readMetadata(ctx); err == nil {
		consumer.replies, err = newReplier(producing, c.Log)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return consumer, nil
}

// Join readies a member of the group on behalf of s. It enters the group once Observe
// has found no other cluster there. Its connections are cut when ctx ends.
func (c *Consumer) Join(ctx context.Context, s *stager.Stager, loop Loop) error {
	fetching, decompressor, err := c.groupFetchOptions()
	if err != nil {
		return err
	}
	c.stager, c.cluster, c.loop, c.decompressor = s, s.Terms().Cluster, loop, decompressor
	c.group, err = kgo.NewClient(slices.Concat(c.Options, fetching, []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.WithHooks(&c.sizes),
		kgo.ConsumerGroup(c.Group),
		kgo.Balancers(clusterBalancer{kgo.CooperativeStickyBalancer(), c.cluster, &c.established}),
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
	c.client.Close()
}

// Poll feeds the stager until ctx ends.
func (c *Consumer) Poll(ctx context.Context) {
	lastWarning := time.Time{}
	var backlog []*fetched
	for c.loop.AwaitRoom(ctx) == nil {
		if len(backlog) > 0 {
			backlog = c.deliver(backlog, true)
			continue
		}
		fetches := c.group.PollRecords(ctx, pollRecords)
		c.decompressor.polled(fetches)
		c.compressor.polled(fetches)
		if c.group.BufferedFetchRecords() == 0 {
			size := c.decompressor.resize()
			c.group.UpdateFetchMaxBytes(size, size)
		}
		// The client puts a truncation last in a poll, but the records with it were fetched after it.
		fetches.EachError(func(topic string, partition int32, err error) {
			if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
				t := stager.Truncation{
					Partition: record.Partition{Topic: topic, Number: partition}, First: loss.ResetTo, End: loss.ConsumedTo, LeaderEpoch: loss.ConsumedToEpoch,
				}
				c.loop.Post(func() { c.stager.Truncate(t) })
			} else if ctx.Err() == nil && !errors.Is(err, errPollLimit) && time.Since(lastWarning) > 10*time.Second {
				lastWarning = time.Now()
				c.Log.Warn("reading from Kafka", "topic", topic, "partition", partition, "error", err)
			}
		})
		for _, fetch := range fetches {
			buffer := sharedBuffer(fetch, c.decompressor.limit)
			kgo.Fetches{fetch}.EachPartition(func(p kgo.FetchTopicPartition) { backlog = append(backlog, c.newFetched(c.group, p, buffer)) })
		}
		backlog = c.deliver(backlog, false)
		// Only now, so that no revocation can overtake these records.
		c.group.AllowRebalance()
	}
}

// deliver decodes as much as one fetch may hold, and returns the rest. The group may rebalance
// before the rest is delivered, and what is of a revoked partition is then dropped.
func (c *Consumer) deliver(backlog []*fetched, rebalanced bool) []*fetched {
	allowance := c.decompressor.limit
	for len(backlog) > 0 && allowance > 0 {
		f := backlog[0]
		batch := stager.Batch{Bounds: f.Bounds}
		batch.Records, allowance = f.decode(c.Opener, allowance)
		if !rebalanced {
			c.loop.Post(func() { c.stager.Receive(batch) })
		} else {
			c.loop.Post(func() { c.stager.ReceiveUnder(f.serial, batch) })
		}
		if f.done() {
			backlog[0], backlog = nil, backlog[1:]
		}
	}
	if !rebalanced && len(backlog) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, f := range backlog {
			f.serial = c.owned[f.Partition]
		}
	}
	return backlog
}

// Pause implements stager.Kafka.
func (c *Consumer) Pause(p record.Partition, paused bool) {
	if one := (map[string][]int32{p.Topic: {p.Number}}); paused {
		c.group.PauseFetchPartitions(one)
	} else {
		c.group.ResumeFetchPartitions(one)
	}
}

// everySecond is how a request is retried that the consumer cannot do without.
var everySecond = retry.Policy{Initial: time.Second, Max: time.Second}
