package receiver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"chunkline/source/chunk"
	"chunkline/source/retry"
	"chunkline/storage"
	"chunkline/worker"
)

const (
	startNote    = "start.json"
	startFormat  = 1
	maxStartSize = 16 << 20
)

var errUnusable = errors.New("it cannot be used")

// start says where a destination began to receive each topic. It is kept in the destination,
// so that --from now counts once even if the state directory is lost.
type start struct {
	Format int                   `json:"chunkline"`
	Topics map[string]topicStart `json:"topics"`
}

type topicStart struct {
	// ID tells the topic from a later one of its name.
	ID string `json:"id"`
	// Offsets are where its partitions ended then. Any other is read from its beginning.
	Offsets map[int32]int64 `json:"offsets,omitempty"`
}

// topicBounds is what a topic holds.
type topicBounds struct {
	id           string
	starts, ends map[int32]int64
}

// loadStart returns an empty start for a destination that has none.
func loadStart(ctx context.Context, notes storage.Staging) (*start, error) {
	body, err := notes.Read(ctx, startNote, 0, maxStartSize)
	if storage.KindOf(err) == storage.Missing {
		return &start{startFormat, map[string]topicStart{}}, nil
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	var s start
	err = json.Unmarshal(text, &s)
	switch {
	case s.Format > startFormat:
		return nil, fmt.Errorf("%w, as it has format %d and this release reads %d: upgrade chunkline", errUnusable, s.Format, startFormat)
	case err != nil || s.Format != startFormat || s.Topics == nil:
		return nil, fmt.Errorf("%w, as it is damaged: remove it, and start once without --from now", errUnusable)
	}
	return &s, nil
}

func (s *start) save(ctx context.Context, notes storage.Staging) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return notes.Put(ctx, startNote, storage.Content{Reader: bytes.NewReader(text), Size: int64(len(text)), CRC: chunk.Checksum(text)})
}

// fromNow returns where --from now begins a topic: at its end if the destination is new
// to it, which is then noted, and otherwise where the destination began.
func (s *start) fromNow(topic string, now topicBounds) map[int32]int64 {
	began, known := s.Topics[topic]
	if !known {
		s.Topics[topic] = topicStart{now.id, now.ends}
		return now.ends
	}
	offsets := map[int32]int64{}
	for partition, offset := range began.Offsets {
		// All that is left of a log that was replaced, or has expired past the offset, came later.
		if began.ID == now.id && now.starts[partition] <= offset && offset <= now.ends[partition] {
			offsets[partition] = offset
		}
	}
	return offsets
}

// settleStart has the destination and the state agree on where the receiver began. A new
// receiver under --from now takes that from the destination, and any other gives it.
func (c *Config) settleStart(ctx context.Context, notes storage.Staging, s *state, first bool, topics map[string]topicBounds) error {
	began, err := loadStart(ctx, notes)
	if err != nil {
		return err
	}
	firstOffsets := map[string]map[int32]int64{}
	for topic, now := range topics {
		switch _, known := began.Topics[topic]; {
		case first && c.FromNow:
			if firstOffsets[topic] = began.fromNow(topic, now); known {
				c.Worker.Log.Info("--from now has counted before for this destination; reading from where it began", "topic", topic)
			}
		case first || !known:
			began.Topics[topic] = topicStart{now.id, s.FirstOffsets[topic]}
		}
	}
	if err := began.save(ctx, notes); err != nil {
		return err
	}
	if first && c.FromNow {
		s.FirstOffsets = firstOffsets
	}
	return nil
}

// awaitBounds asks Kafka for the topics' ids, and if wanted for their offsets, which need
// every partition to have a leader. It waits out any outage.
func awaitBounds(ctx context.Context, c worker.Config, withOffsets bool) (map[string]topicBounds, error) {
	client, err := kgo.NewClient(c.Kafka...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin, topics := kadm.NewClient(client), map[string]topicBounds{}
	warning := rate.Sometimes{Interval: 30 * time.Second}
	return topics, retry.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}.Do(ctx, func() error {
		details, err := admin.ListTopics(ctx, c.Topics...)
		var starts, ends kadm.ListedOffsets
		if err == nil && withOffsets {
			starts, err = admin.ListStartOffsets(ctx, c.Topics...)
		}
		if err == nil && withOffsets {
			ends, err = admin.ListEndOffsets(ctx, c.Topics...)
		}
		if err = cmp.Or(err, details.Error(), starts.Error(), ends.Error()); err != nil {
			warning.Do(func() { c.Log.Warn("waiting for Kafka to describe the topic", "error", err) })
			return err
		}
		for _, topic := range c.Topics {
			topics[topic] = topicBounds{details[topic].ID.String(), byPartition(starts[topic]), byPartition(ends[topic])}
		}
		return nil
	})
}

func byPartition(listed map[int32]kadm.ListedOffset) map[int32]int64 {
	offsets := map[int32]int64{}
	for partition, l := range listed {
		offsets[partition] = l.Offset
	}
	return offsets
}
