package producer

import (
	"math"
	"time"

	"chunkline/source/kafka"
)

const (
	// slowAck is the time that even the quickest acknowledgement must take, beyond what the network explains, for
	// the broker to count as slow.
	slowAck = 100 * time.Millisecond
	// delaySamples is how many acknowledgements in a row measure the delay. The first includes connecting.
	delaySamples = 3
	// remeasureAfter is how long a measured delay is believed at least.
	remeasureAfter = time.Minute

	// A slow link also makes every acknowledgement late, but there two requests at once take twice as long. So a
	// second connection is tried, and kept if the two get minOverlap requests done in the time of one.
	trialConnections = 2
	trialRounds      = 4 // a round is the time of one acknowledgement
	minOverlap       = 1.5
	// headroom is the connections to have for each request that has been seen to overlap, so that their number
	// grows until the link or the memory is full.
	headroom     = 3
	growthRounds = 2
)

// ackDelay finds out whether the broker, and not the network, makes each request slow, as on a service that writes
// to an object store before it answers. A broker works on one request of a connection at a time, so the link is then
// filled only by as many connections as it could carry requests in that time. The link's lock guards it.
type ackDelay struct {
	limiter *Limiter

	shortest time.Duration // of an acknowledgement; 0 until it is measured
	measured time.Time

	// A measurement is under way while samples is less than delaySamples.
	samples   int
	candidate time.Duration
	sampled   time.Time

	overlap  float64 // the most requests that were done in the time of one
	done     float64 // the requests since counting began
	counting time.Time
	declined time.Time // until when no second connection is tried again
}

// remeasure begins a new measurement if the last is old. It is called when nothing is in flight, because only then
// is a record's time free of the wait behind others.
func (a *ackDelay) remeasure() {
	if a.samples == delaySamples && time.Since(a.measured) > remeasureAfter {
		a.samples = 0
	}
}

// observe notes an acknowledgement. network is the time that round trips account for.
func (a *ackDelay) observe(d inFlight, took, network time.Duration) {
	if limit, _ := a.limiter.at(time.Now()); limit > 0 {
		took = max(time.Microsecond, took-time.Duration(d.size)*time.Second/time.Duration(limit))
	}
	a.shortest = min(a.shortest, took)
	if a.samples < delaySamples {
		a.sample(d, took)
	}
	request := max(d.size, spreadChunk) // small records share one
	// A record shows nothing if it had too few beside it, or was sent before a second connection was allowed.
	if !a.slow(network) || d.ahead < 2*request || d.at.Before(a.measured) || d.at.Before(a.declined) {
		a.done, a.counting = 0, time.Now()
		return
	}
	a.done += float64(d.size) / float64(request)
	rounds := float64(time.Since(a.counting)) / float64(a.shortest)
	if rounds >= trialRounds || rounds >= growthRounds && a.overlap >= minOverlap {
		a.overlap = max(a.overlap, a.done/rounds)
		a.done, a.counting = 0, time.Now()
		a.endTrial()
	}
}

// endTrial goes back to one connection for a while, unless a second has been seen to help.
func (a *ackDelay) endTrial() {
	if a.overlap < minOverlap {
		a.declined = time.Now().Add(remeasureAfter)
	}
}

func (a *ackDelay) sample(d inFlight, took time.Duration) {
	if a.samples == 0 || took < a.candidate {
		a.candidate = took
	}
	if d.at.Before(a.sampled) { // it may have been in the last sample's request
		return
	}
	a.sampled = time.Now()
	if a.samples++; a.samples == delaySamples {
		a.shortest, a.measured = a.candidate, a.sampled
	}
}

// undecided reports whether the first measurement is under way, and the broker may yet prove slow.
func (a *ackDelay) undecided() bool { return a.measured.IsZero() && isSlow(a.candidate, 0) }

func (a *ackDelay) slow(network time.Duration) bool {
	return isSlow(a.shortest, network) && time.Now().After(a.declined)
}

// isSlow leaves out a time so long that the window would not hold a second request.
func isSlow(ack, network time.Duration) bool { return ack-network >= slowAck && ack < queueTime/2 }

// connections returns how many the broker's delay calls for.
func (a *ackDelay) connections(network time.Duration) int {
	switch {
	case !a.slow(network):
		return 1
	case a.overlap < minOverlap:
		return trialConnections
	}
	return int(min(math.Ceil(headroom*a.overlap), kafka.MaxAutoConnections))
}
