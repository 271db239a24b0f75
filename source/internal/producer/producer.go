// Package producer writes chunk records to one Kafka topic within a memory budget. Read producer.go first.
// window.go limits what is in flight, by the bandwidth that link.go estimates. A record then goes through one
// franz-go client (route.go) or over many connections (spread.go), if the round trip is long or the broker is slow to
// acknowledge (delay.go). monitor.go follows the topic's metadata, and truncation.go detects acknowledged records that
// Kafka has lost. envelope.go encrypts and signs.
package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/internal/model"
	"chunkline/source/kafka"
	"chunkline/source/retry"
)

// requestSlack lets a request carry more than one partition's batch.
const requestSlack = 1 << 20

// Config is a producer's settings.
type Config struct {
	Kafka       []kgo.Opt
	Topic       string
	Memory      int64
	Reserved    int64 // what its caller takes of Memory
	ChunkSize   int64 // 0 follows the topic's limit
	Limiter     *Limiter
	Compression string
	Envelope    Envelope
	Connections int // to each broker; 0 follows the link
	Log         *slog.Logger
}

// Producer writes to one topic. It retries retriable errors for ever. Any other error ends it, and the caller then
// connects a new one, which describes the topic again.
type Producer struct {
	Topic Topic

	cfg            Config
	batchLimit     int64
	options        []kgo.Opt
	client         atomic.Pointer[kgo.Client] // replaced by reroute
	codec          kgo.Compressor
	produceTimeout time.Duration
	spread         *spreader
	// alwaysSpread is set on a long link, and by the user. Otherwise records are spread only while the broker is slow.
	alwaysSpread bool
	sealer       *sealer // nil unless records are signed or encrypted
	link         *link
	pool         pool
	ctx          context.Context
	fail         context.CancelCauseFunc

	metadata atomic.Pointer[kafka.Topic]
	probing  sync.Mutex
	routes   routes
	acked    ackedRecords
	rechecks rechecks

	acks    atomic.Int64
	pending *semaphore.Weighted // is held once for each record whose outcome is not yet known
	monitor sync.WaitGroup
}

// Connect waits for the topic and returns a producer for it. On a fatal error the producer calls fail, which must
// end ctx. The caller must also end ctx before it calls Close.
func Connect(ctx context.Context, fail context.CancelCauseFunc, cfg Config) (*Producer, error) {
	rtt := new(kafka.RoundTrip)
	opts := append(slices.Clip(cfg.Kafka), kgo.DisableClientMetrics(), kgo.RequestRetries(1), kgo.WithHooks(rtt))
	admin, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	defer admin.Close()
	topic, err := describe(ctx, admin, cfg.Log, cfg.Topic)
	if err != nil {
		return nil, err
	}
	if topic.Assumed {
		cfg.Log.Info("the topic's limit may not be read; assuming the usual one", "topic", topic.Name, limitKey, topic.Limit)
	}

	p := &Producer{Topic: topic, cfg: cfg, batchLimit: cfg.batchLimit(topic), ctx: ctx, fail: fail, pending: semaphore.NewWeighted(math.MaxInt64)}
	p.metadata.Store(&topic.metadata)
	p.link = newLink(cmp.Or(topic.requestLimit, p.batchLimit+requestSlack))
	// The other half of the budget is for the client's copies of what it writes.
	p.pool.window = newWindow((cfg.Memory-cfg.Reserved)/2, p.link)
	p.pool.slabSize = min(cfg.largestChunk(), p.batchLimit)
	p.spread = &spreader{p: p, brokers: map[string]*broker{}}
	if cfg.Connections == 0 {
		p.link.delay = &ackDelay{limiter: cfg.Limiter}
	}
	if roundTrip := rtt.Shortest(); cfg.Connections > 1 || cfg.Connections == 0 && roundTrip >= kafka.LongLink {
		cfg.Log.Debug("sending over several connections to each broker", "round_trip", roundTrip)
		p.alwaysSpread, p.pool.slabSize = true, cfg.spreadChunk(p.pool.slabSize, 0)
		p.link.spread(roundTrip, p.pool.slabSize)
	}
	if p.codec, err = Compression(cfg.Compression); err != nil {
		return nil, err
	}
	if cfg.Envelope != (Envelope{}) {
		p.sealer, p.pool.overhead = newSealer(), cfg.Envelope.overhead()
	}
	if cfg.Envelope.Encrypter != nil {
		p.codec, p.pool.spare = uncompressed{}, envelope.ValueOverhead
	}
	p.produceTimeout, _ = admin.OptValue(kgo.ProduceRequestTimeout).(time.Duration)
	dialing, err := dialOptions(ctx, admin, p.link, cfg.Limiter)
	if err != nil {
		return nil, err
	}
	p.options = append(slices.Concat(p.produceOptions(), dialing), kgo.WithCompressor(p.codec))
	client, err := kgo.NewClient(p.options...)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	p.client.Store(client)
	p.monitor.Go(func() { p.watchTopic(ctx) })
	return p, nil
}

