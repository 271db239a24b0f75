package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	probeEvery   = time.Second
	probeTimeout = 5 * time.Second

	// slowAfter is how long a broker that answers may take to acknowledge
	// before the user hears of it, beside the time that the link is known to need.
	slowAfter = 15 * time.Second
	// goneAfter is how many probes in a row must miss the topic for it to count
	// as deleted.
	goneAfter = 10
)

var (
	errDeleted = errors.New("was deleted, with whatever the workers had not yet read")
	errSlow    = errors.New("the brokers answer, but acknowledge no chunk; if the link is slow and often breaks, set a smaller chunk size")
)

// watchTopic looks at the topic while records flow. It tells the user why
// they stall, and fails the producer if the topic was deleted.
func (p *Producer) watchTopic(ctx context.Context) {
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	waiting := outage{log: p.cfg.Log}
	moved, misses := time.Now(), 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		flowing := p.acks.Swap(0) > 0
		idle := p.client.BufferedProduceRecords() == 0
		if flowing || idle {
			moved, misses = time.Now(), 0
			waiting.end()
		}
		if idle && !flowing {
			continue
		}

		err := p.probe(ctx)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			misses++
		} else {
			misses = 0
		}
		switch {
		case errors.Is(err, errDeleted) || misses >= goneAfter:
			p.fail(p.deleted())
		case flowing || p.acks.Load() > 0 || ctx.Err() != nil:
		case err != nil:
			waiting.note(err)
		case time.Since(moved) > slowAfter+min(p.link.grace(), time.Minute)+p.pacing():
			waiting.note(errSlow)
		}
	}
}

// pacing returns how long the rate limit alone may keep a request.
func (p *Producer) pacing() time.Duration {
	if p.cfg.RateLimit == 0 {
		return 0
	}
	return time.Duration(p.link.largestRequest/p.cfg.RateLimit) * time.Second
}

// probe returns nil if Kafka answers and has the topic that it had at first.
func (p *Producer) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	switch id, err := topicID(ctx, p.client, p.Topic.Name); {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no broker answers")
	case err != nil:
		return fmt.Errorf("topic %q: %w", p.Topic.Name, err)
	case id != p.Topic.ID:
		return p.deleted()
	}
	return nil
}

func (p *Producer) deleted() error { return fmt.Errorf("topic %q %w", p.Topic.Name, errDeleted) }
