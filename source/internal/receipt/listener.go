// Package receipt reads the events that tell a sender whether its files were published. Package plan decides which
// of them count.
package receipt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/event"
	"chunkline/source/kafka"
	"chunkline/source/trust"
)

const (
	fetchBytes = 1 << 20
	maxBatch   = 1024

	probeEvery = 5 * time.Second
	// goneAfter is how many probes in a row must miss the topic for it to count
	// as deleted. A restarting broker may not know it for a moment.
	goneAfter = 3
	reminder  = 30 * time.Second
)

// Config is a listener's settings.
type Config struct {
	Kafka []kgo.Opt
	Topic string
	// KeyID is that of the sender's signing key, or empty. Rejections of other keys are left out.
	KeyID string
	// Trust, if set, has the listener believe only the sites that it lists. The caller keeps it reloaded.
	Trust *trust.SiteFile
	Log   *slog.Logger
	// Prepared, if set, is closed once the topic has been created or checked. Until then, errors are not logged.
	Prepared <-chan struct{}
}

// Listener follows a topic of events, outside any consumer group.
type Listener struct {
	cfg        Config
	client     *kgo.Client
	id         [16]byte
	partitions int
	probed     time.Time
	misses     int
	warnOfJunk rate.Sometimes
	// warnOfUntrusted is apart from that, since it tells of a site that a sender may be waiting for.
	warnOfUntrusted rate.Sometimes
}

// Listen waits for the topic and notes where it ends. The listener yields every
// event that is written after Listen has returned, or else fails.
func Listen(ctx context.Context, cfg Config) (*Listener, error) {
	client, err := kgo.NewClient(append(slices.Clip(cfg.Kafka),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(fetchBytes), kgo.MaxConcurrentFetches(4), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.DisableClientMetrics(),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	l := &Listener{cfg: cfg, client: client, warnOfJunk: rate.Sometimes{Interval: reminder}, warnOfUntrusted: rate.Sometimes{Interval: reminder}}
	if cfg.Prepared != nil {
		if l.seekToEnd(ctx) == nil {
			return l, nil
		}
		select {
		case <-cfg.Prepared:
		case <-ctx.Done():
		}
	}
	waiting := kafka.Waiter{Log: cfg.Log, QuietUntil: time.Now().Add(time.Second)}
	err = waiting.Retry(ctx, func() error {
		if err := l.seekToEnd(ctx); err != nil {
			return l.wrapError(err)
		}
		return nil
	})
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// seekToEnd starts consuming every partition at its current end offset.
func (l *Listener) seekToEnd(ctx context.Context) error {
	topic, err := l.describe(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeEvery)
	defer cancel()
	ends, err := kafka.ListOffsets(ctx, l.client, []kafka.Topic{topic}, kafka.Latest)
	if err != nil {
		return err
	}
	offsets := map[int32]kgo.Offset{}
	for i, p := range topic.Partitions {
		// The end of a partition without a leader is unknown, so it is read from its start in order to miss
		// nothing.
		offsets[int32(i)] = kgo.NewOffset().AtStart()
		if end, listed := ends[kafka.PartitionID{Topic: topic.Name, Number: int32(i)}]; listed {
			offsets[int32(i)] = kgo.NewOffset().At(end).WithEpoch(p.LeaderEpoch)
		}
	}
	l.id, l.probed = topic.ID, time.Now()
	l.consume(offsets)
	return nil
}

func (l *Listener) consume(offsets map[int32]kgo.Offset) {
	l.partitions += len(offsets)
	l.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{l.cfg.Topic: offsets})
}

func (l *Listener) describe(ctx context.Context) (kafka.Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, probeEvery)
	defer cancel()
	return kafka.DescribeOne(ctx, l.client, l.cfg.Topic)
}

// Run passes events to handle, and waits out retriable errors. It returns when ctx ends, when the topic may not be
// read, or when events may have been missed.
func (l *Listener) Run(ctx context.Context, handle func([]event.Event)) error {
	for {
		polling, cancel := context.WithTimeout(ctx, probeEvery)
		fetches := l.client.PollRecords(polling, maxBatch)
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var events []event.Event
		for record := range fetches.RecordsAll() {
			if e, err := event.Decode(record.Value); err != nil {
				l.warnOfJunk.Do(func() {
					l.cfg.Log.Warn("ignoring a record that is not an event", "topic", record.Topic, "partition", record.Partition, "offset", record.Offset, "reason", err)
				})
			} else if l.concerns(&e) && l.believes(record, &e) {
				events = append(events, e)
			}
		}
		if len(events) > 0 {
			handle(events)
		}
		for _, failure := range fetches.Errors() {
			if _, lost := errors.AsType[*kgo.ErrDataLoss](failure.Err); lost || kafka.IsFatal(failure.Err) {
				return l.wrapError(failure.Err)
			}
		}
		if err := l.probe(ctx); err != nil {
			return l.wrapError(err)
		}
	}
}

// concerns reports whether an event may be about this sender's records. Anyone can have a record rejected or skipped
// that names one of its generations, by signing it with another key.
func (l *Listener) concerns(e *event.Event) bool {
	if e.Data.Key == "" {
		return e.Type != event.TypeRejected
	}
	return e.Data.Key == l.cfg.KeyID
}

// believes reports whether an event is signed by the site that it names, if there is a trust file. The event then
// bears that file's name for the site in place of its group, which the site could choose freely.
func (l *Listener) believes(record *kgo.Record, e *event.Event) bool {
	if l.cfg.Trust == nil {
		return true
	}
	var name string
	key, err := envelope.VerifyAs(envelope.KindEvent, kafka.HeadersOf(record), record.Value)
	if err == nil {
		name, err = l.cfg.Trust.List().Check(key, e.Data.Site)
	}
	if err != nil {
		l.warnOfUntrusted.Do(func() {
			l.cfg.Log.Warn("ignoring a receipt that is not trusted", "group", chunk.Shorten(e.Group(), 255), "topic", record.Topic, "partition", record.Partition, "offset", record.Offset, "reason", err)
		})
		return false
	}
	e.Source = event.SourceOf(name)
	return true
}

// probe detects what the client does not: added partitions, and a topic that was deleted and created again.
func (l *Listener) probe(ctx context.Context) error {
	if time.Since(l.probed) < probeEvery {
		return nil
	}
	l.probed = time.Now()
	topic, err := l.describe(ctx)
	if l.misses++; !errors.Is(err, kerr.UnknownTopicOrPartition) {
		l.misses = 0
	}
	if l.misses >= goneAfter || err == nil && topic.ID != l.id {
		return errors.New("it was deleted, so receipts may have been missed")
	}
	if len(topic.Partitions) > l.partitions {
		added := map[int32]kgo.Offset{}
		for partition := l.partitions; partition < len(topic.Partitions); partition++ {
			added[int32(partition)] = kgo.NewOffset().At(0)
		}
		l.consume(added)
	}
	return nil
}

// Close releases the listener.
func (l *Listener) Close() { l.client.Close() }

func (l *Listener) wrapError(err error) error {
	return fmt.Errorf("read receipts from topic %q: %w", l.cfg.Topic, err)
}