// produceOptions leaves the client's defaults of idempotence and unlimited retries.
func (p *Producer) produceOptions() []kgo.Opt {
	return append(slices.Clip(p.cfg.Kafka),
		kgo.DefaultProduceTopic(p.Topic.Name),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytes(int32(p.batchLimit)),
		kgo.BrokerMaxWriteBytes(int32(p.link.largestRequest)),
		kgo.MaxBufferedRecords(int(p.cfg.Memory/recordCost)), // never reached: the pool blocks first
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
			return func(r *kgo.Record, partitions int) int { return int(r.Partition) % partitions }
		})),
		// A restarting broker may not know the topic for a moment; watchTopic
		// decides when it is really gone.
		kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(250*time.Millisecond), // a refused batch waits for fresh metadata
		kgo.DisableClientMetrics(),
	)
}

// Buffer waits until the window has room for a value of size bytes.
func (p *Producer) Buffer(ctx context.Context, class Class, size int64) (Buffer, error) {
	return p.pool.get(ctx, class, size)
}

// Produce sends r, whose value lies in buf, to partition lane modulo the number of partitions, or to another while
// that one cannot be written. It takes ownership of buf, and calls acked if and when Kafka has acknowledged the
// record. acked must not block. key is the generation's, and a cancellation needs none.
func (p *Producer) Produce(r *chunk.Record, key DataKey, buf Buffer, lane int32, acked func(model.Position)) {
	_ = p.pending.Acquire(context.Background(), 1) // it waits only while drained does
	if p.sealer == nil {
		p.send(kafkaRecord(r), buf, len(r.Value), lane, acked)
		return
	}
	own := *r
	p.sealer.start(func() (*kgo.Record, error) { return p.seal(&own, key) }, func(record *kgo.Record, err error) {
		if err != nil {
			p.abandon(buf, err)
			return
		}
		p.send(record, buf, len(own.Value), lane, acked)
	})
}

// send is the rest of Produce. size is that of the value before any compression, as the window counts it.
func (p *Producer) send(record *kgo.Record, buf Buffer, size int, lane int32, acked func(model.Position)) {
	sent := p.link.onSend(size)
	send := p.route
	if p.alwaysSpread || p.link.connections() > 1 {
		send = p.spread.produce
	}
	send(record, lane, func(a ack, err error) {
		if err != nil {
			p.abandon(buf, p.wrapError(err))
			return
		}
		p.link.onAck(sent)
		p.acks.Add(1)
		p.resolveEpoch(a, func(at model.Position) {
			acked(at)
			buf.Release()
			p.pending.Release(1)
		})
	})
}

// abandon ends the producer because of a record that cannot be sent.
func (p *Producer) abandon(buf Buffer, err error) {
	p.fail(err)
	buf.Release()
	p.pending.Release(1)
}

func kafkaRecord(r *chunk.Record) *kgo.Record { return newKafkaRecord(r.Key(), r.Headers(), r.Value) }

func newKafkaRecord(key []byte, headers []chunk.Header, value []byte) *kgo.Record {
	record := &kgo.Record{Key: key, Value: value, Headers: make([]kgo.RecordHeader, len(headers))}
	for i, h := range headers {
		record.Headers[i] = kgo.RecordHeader(h)
	}
	return record
}

// Flush waits until every record is acknowledged or has failed, and then checks that Kafka has lost none. It
// returns early if ctx ends.
func (p *Producer) Flush(ctx context.Context) {
	if p.drained(ctx) {
		p.confirm(ctx)
	}
}

// Drain is Flush without the wait for the last check, which may fail the producer later.
func (p *Producer) Drain(ctx context.Context) {
	if p.drained(ctx) {
		p.monitor.Go(func() { p.confirm(ctx) })
	}
}

// drained waits until every record has its outcome, and reports whether that was before ctx ended.
func (p *Producer) drained(ctx context.Context) bool {
	if p.pending.Acquire(ctx, math.MaxInt64) != nil {
		return false
	}
	p.pending.Release(math.MaxInt64)
	return true
}

func (p *Producer) confirm(ctx context.Context) {
	// Before version 4.1 Kafka takes records by the topic's name, so the
	// acknowledgements may have come from two topics.
	if err := p.probe(ctx); errors.Is(err, errDeleted) {
		p.fail(err)
	}
	// This is the last check, and a new leader may need a moment before it answers, so it is retried.
	err := retry.Policy{Initial: probeEvery, Max: probeEvery, Attempts: lastChecks}.Do(ctx, func() error { return p.checkTruncation(ctx) })
	if err != nil && ctx.Err() == nil {
		p.cfg.Log.Warn("a partition has a new leader, which does not say whether it has all acknowledged records", "reason", err)
	}
}

// Close drops the records in flight. After it, no acked function is called.
func (p *Producer) Close() {
	if p.sealer != nil {
		p.sealer.running.Wait()
	}
	p.monitor.Wait() // it may be replacing the client
	p.spread.close()
	p.client.Load().Close()
	p.drained(context.Background())
	p.rechecks.running.Wait()
}

func (p *Producer) wrapError(err error) error {
	switch {
	case errors.Is(err, kerr.UnknownTopicID):
		return p.deleted()
	case errors.Is(err, kerr.InvalidTimestamp):
		return fmt.Errorf("topic %q refused the time %s; set this machine's clock: %w", p.Topic.Name, time.Now().UTC().Format(time.RFC3339), err)
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("topic %q refused a batch of at most %d bytes as too large; set a smaller chunk size: %w", p.Topic.Name, p.batchLimit, err)
	}
	return fmt.Errorf("write to topic %q: %w", p.Topic.Name, err)
}
