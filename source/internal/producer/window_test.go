package producer

import (
	"bytes"
	"crypto/rand"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// room returns how many more records of a size the window takes.
func room(w *window, class Class, size int64) (n int) {
	for w.tryAcquire(class, size) {
		n++
	}
	return n
}

func (l *link) carry(size int, took time.Duration) {
	d := l.onSend(size)
	time.Sleep(took)
	l.onAck(d)
}

func TestWindowFollowsTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(2 * mib)
		for _, step := range []struct {
			took   time.Duration
			chunks int
		}{{0, 1}, {33 * time.Second, 1}, {time.Second, 3}, {time.Millisecond, 16}, {time.Minute, 1}} {
			if step.took > 0 {
				l.carry(mib, step.took)
			}
			w := newWindow(32*mib, l)
			if got := room(w, Bulk, mib); got != step.chunks {
				t.Errorf("after a chunk that took %s, %d go at once; want %d", step.took, got, step.chunks)
			}
			if got := room(w, Small, 100); got < 400 {
				t.Errorf("after a chunk that took %s, only %d small files go beside the chunks", step.took, got)
			}
		}
	})
}

func TestSmallFilesGetHalfOfAFullBudget(t *testing.T) {
	l := newLink(2 * mib)
	l.limit = 1 << 30
	const chunk = mib - recordCost
	w := newWindow(8*mib, l)
	if bulk, small := room(w, Bulk, chunk), room(w, Small, chunk); bulk != 8 || small != 0 {
		t.Fatalf("%d and %d chunks in a budget of 8", bulk, small)
	}
	for range 5 {
		w.release(Bulk, chunk)
	}
	if bulk, small := room(w, Bulk, chunk), room(w, Small, chunk); bulk != 1 || small != 4 {
		t.Errorf("%d and %d more chunks beside 3, want 1 and 4", bulk, small)
	}
}

func TestGraceIsShortOnAFastLinkAndGrowsWithTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(2 * mib)
		l.carry(mib, 10*time.Millisecond)
		l.onSend(mib)
		fast := l.grace()
		l.timedOut()
		first := l.grace()
		l.timedOut()
		if second := l.grace(); fast > time.Second || first < 2*time.Minute || second < first*3/2 {
			t.Errorf("the grace is %s, and after time-outs %s and %s", fast, first, second)
		}
	})
}

func TestOnlyWhatWouldShrinkGoesToTheCodec(t *testing.T) {
	text, noise := bytes.Repeat([]byte("file.path some/name\n"), mib/20), make([]byte, mib)
	rand.Read(noise)
	copy(noise, text[:500])
	if !compressible(text) || compressible(noise) {
		t.Errorf("text: %t, noise: %t", compressible(text), compressible(noise))
	}
}

func BenchmarkJudgingAChunk(b *testing.B) {
	noise := make([]byte, mib)
	rand.Read(noise)
	for b.Loop() {
		compressible(noise)
	}
}
