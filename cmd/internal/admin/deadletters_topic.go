package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/cmd/internal/kafka"
	"chunkline/source/event"
)

// patience is how long Kafka may take over one answer.
const patience = 20 * time.Second

// DeadLetterTopic is one consumer group's share of a dead-letter topic.
type DeadLetterTopic struct {
	Kafka []kgo.Opt
	Name  string
	Group string
	Log   *slog.Logger
}

// Letter is a dead letter.
type Letter struct {
	Time time.Time `json:"time"`
	// Path is what the record claims, shortened.
	Path string `json:"path,omitempty"`
	event.DeadLetter

	// Where the letter itself lies in the dead-letter topic.
	ownPartition int32
	ownOffset    int64
}

// reading is what else one pass over the topic has shown.
type reading struct {
	// completeSince is the time from which Kafka has deleted no letter.
	completeSince time.Time
	otherGroups   []string
	ends          map[int32]kadm.ListedOffset
}

// precedes reports whether a letter was written after the pass began.
func (r reading) precedes(l Letter) bool { return l.ownOffset >= r.ends[l.ownPartition].Offset }

// read calls each with the group's letters that the topic holds now. It joins no consumer group.
func (t DeadLetterTopic) read(ctx context.Context, each func(Letter)) (r reading, _ error) {
	client, err := kgo.NewClient(append(slices.Clip(t.Kafka), kgo.DisableClientMetrics(), kgo.KeepControlRecords(), kgo.FetchMaxBytes(8<<20))...)
	if err != nil {
		return r, fmt.Errorf("connect to Kafka: %w", err)
	}
	defer client.Close()
	starts, ends, err := t.bounds(ctx, client)
	if err != nil {
		return r, fmt.Errorf("read the dead-letter topic: %w", kafka.Explain(ctx, client, err))
	}
	unread, from, trimmed := map[int32]int64{}, map[int32]kgo.Offset{}, map[int32]bool{}
	r.ends = ends[t.Name]
	for number, end := range r.ends {
		switch start := starts[t.Name][number].Offset; {
		case start < end.Offset:
			unread[number], from[number], trimmed[number] = end.Offset, kgo.NewOffset().At(start), start > 0
		case start > 0:
			r.completeSince = time.Now()
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{t.Name: from})
	unreadable := 0
	for len(unread) > 0 {
		polling, cancel := context.WithTimeout(ctx, patience)
		fetches := client.PollFetches(polling)
		cancel()
		if err := fetches.Err(); err != nil {
			return r, fmt.Errorf("read the dead-letter topic %q: %w", t.Name, err)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
			if trimmed[record.Partition] && record.Timestamp.After(r.completeSince) {
				r.completeSince = record.Timestamp
			}
			trimmed[record.Partition] = false
			switch letter, ok := decode(record); {
			case record.Attrs.IsControl():
			case !ok:
				unreadable++
			case letter.Group == t.Group:
				each(letter)
			case len(r.otherGroups) < 10 && !slices.Contains(r.otherGroups, letter.Group):
				r.otherGroups = append(r.otherGroups, letter.Group)
			}
		})
	}
	if unreadable > 0 {
		t.Log.Warn("skipped records that are not dead letters", "topic", t.Name, "count", unreadable)
	}
	return r, nil
}

func (t DeadLetterTopic) bounds(ctx context.Context, client *kgo.Client) (starts, ends kadm.ListedOffsets, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := kafka.Read(t.Name).Check(ctx, client); err != nil {
		return nil, nil, err
	}
	admin := kadm.NewClient(client)
	if starts, err = admin.ListStartOffsets(ctx, t.Name); err == nil {
		ends, err = admin.ListEndOffsets(ctx, t.Name)
	}
	return starts, ends, errors.Join(err, starts.Error(), ends.Error())
}

func decode(record *kgo.Record) (_ Letter, ok bool) {
	letter := Letter{Time: record.Timestamp.UTC(), ownPartition: record.Partition, ownOffset: record.Offset}
	if json.Unmarshal(record.Value, &letter.DeadLetter) != nil || letter.Version == 0 {
		return letter, false
	}
	if i := slices.IndexFunc(letter.Headers, func(h event.DeadLetterHeader) bool { return h.Key == "file.path" }); i >= 0 {
		letter.Path = letter.Headers[i].Value
	}
	return letter, true
}
