package producer

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"chunkline/source/kafka"
)

const (
	typicalOverhead = 512 // bytes of a record beside its value

	// queueTime is how much is kept in flight, in time on the link. It exceeds the
	// round trip of a satellite, so that the link stays full.
	queueTime   = 3 * time.Second
	minCapacity = 256 << 10
	// maxGrowth bounds each step by which the window grows, so that one burst through a traffic shaper cannot
	// inflate it.
	maxGrowth = 16

	// Rates are in bytes a second. Until a sample says otherwise, the link is taken
	// for a slow one.
	assumedRate = 32 << 10
	minSample   = 64 << 10 // less says more about the round trip than about the rate
	graceFactor = 4
	maxGrace    = 15 * time.Minute

	// connectionShare is the bytes that a connection is expected to move in each round trip: a third of a broker's
	// default socket buffer. The rest leaves room for the rate to grow, and makes up for lost packets.
	connectionShare    = 32 << 10
	initialConnections = 4
	// startTrips is the round trips that connecting and TCP's slow start add to a first chunk's time.
	startTrips = 6
)

// link estimates the bandwidth to the brokers from how long acknowledgements take. The window's size, the number
// of connections and the request timeouts all follow from that estimate.
type link struct {
	largestRequest int64
	roundTrip      time.Duration // 0 unless records are spread from the start
	// failures counts the connections that have failed, after each of which a broker may have restarted.
	failures atomic.Int64
	// paced counts the pieces of large requests that have been written under a rate limit.
	paced atomic.Int64

	mu      sync.Mutex
	unacked int64 // bytes produced and not yet acknowledged
	limit   int64
	rate    float64
	peak    float64   // the rate that the link may have, by which connections are opened
	delay   *ackDelay // nil if the user has set the number of connections
}

func newLink(largestRequest int64) *link {
	return &link{largestRequest: largestRequest, limit: minCapacity, rate: assumedRate}
}

// spread readies the link for several connections. It begins with as many bytes as
// one connection would, but in smaller chunks.
func (l *link) spread(roundTrip time.Duration, chunkSize int64) {
	l.roundTrip = max(roundTrip, time.Microsecond)
	l.limit = max(minCapacity, initialConnections*(min(chunkSize, spreadChunk)+typicalOverhead))
	l.peak = initialConnections * connectionShare / l.roundTrip.Seconds()
}

// connections returns how many the link needs, for its round trip or for the broker's delay.
func (l *link) connections() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	wanted := int(min(max(1, math.Round(l.peak*l.roundTrip.Seconds()/connectionShare)), kafka.MaxAutoConnections))
	if l.delay != nil {
		wanted = max(wanted, l.delay.connections(startTrips*l.roundTrip))
	}
	return wanted
}

// requestFailed ends a trial of more connections, since on a link that breaks each of them loses what it carries.
func (l *link) requestFailed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delay != nil {
		l.delay.endTrial()
	}
}

func (l *link) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unacked == 0
}

// inFlight is a record that has been produced and is not yet acknowledged.
type inFlight struct {
	at    time.Time
	size  int64
	ahead int64 // what was in flight with it, itself included
}

func (l *link) onSend(value int) inFlight {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := int64(value) + typicalOverhead
	if l.unacked == 0 && l.delay != nil {
		l.delay.remeasure()
	}
	l.unacked += size
	return inFlight{time.Now(), size, l.unacked}
}

func (l *link) onAck(d inFlight) {
	whole := max(time.Since(d.at), time.Microsecond)
	rate := float64(d.ahead) / whole.Seconds()
	took := max(whole-startTrips*l.roundTrip, l.roundTrip, time.Microsecond) // what the link's rate accounts for
	peak := float64(d.ahead) / took.Seconds()
	fits := int64(peak * queueTime.Seconds())

	l.mu.Lock()
	defer l.mu.Unlock()
	l.unacked -= d.size
	if d.ahead >= minSample {
		l.rate = rate
	}
	if l.delay != nil {
		l.delay.observe(d, whole, startTrips*l.roundTrip)
		if l.roundTrip == 0 && l.delay.undecided() {
			return // a larger window would queue on the one connection, from which no record can be taken back
		}
	}
	// A quick acknowledgement gives only a lower bound for the rate, since the link may have been idle.
	if took < queueTime {
		l.limit, l.peak = max(l.limit, min(fits, maxGrowth*d.ahead)), max(l.peak, peak)
	} else {
		l.limit, l.peak = max(minCapacity, fits), peak
	}
}

// capacity returns how many bytes are worth having in flight.
func (l *link) capacity() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limit
}

// grace returns how much longer than on a fast link a request may take. It is
// next to nothing on a fast one, where a dead broker should be noticed soon.
func (l *link) grace() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	seconds := graceFactor * float64(min(l.unacked, l.largestRequest)) / l.rate
	return time.Duration(min(seconds, maxGrace.Seconds()) * float64(time.Second))
}

// timedOut notes that the grace was not enough, so that the next try gets more.
func (l *link) timedOut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rate, l.limit = max(1, min(l.rate/2, assumedRate)), minCapacity
	l.peak = l.rate
}
