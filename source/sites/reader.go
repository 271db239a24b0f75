// Package sites reads and writes the roster's topic, whose format is in package roster. reader.go follows the topic,
// fetch.go gets its records, and table.go decides which of them count. writer.go creates the topic and writes to it.
package sites

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/kafka"
	"chunkline/source/retry"
	"chunkline/source/roster"
	"chunkline/source/trust"
)

const (
	requestTimeout = 15 * time.Second
	// fetchWait is how long a broker holds a fetch while nothing is written.
	fetchWait = 2 * time.Second
	// idleAfter closes all connections but the reader's fetch soon after their use. A broker may allow each host only a
	// few, and files need them more.
	idleAfter = time.Second

	// These are the pauses before a topic is asked for again. Each refusal is a line in the broker's log.
	afterFailure = 250 * time.Millisecond
	afterNoTopic = 500 * time.Millisecond
	afterDenial  = 10 * time.Second
)

// Config is a reader's settings.
type Config struct {
	Kafka []kgo.Opt
	// Topic is the chunk topic, whose roster is read.
	Topic string
	// Trust, if set, has the reader believe only the sites that it lists. The caller keeps it reloaded.
	Trust *trust.SiteFile
	Log   *slog.Logger
}

// Reader follows a roster, outside any consumer group. It is for one goroutine.
type Reader struct {
	cfg     Config
	client  *kgo.Client
	table   *table
	log     *cursor // nil unless the topic is being read
	access  roster.Access
	askAt   time.Time // when to look for the topic again
	misses  int       // how often the topic was not there
	waiting kafka.Waiter
	failure error // why the last attempt failed, if it did
}

// NewReader makes no connection.
func NewReader(cfg Config) (*Reader, error) {
	client, err := kgo.NewClient(append(slices.Clip(cfg.Kafka),
		kgo.MaxDecompressBatchBytes(maxBatch), kgo.RequestRetries(0), kgo.ConnIdleTimeout(idleAfter), kgo.DisableClientMetrics())...)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	return &Reader{cfg: cfg, client: client, table: newTable(cfg.Topic, cfg.Log), waiting: kafka.Waiter{Log: cfg.Log}}, nil
}

// Remember gives a new reader the entries that an earlier one has read. If the topic has been deleted or recreated
// since, they count until their sites write again or are forgotten. A reader with a trust file drops them.
func (r *Reader) Remember(entries []roster.Entry) {
	for _, e := range entries {
		r.table.entries[e.Site] = e
	}
}

// Read reads a roster once.
func Read(ctx context.Context, cfg Config) (roster.Roster, error) {
	r, err := NewReader(cfg)
	if err != nil {
		return roster.Roster{}, err
	}
	defer r.Close()
	return r.Next(ctx)
}

// Close releases the reader.
func (r *Reader) Close() { r.client.Close() }

// Next first returns the roster as soon as the topic has been read to its end, or turns out to be missing or forbidden.
// After that it waits for a change. It waits out any outage, and fails only when ctx ends.
func (r *Reader) Next(ctx context.Context) (roster.Roster, error) {
	for ctx.Err() == nil {
		if r.cfg.Trust != nil && r.cfg.Trust.List() != r.table.trusted {
			// Records that were passed over may count under the new file.
			r.table.restart(r.cfg.Trust.List())
			r.log, r.askAt = nil, time.Time{}
		}
		if pause := time.Until(r.askAt); pause > 0 {
			_ = retry.Sleep(ctx, min(pause, fetchWait)) // the loop ends with ctx
			continue
		}
		if access := r.step(ctx); access != roster.Unknown && (access != r.access || r.table.changed) {
			r.access = access
			return r.table.snapshot(access), nil
		}
	}
	if r.failure != nil {
		return roster.Roster{}, fmt.Errorf("%w: %w", r.failure, context.Cause(ctx))
	}
	return roster.Roster{}, context.Cause(ctx)
}

// step makes one fetch. It returns Unknown unless that has reached the topic's end, or shown that there is none to reach.
func (r *Reader) step(ctx context.Context) roster.Access {
	atEnd, err := r.fetch(ctx)
	if ctx.Err() != nil {
		return roster.Unknown
	}
	access, pause := roster.Unknown, afterFailure
	switch {
	case err == nil && atEnd:
		access = roster.Read
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		access, pause = roster.Denied, afterDenial
	// A broker gives a fetch the same answer if it has only ceased to hold the partition.
	case errors.Is(err, kerr.UnknownTopicOrPartition) && r.log == nil:
		// A pipeline that finds no topic creates it at once, and waits for its own reader.
		r.misses++
		access, pause = roster.NoTopic, min(time.Duration(r.misses)*afterNoTopic/10, afterNoTopic)
	}
	if err != nil {
		// The log may have been truncated or replaced meanwhile, so it is read again from its start.
		r.log, r.askAt = nil, time.Now().Add(pause)
	}
	if err == nil || access != roster.Unknown {
		r.failure = nil
		r.waiting.End()
		return access
	}
	if r.failure == nil {
		r.waiting.QuietUntil = time.Now().Add(2 * time.Second)
	}
	r.failure = fmt.Errorf("read the roster from topic %q: %w", roster.Topic(r.cfg.Topic), err)
	r.waiting.Report(r.failure)
	return roster.Unknown
}

func (r *Reader) fetch(ctx context.Context) (atEnd bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout+fetchWait)
	defer cancel()
	if r.log == nil {
		if r.log, err = openCursor(ctx, r.client, roster.Topic(r.cfg.Topic)); err != nil {
			return false, err
		}
		r.table.enter(roster.TopicID(r.log.topic.ID[:]))
	}
	following := r.log.atEnd
	records, err := r.log.next(ctx)
	if err != nil {
		return false, err
	}
	r.table.add(records, following)
	return r.log.atEnd, nil
}
