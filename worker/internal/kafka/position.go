package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/worker/internal/engine"
)

// Position implements engine.Kafka.
func (c *Consumer) Position(ctx context.Context, p engine.Partition) (engine.Bounds, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := kadm.NewClient(c.side).FetchOffsets(ctx, c.Group)
	offset, committed := offsets.Lookup(p.Topic, p.Number)
	if err = errors.Join(err, offset.Err); err != nil {
		return engine.Bounds{}, 0, fmt.Errorf("read the group's offsets: %w", err)
	}
	if !committed {
		offset.At = -1
	}
	s, err := takeSurvey(ctx, c.side, c.Topics, c.initial.ids)
	bounds, listed := s.boundsOf(p)
	if err == nil && !listed {
		err = fmt.Errorf("the broker does not list %s partition %d", p.Topic, p.Number)
	}
	return bounds, offset.At, err
}
