package producer

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"chunkline/source/timetable"
)

// path is a link of a given rate to a broker that works on one request of a connection at a time.
type path struct {
	rate  float64 // bytes a second
	delay time.Duration
}

// send keeps the window full of chunks for a time. It returns the chunks that were acknowledged in the last second,
// and the most connections that were in use.
func (p path) send(l *link, duration time.Duration) (lastSecond, most int) {
	const memory = 32 * mib
	var (
		mu       sync.Mutex
		queue    []inFlight
		busy     int
		wireFree time.Time
		running  sync.WaitGroup
		dispatch func()
	)
	end := time.Now().Add(duration)
	carry := func(d inFlight, arrives time.Time) {
		time.Sleep(time.Until(arrives) + p.delay)
		mu.Lock()
		defer mu.Unlock()
		l.onAck(d)
		if left := time.Until(end); left > 0 && left <= time.Second {
			lastSecond++
		}
		busy--
		dispatch()
	}
	dispatch = func() {
		for time.Now().Before(end) && (l.idle() || l.unacked+mib <= min(l.capacity(), memory)) {
			queue = append(queue, l.onSend(mib))
		}
		for ; len(queue) > 0 && busy < l.connections(); queue = queue[1:] {
			if time.Now().After(wireFree) {
				wireFree = time.Now()
			}
			wireFree = wireFree.Add(time.Duration(mib / p.rate * float64(time.Second)))
			d, arrives := queue[0], wireFree
			running.Go(func() { carry(d, arrives) })
			busy++
			most = max(most, busy)
		}
	}
	mu.Lock()
	dispatch()
	mu.Unlock()
	running.Wait()
	return lastSecond, most
}

func adaptiveLink(rateLimit int64) *link {
	l := newLink(2 * mib)
	l.delay = &ackDelay{limiter: NewLimiter(timetable.Constant(rateLimit), nil)}
	return l
}

func TestConnectionsFollowTheBrokersDelay(t *testing.T) {
	const slow = 250 * time.Millisecond
	for name, c := range map[string]struct {
		path
		rateLimit            int64
		chunks, fewest, most int // chunks in the last second, and connections
	}{
		"a quick broker":             {path{100 * mib, 5 * time.Millisecond}, 0, 60, 1, 1},
		"a slow broker":              {path{100 * mib, slow}, 0, 95, 25, 32},
		"a slow broker, a thin link": {path{20 * mib, slow}, 0, 19, 6, 24},
		"a slow link":                {path{2 * mib, 0}, 0, 1, 1, trialConnections},
		"a very slow link":           {path{mib / 2, 0}, 0, 0, 1, 1},
		"a rate limit":               {path{2 * mib, 0}, 2 * mib, 1, 1, 1},
		"a slow broker, a limit":     {path{20 * mib, slow}, 20 * mib, 19, 6, 24},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := adaptiveLink(c.rateLimit)
			if chunks, used := c.send(l, 10*time.Second); chunks < c.chunks || used < c.fewest || used > c.most {
				t.Errorf("%s: %d chunks a second over %d connections, want %d over %d to %d", name, chunks, used, c.chunks, c.fewest, c.most)
			}
			if c.delay != slow && l.connections() != 1 {
				t.Errorf("%s: it keeps %d connections", name, l.connections())
			}
		})
	}
}

func TestAChangeOfTheBrokersDelayIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick, slow, l := path{100 * mib, time.Millisecond}, path{100 * mib, 250 * time.Millisecond}, adaptiveLink(0)
		quick.send(l, time.Second)
		time.Sleep(2 * remeasureAfter)
		if _, used := slow.send(l, 30*time.Second); used < 25 {
			t.Errorf("a broker that has become slow gets %d connections", used)
		}
		if quick.send(l, time.Second); l.connections() != 1 {
			t.Errorf("a broker that is quick again gets %d connections", l.connections())
		}
	})
}

func TestAFailedRequestPutsTheTrialOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, l := path{100 * mib, 250 * time.Millisecond}, adaptiveLink(0)
		for range delaySamples {
			l.carry(mib, slow.delay)
		}
		before := l.connections()
		if l.requestFailed(); before != trialConnections || l.connections() != 1 {
			t.Errorf("%d connections before the failure, and %d after it", before, l.connections())
		}
		if _, used := slow.send(l, remeasureAfter+20*time.Second); used < 25 {
			t.Errorf("later there are %d connections", used)
		}
	})
}
