package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"chunkline/cmd/internal/topics"
	"chunkline/storage"
	"chunkline/worker"
)

// workerOverhead is what a worker's heap may take beyond --memory.
const workerOverhead = 64 << 20

type workerCmd struct {
	Dest string `required:"" placeholder:"URL" help:"Where files are published: s3://BUCKET[/PREFIX], or file:///DIR for a directory that all workers share."`
	workerFlags
}

// workerFlags is what worker and doctor have in common.
type workerFlags struct {
	Staging string `placeholder:"s3://BUCKET/PREFIX" help:"Where chunks wait for their merge (default: .chunkline/ below an S3 destination; required for a directory)."`
	storeFlags
	objectFlags

	kafkaFlags
	Topic          list            `default:"chunkline" placeholder:"NAME,..." help:"Topics to read, created if they are missing (default: ${default})."`
	EventsTopic    string          `placeholder:"NAME" help:"Topic for events (default: the first topic's name with .events)."`
	DeadTopic      string          `placeholder:"NAME" help:"Topic for dead letters (default: the first topic's name with .dead)."`
	Group          string          `default:"chunkline" placeholder:"NAME" help:"Consumer group (default: ${default})."`
	SessionTimeout time.Duration   `default:"15s" placeholder:"DURATION" help:"How long a silent worker keeps its partitions (default: ${default})."`
	Connections    connectionCount `default:"auto" placeholder:"auto|N" help:"Connections that fetch chunks from each broker; auto is one on a local network, and as many as fill a long link (default: ${default})."`

	Guarantee string `default:"exactly-once" enum:"exactly-once,at-least-once,at-most-once" placeholder:"NAME" help:"When offsets are committed: exactly-once, at-least-once or at-most-once (default: ${default})."`

	OnPublishedExec     string        `placeholder:"COMMAND" help:"Program and arguments to run for each published file, with the event on standard input."`
	OnPublishedWebhook  string        `placeholder:"URL" help:"Where to post each published file's event."`
	WebhookSecret       string        `placeholder:"BASE64" help:"Key that signs those posts, or two with a comma between them while one replaces the other."`
	WebhookSecretFile   string        `type:"path" placeholder:"FILE" help:"File that holds that key."`
	ExecutorTimeout     time.Duration `default:"1m" placeholder:"DURATION" help:"How long one run of an executor may take (default: ${default})."`
	ExecutorConcurrency int           `default:"4" placeholder:"N" help:"How many executors this worker runs at once (default: ${default})."`

	coordinatorFlags
	Memory byteSize      `default:"256MiB" placeholder:"SIZE" help:"Memory for chunks, fetch buffers included (default: ${default})."`
	Linger time.Duration `default:"5s" placeholder:"DURATION" help:"How long a partial stripe waits for its next chunk before it is staged in a segment (default: ${default})."`
	healthFlags
}

func (c *workerCmd) Run(ctx context.Context, log *slog.Logger) error {
	config, err := c.config(log)
	if err != nil {
		return err
	}
	w, err := worker.New(config)
	if err != nil {
		return usageError{err}
	}
	limitMemory(c.Memory + workerOverhead)
	return c.withHealth(w.Problems, []prometheus.Collector{w.Metrics()}, func() error {
		if err := topics.Require(ctx, config.Kafka, log, c.needs()...); err != nil && ctx.Err() == nil {
			return err
		}
		return w.Run(ctx)
	})
}

func (c *workerCmd) config(log *slog.Logger) (config worker.Config, err error) {
	host, _ := os.Hostname()
	config = worker.Config{
		Name: cmp.Or(host, "worker"), Kafka: c.kafkaOptions(), Topics: slices.Compact(slices.Sorted(slices.Values(c.Topic))),
		DeadTopic: c.deadTopic(), Group: c.Group, SessionTimeout: c.SessionTimeout, Connections: int(c.Connections),
		Memory: int64(c.Memory), Linger: c.Linger, Log: log,
		EventsTopic: c.eventsTopic(), Guarantee: c.Guarantee,
		Executors: worker.Executors{
			Command: c.OnPublishedExec, Webhook: c.OnPublishedWebhook,
			Timeout: c.ExecutorTimeout, Concurrency: c.ExecutorConcurrency,
		},
	}
	switch {
	case slices.Contains(config.Topics, config.DeadTopic):
		return config, usagef("--dead-topic: %s is also a topic to read", config.DeadTopic)
	case slices.Contains(config.Topics, config.EventsTopic):
		return config, usagef("--events-topic: %s is also a topic to read", config.EventsTopic)
	case c.Group == "":
		return config, usagef("--group: is empty")
	}
	if config.Executors.WebhookSecret, err = secret("webhook-secret", c.WebhookSecret, c.WebhookSecretFile); err != nil {
		return config, err
	}
	if config.Dest, config.Directory, err = parseDest(c.Dest); err != nil {
		return config, err
	}
	objects, err := c.objectOptions()
	if err != nil {
		return config, err
	}
	if config.Directory != nil && objects.StorageClass != "" {
		return config, usagef("--s3-storage-class: is for published objects, and --dest is a directory")
	}
	if c.Staging != "" {
		if config.Staging, err = storage.ParseLocation(c.Staging); err != nil {
			return config, usagef("--staging: %w", err)
		}
	}
	if config.Coordinators, err = c.loggingClient(log); err != nil {
		return config, err
	}
	config.Store, err = c.store(objects)
	return config, err
}

func (f *workerFlags) deadTopic() string   { return cmp.Or(f.DeadTopic, f.Topic[0]+".dead") }
func (f *workerFlags) eventsTopic() string { return cmp.Or(f.EventsTopic, f.Topic[0]+".events") }

// needs is what Kafka must allow a worker.
func (f *workerFlags) needs() (needs []topics.Need) {
	for _, topic := range f.Topic {
		needs = append(needs, topics.Read(topic))
	}
	return append(needs, topics.Write(f.deadTopic()), topics.Write(f.eventsTopic()), topics.Join(f.Group))
}
