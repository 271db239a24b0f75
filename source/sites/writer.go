package sites

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/envelope"
	"chunkline/source/kafka"
	"chunkline/source/roster"
)

const (
	policyKey = "cleanup.policy"
	// compactOnly must not be joined by "delete", which would remove the entry of a site that has gone silent.
	compactOnly = "compact"
)

// settings are those of a new roster. Kafka never compacts the segment that it is writing, and by default writes one
// for a week, all of which every sender would have to read. The broker's time says when a site was last heard,
// whatever the site's clock says.
var settings = kafka.Settings{
	policyKey: compactOnly, "segment.ms": "600000", "min.cleanable.dirty.ratio": "0.1", "message.timestamp.type": "LogAppendTime",
}

// Advice says how to create a chunk topic's roster.
func Advice(chunkTopic string) string {
	advice := "create it with: kafka-topics.sh --bootstrap-server HOST:PORT --create --topic " + roster.Topic(chunkTopic) + " --partitions 1"
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		advice += " --config " + key + "=" + settings[key]
	}
	return advice
}

// Writer writes to a roster. It has a client of its own, so that a roster that is forbidden or missing holds up nothing else.
type Writer struct {
	chunkTopic, topic string
	client            *kgo.Client
	signer            *envelope.Signer
}

// NewWriter makes no connection. If signer is nil, entries are not signed.
func NewWriter(options []kgo.Opt, chunkTopic string, signer *envelope.Signer) (*Writer, error) {
	client, err := kgo.NewClient(append(slices.Clip(options),
		kgo.DisableIdempotentWrite(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.ConnIdleTimeout(idleAfter), kgo.DisableClientMetrics())...)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	return &Writer{chunkTopic, roster.Topic(chunkTopic), client, signer}, nil
}

// Close releases the writer.
func (w *Writer) Close() { w.client.Close() }

// Create makes the topic, unless it exists. It makes none that is not compacted.
func (w *Writer) Create(ctx context.Context, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := kafka.CreateTopic(ctx, w.client, log, w.topic, 1, settings)
	if kafka.RefusesSettings(err) { // a managed service may allow no short segments
		reply, err = kafka.CreateTopic(ctx, w.client, log, w.topic, 1, kafka.Settings{policyKey: compactOnly})
	}
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return fmt.Errorf("topic %q does not exist and could not be created (%w%s); %s", w.topic, err, strings.TrimRight(" "+reply.ErrMessage, " "), Advice(w.chunkTopic))
}

// ErrNotCompacted means that Kafka's retention applies to a roster.
var ErrNotCompacted = errors.New("a site that is silent for longer than retention drops off the roster, and --after then ceases to wait for it")

// CheckPolicy fails with ErrNotCompacted if the topic is known to have another cleanup policy than compaction alone.
func (w *Writer) CheckPolicy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := kadm.NewClient(w.client).DescribeTopicConfigs(ctx, w.topic)
	topic, missing := described.On(w.topic, nil)
	if err = cmp.Or(err, missing, topic.Err); err != nil {
		return fmt.Errorf("read the settings of topic %q: %w", w.topic, err)
	}
	for _, setting := range topic.Configs {
		if policy := setting.MaybeValue(); setting.Key == policyKey && policy != compactOnly {
			return fmt.Errorf("topic %q has %s=%s and not %s, so %w", w.topic, policyKey, policy, compactOnly, ErrNotCompacted)
		}
	}
	return nil
}

// Write replaces a site's entry.
func (w *Writer) Write(ctx context.Context, e roster.Entry) error {
	value, err := roster.Encode(e)
	if err != nil {
		return err
	}
	r := &kgo.Record{Key: []byte(e.Site), Value: value}
	if w.signer != nil {
		kafka.AddHeaders(r, w.signer.SignAs(envelope.KindEntry, value))
	}
	return w.produce(ctx, r)
}

// Forget removes a site's entry.
func (w *Writer) Forget(ctx context.Context, site string) error {
	return w.produce(ctx, &kgo.Record{Key: []byte(site)})
}

// produce writes to partition 0, however many the topic has, since Kafka orders and compacts each by itself.
func (w *Writer) produce(ctx context.Context, r *kgo.Record) error {
	// When a record's context ends, the client also fails the records behind it, such as a stopping site's last entry.
	sending, sent := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	done := make(chan error, 1)
	r.Topic = w.topic
	w.client.Produce(sending, r, func(_ *kgo.Record, err error) {
		sent()
		done <- err
	})
	// The client does not give a record up while its request is under way, even if its context has ended.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return fmt.Errorf("write to topic %q: %w", w.topic, context.Cause(ctx))
	}
	if err != nil {
		w.Reset()
		return fmt.Errorf("write to topic %q: %w", w.topic, err)
	}
	return nil
}

// Reset drops what the client knows of the topic. It would never take to one that has been recreated.
func (w *Writer) Reset() { w.client.PurgeTopicsFromProducing(w.topic) }
