package producer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"chunkline/source/internal/model"
	"chunkline/source/kafka"
)

const (
	probeEvery     = time.Second
	idleProbeEvery = 5 * time.Second
	probeTimeout   = 5 * time.Second

	// slowAfter is how long a broker that answers may take to acknowledge
	// before the user hears of it, beside the time that the link is known to need.
	slowAfter = 15 * time.Second
	// goneAfter is how many probes in a row must miss the topic for it to count
	// as deleted.
	goneAfter = 10
	// lastChecks is how many times Flush tries to ask a new leader whether it has the old leader's records.
	lastChecks = 5
)

var (
	errDeleted  = errors.New("was deleted, with whatever the workers had not yet read")
	errNoAnswer = errors.New("no broker answers")
	errSlow     = errors.New("the brokers answer, but acknowledge no chunk; if the link is slow and often breaks, set a smaller chunk size")
	errDegraded = errors.New("the brokers answer, but acknowledge no chunk, and some replicas are out of sync; there may be fewer in-sync replicas than min.insync.replicas, which this client may not read")
)

// watchTopic follows the topic's partitions. It moves records off those that cannot
// be written, tells the user why they stall, and fails the producer if the topic was
// deleted or truncated.
func (p *Producer) watchTopic(ctx context.Context) {
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	waiting := kafka.Waiter{Log: p.cfg.Log}
	moved, probed, misses, avoided := time.Now(), time.Now(), 0, ""
	for {
		avoided = p.logRerouting(avoided)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		p.spread.closeIdle()
		flowing := p.acks.Swap(0) > 0
		idle := p.link.idle()
		if flowing || idle {
			moved, misses = time.Now(), 0
			waiting.End()
		}
		if idle && !flowing && time.Since(probed) < idleProbeEvery {
			continue
		}

		paced := p.link.paced.Load()
		err := p.probe(ctx)
		// The client writes a broker's requests one at a time, so the probe can wait behind one that the rate limit slows.
		queued := errors.Is(err, errNoAnswer) && p.link.paced.Load() != paced
		if probed = time.Now(); err == nil {
			_ = p.checkTruncation(ctx) // the next probe asks again
			p.reroute()
			p.spread.reroute()
		}
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			misses++
		} else {
			misses = 0
		}
		switch metadata := p.metadata.Load(); {
		case errors.Is(err, errDeleted), misses >= goneAfter:
			p.fail(p.deleted())
		case idle || flowing || p.acks.Load() > 0 || ctx.Err() != nil:
		case err != nil && !queued:
			waiting.Report(err)
		case len(metadata.Writable()) == 0:
			waiting.ReportChange(metadata.Outage())
		case time.Since(moved) <= slowAfter+min(p.link.grace(), time.Minute)+p.rateLimitDelay():
		case metadata.Degraded() && metadata.MinInSync == 0:
			waiting.Report(errDegraded)
		default:
			waiting.Report(errSlow)
		}
	}
}

// logRerouting logs when the producer starts and stops avoiding partitions that cannot be written. It takes and
// returns the reason that was last logged.
func (p *Producer) logRerouting(logged string) string {
	metadata := p.metadata.Load()
	switch outage := metadata.Outage(); {
	case outage == nil && logged != "":
		p.cfg.Log.Info("sending to all partitions again", "topic", metadata.Name)
		return ""
	case outage != nil && outage.Error() != logged && len(metadata.Writable()) > 0:
		p.cfg.Log.Warn("sending only to the partitions that can be written", "reason", outage)
		return outage.Error()
	}
	return logged
}

// rateLimitDelay returns how long the rate limit alone may delay a request.
func (p *Producer) rateLimitDelay() time.Duration {
	limit, _ := p.cfg.Limiter.at(time.Now())
	if limit == 0 {
		return 0
	}
	return time.Duration(p.link.largestRequest/limit) * time.Second
}

// probe refreshes the metadata of the partitions. It fails if Kafka does not answer, or if the topic's ID is not
// the one that the producer started with.
func (p *Producer) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	now, err := kafka.DescribeOne(ctx, p.client.Load(), p.Topic.Name)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer
	case err != nil:
		return fmt.Errorf("topic %q: %w", p.Topic.Name, err)
	case now.ID != p.Topic.metadata.ID || now.Cluster != p.Topic.Cluster:
		return p.deleted()
	}
	p.probing.Lock()
	defer p.probing.Unlock()
	before := p.metadata.Load().Partitions
	for i, is := range now.Partitions[:min(len(before), len(now.Partitions))] {
		switch was := before[i]; {
		case is.LeaderEpoch < was.LeaderEpoch: // this broker has yet to hear of an election
			now.Partitions[i] = was
		case is.Leader == was.Leader && is.LeaderEpoch == was.LeaderEpoch+1:
			// A leader that stays loses nothing, and may have taken records under the new epoch.
			p.acked.carryOver(model.Position{Partition: int32(i), LeaderEpoch: was.LeaderEpoch, Offset: math.MaxInt64}, is.LeaderEpoch)
		}
	}
	p.metadata.Store(&now)
	return nil
}

func (p *Producer) deleted() error { return fmt.Errorf("topic %q %w", p.Topic.Name, errDeleted) }
