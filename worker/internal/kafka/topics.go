package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/worker/internal/engine"
)

const requestTimeout = 5 * time.Second

// ErrRecreated means that a topic is not the one that was being read. A client
// never takes to the new one, so the consumer must be opened afresh.
var ErrRecreated = errors.New("a topic was deleted and made again")

// survey is the state of the topics at one moment.
type survey struct {
	brokers int
	ids     map[string][]byte
	// partitions counts each topic's, and bounds has those that answered. One
	// without a leader must not hold up the others.
	partitions map[string]int
	bounds     []engine.Bounds
	silence    error // why some did not answer
}

// identify reads the topics' ids from the broker, past the client's cache.
func identify(ctx context.Context, client *kgo.Client, topics []string) (survey, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return survey{}, err
	}
	s := survey{brokers: len(response.Brokers), ids: map[string][]byte{}, partitions: map[string]int{}}
	for _, t := range response.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return survey{}, fmt.Errorf("topic %s: %w", *t.Topic, err)
		}
		s.partitions[*t.Topic] = len(t.Partitions)
		if t.TopicID != [16]byte{} {
			s.ids[*t.Topic] = t.TopicID[:]
		}
	}
	return s, nil
}

// takeSurvey fails with ErrRecreated if a topic's id is not the known one.
func takeSurvey(ctx context.Context, client *kgo.Client, topics []string, known map[string][]byte) (survey, error) {
	s, err := identify(ctx, client, topics)
	if err != nil {
		return s, err
	}
	for topic, id := range known {
		if !bytes.Equal(id, s.ids[topic]) {
			return s, fmt.Errorf("%w: %s", ErrRecreated, topic)
		}
	}
	list := func(offsets func(context.Context, ...string) (kadm.ListedOffsets, error)) kadm.ListedOffsets {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		listed, err := offsets(ctx, topics...)
		if err = cmp.Or(err, listed.Error()); err != nil {
			s.silence = fmt.Errorf("list offsets: %w", err)
		}
		return listed
	}
	admin := kadm.NewClient(client)
	starts, ends := list(admin.ListStartOffsets), list(admin.ListEndOffsets)
	ends.Each(func(end kadm.ListedOffset) {
		if start, ok := starts.Lookup(end.Topic, end.Partition); ok && start.Err == nil && end.Err == nil {
			s.bounds = append(s.bounds, engine.Bounds{Partition: engine.Partition{Topic: end.Topic, Number: end.Partition}, Start: start.Offset, End: end.Offset})
		}
	})
	return s, nil
}

func (s survey) boundsOf(p engine.Partition) (engine.Bounds, bool) {
	for _, b := range s.bounds {
		if b.Partition == p {
			return b, true
		}
	}
	return engine.Bounds{}, false
}
