package main

import (
	"cmp"
	"log/slog"
	"os"
	"slices"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/kafka"
	"chunkline/source/envelope"
	"chunkline/source/filter"
	"chunkline/source/roster"
	"chunkline/storage"
	"chunkline/worker"
)

// workerFlags is what worker and receive have in common.
type workerFlags struct {
	storeFlags
	objectFlags

	kafkaFlags
	Topic          config.List        `default:"chunkline" placeholder:"NAME,..." help:"Topics to consume, created if they are missing (default: ${default})."`
	EventsTopic    string             `placeholder:"NAME" help:"Topic for events (default: the first topic's name with .events)."`
	DeadTopic      string             `placeholder:"NAME" help:"Dead-letter topic (DLQ) for invalid records (default: the first topic's name with .dead)."`
	SessionTimeout time.Duration      `default:"15s" placeholder:"DURATION" help:"Kafka session.timeout.ms: how long a worker keeps its partitions without a heartbeat (default: ${default})."`
	Connections    config.Connections `default:"auto" placeholder:"auto|N" help:"Connections that fetch chunks from each broker; auto is one on a local network, and as many as fill a long link (default: ${default})."`

	filterFlags

	Trust      keyFile  `protects:"" placeholder:"FILE" help:"YAML file of the senders' public keys and prefixes; other records become dead letters. It is reloaded when it changes."`
	TrustMode  string   `default:"enforce" enum:"enforce,report" placeholder:"MODE" help:"Either enforce, or report, which accepts untrusted records and tells of them (default: ${default})."`
	DecryptKey []string `type:"path" placeholder:"FILE" help:"X25519 private key for encrypted records; may be repeated."`
	SignKey    keyFile  `protects:"" placeholder:"FILE" help:"Ed25519 private key with which to sign events and the roster entry, for senders with --trust."`

	Guarantee string `default:"exactly-once" enum:"exactly-once,at-least-once,at-most-once" placeholder:"NAME" help:"When offsets are committed: exactly-once, at-least-once or at-most-once (default: ${default})."`

	KeepVersions uint16        `placeholder:"N" help:"Keep the newest N earlier versions of every file; see chunkline versions."`
	KeepFor      time.Duration `default:"720h" placeholder:"DURATION" help:"How long a replaced file is kept that was edited at the destination, was not chunkline's, or gave way to a shorter stream (default: ${default}, 30 days)."`

	OutsideLinks bool `help:"Also make a mirror's links that are absolute or lead out of the mirror."`

	executorFlags

	Memory config.ByteSize `default:"256MiB" placeholder:"SIZE" help:"Memory for chunks, fetch buffers included (default: ${default})."`
	Linger time.Duration   `default:"5s" placeholder:"DURATION" help:"How long a partial stripe waits for its next chunk before it is staged in a segment (default: ${default})."`
}

func (f *workerFlags) config(dest, staging string, log *slog.Logger) (cfg worker.Config, err error) {
	host, _ := os.Hostname()
	cfg = worker.Config{
		Name: cmp.Or(host, "worker"), Kafka: f.kafkaOptions(), Topics: slices.Compact(slices.Sorted(slices.Values(f.Topic))),
		DeadTopic: f.deadTopic(), SessionTimeout: f.SessionTimeout, Connections: int(f.Connections),
		Memory: int64(f.Memory), Linger: f.Linger, Log: log,
		EventsTopic: f.eventsTopic(), Guarantee: f.Guarantee, Keep: storage.Policy{Versions: int(f.KeepVersions), For: f.KeepFor},
		TrustFile: string(f.Trust), TrustReportOnly: f.TrustMode == "report", OutsideLinks: f.OutsideLinks,
	}
	switch {
	case f.KeepFor <= 0:
		return cfg, config.Usagef("--keep-for: is not positive")
	case slices.Contains(cfg.Topics, cfg.DeadTopic):
		return cfg, config.Usagef("--dead-topic: %s is also a topic to read", cfg.DeadTopic)
	case slices.Contains(cfg.Topics, cfg.EventsTopic):
		return cfg, config.Usagef("--events-topic: %s is also a topic to read", cfg.EventsTopic)
	}
	for _, topic := range cfg.Topics {
		if name := roster.Topic(topic); slices.Contains(cfg.Topics, name) || name == cfg.DeadTopic || name == cfg.EventsTopic {
			return cfg, config.Usagef("topic %s is the roster of %s, and can have no other use", name, topic)
		}
	}
	if cfg.Filter, err = f.filter(); err != nil {
		return cfg, err
	}
	if cfg.Executors, err = f.executors(); err != nil {
		return cfg, err
	}
	if f.SignKey != "" {
		if cfg.SignKey, err = envelope.ReadSigningKey(string(f.SignKey)); err != nil {
			return cfg, config.Usagef("--sign-key: %w", err)
		}
	}
	for _, name := range f.DecryptKey {
		key, err := envelope.ReadDecryptionKey(name)
		if err != nil {
			return cfg, config.Usagef("--decrypt-key: %w", err)
		}
		cfg.DecryptKeys = append(cfg.DecryptKeys, key)
	}
	cfg.Dest, cfg.Staging, err = f.openStores(dest, staging, log)
	return cfg, err
}

func (f *workerFlags) deadTopic() string   { return cmp.Or(f.DeadTopic, f.Topic[0]+".dead") }
func (f *workerFlags) eventsTopic() string { return cmp.Or(f.EventsTopic, f.Topic[0]+".events") }

// permissions returns the Kafka ACLs that a worker needs.
func (f *workerFlags) permissions(group string) (permissions []kafka.Permission) {
	for _, topic := range f.Topic {
		permissions = append(permissions, kafka.Read(topic))
	}
	return append(permissions, kafka.Write(f.deadTopic()), kafka.Write(f.eventsTopic()), kafka.Join(group))
}

// filterFlags choose the files that a pipeline takes.
type filterFlags struct {
	Include config.Globs `placeholder:"GLOB" help:"Take only the files whose paths match; may be repeated."`
	Exclude config.Globs `placeholder:"GLOB" help:"Leave out the files and directories that match; may be repeated."`
}

func (f *filterFlags) filter() (filter.Filter, error) {
	chosen := filter.Filter{Include: filter.Globs(f.Include), Exclude: filter.Globs(f.Exclude)}
	if err := chosen.Include.Check(); err != nil {
		return chosen, config.Usagef("--include: %w", err)
	}
	if err := chosen.Exclude.Check(); err != nil {
		return chosen, config.Usagef("--exclude: %w", err)
	}
	return chosen, nil
}
