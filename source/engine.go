package source

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/delivered"
	"chunkline/source/envelope"
	"chunkline/source/internal/engine"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/scan"
	"chunkline/source/internal/transfer"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

// engineConfig returns the settings that Send, SendStream and Watch share. j may be nil.
func (c *Config) engineConfig(opts plan.Options, j *journal.Journal, tally *results) engine.Config {
	opts.Meta, opts.Groups, opts.Markers, opts.Delta, opts.DryRun = c.Meta, c.WaitFor, len(c.Last) > 0, c.Delta, c.DryRun
	opts.Lineages, opts.Topic, opts.KeysID = c.lineages(opts), c.Topic, c.keysID()
	if len(c.First) > 0 {
		opts.First = c.treeAt("").IsFirst
	}
	if c.DryRun {
		opts.Once, opts.Receipts, opts.MinAge = true, false, 0
	}
	receipts := cmp.Or(c.ReplyTo, c.EventsTopic)
	cfg := engine.Config{
		Plan: opts, Journal: j, Log: c.Log, Report: tally.report, Connect: c.connect,
		Session: transfer.Config{
			Producer: producer.Config{
				Kafka: c.Kafka, Topic: c.Topic, Memory: c.Memory, ChunkSize: c.ChunkSize,
				Limiter: c.limiter, Connections: c.Connections, Compression: string(c.Compression), Envelope: c.envelope, Log: c.Log,
			},
			Journal: j, Prefix: c.Prefix, Source: c.Source, ReplyTo: c.ReplyTo, Meta: c.Meta, KeysID: c.keysID(), BrokersID: c.brokersID,
			Lineages: opts.Lineages, Delta: c.Delta, Watching: !opts.Once, Advance: tally.advance,
		},
		Listener:        receipt.Config{Kafka: c.Kafka, Topic: receipts, KeyID: c.signerID(), Trust: c.trust, Log: c.Log},
		PrepareReceipts: func(ctx context.Context) error { return c.prepare(ctx, receipts) },
		Roster:          sites.Config{Kafka: c.Kafka, Topic: c.Topic, Trust: c.trust, Log: c.Log},
		CheckRoster:     func(r roster.Roster) error { return c.checkRoster(&opts, r) },
		SenderID:        c.senderID(opts.Once),
		OnLags:          func(lags []plan.Lag) { tally.lags = lags },
	}
	if j != nil {
		cfg.Entries = j.GetAll
	}
	return cfg
}

// connect opens a sender's first session.
func (c *Config) connect(ctx context.Context, settings transfer.Config) (*transfer.Session, error) {
	if c.Prepare != nil {
		if err := c.Prepare(ctx); err != nil {
			return nil, err
		}
	}
	if c.ReplyTo != "" {
		if err := c.prepare(ctx, c.ReplyTo); err != nil {
			return nil, err
		}
	}
	session, err := transfer.Open(ctx, settings)
	if err != nil {
		return nil, err
	}
	if err := session.CheckChunkSize(); err != nil {
		return nil, errors.Join(&ConfigError{"chunk-size", err}, session.Close())
	}
	return session, nil
}

// fingerprintBrokers identifies the Kafka cluster as well as that can be done without connecting to it.
func (c *Config) fingerprintBrokers() {
	client, err := kgo.NewClient(append(slices.Clip(c.Kafka), kgo.DisableClientMetrics())...)
	if err != nil {
		return // connecting reports it
	}
	defer client.Close()
	seeds, _ := client.OptValue(kgo.SeedBrokers).([]string)
	c.brokersID = envelope.KeyID([]byte(strings.Join(slices.Sorted(slices.Values(seeds)), ",")))
}

// loopGuard returns the guard for the topic that a journal is bound to.
func (c *Config) loopGuard(j *journal.Journal) *scan.LoopGuard {
	return &scan.LoopGuard{Log: c.Log, Topic: func() delivered.Topic {
		origin := j.Origin()
		return delivered.Topic{Cluster: origin.Cluster, Name: c.Topic, ID: origin.Topic}
	}}
}

// readJournal opens a journal for a dry run, which cannot ask Kafka for the topic's identity. It returns nil if
// there is none, and also, with the given warning, if another process holds it.
func (c *Config) readJournal(ctx context.Context, name, whenLocked string) (*journal.Journal, error) {
	j, err := journal.OpenReadOnly(ctx, filepath.Join(c.StateDir, name), c.Topic)
	switch {
	case errors.Is(err, journal.ErrLocked):
		c.Log.Warn(whenLocked, "dir", c.StateDir)
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, stateDirError(err)
	}
	if err := j.Assume(ctx, c.brokersID); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}
