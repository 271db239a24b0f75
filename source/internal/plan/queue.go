package plan

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
)

// queue is a heap of the debts to one site, by when they are due. A debt that is settled or put off leaves its turn
// behind, which is dropped when it comes up.
type queue []turn

type turn struct {
	due  time.Duration
	file *file
}

// window is the requests that a site has yet to answer.
type window struct {
	files, resends int
	bytes          int64
	deadlines      queue
}

// current returns the debt that a turn is for, or nil if the turn is out of date.
func (t turn) current(s *site, inItsWindow bool) *debt {
	if d := t.file.debt(s); d != nil && d.due == t.due && d.stage != parked && (d.stage != queued) == inItsWindow {
		return d
	}
	return nil
}

// first returns the debt that is due first, or nil.
func (q *queue) first(s *site) (*file, *debt) {
	for len(*q) > 0 {
		if d := (*q)[0].current(s, q == &s.window.deadlines); d != nil {
			return (*q)[0].file, d
		}
		heap.Pop(q)
	}
	return nil, nil
}

func (q *queue) add(s *site, t turn) {
	const slack = 1024
	if len(*q) > 2*s.lacks+slack {
		*q = slices.DeleteFunc(*q, func(t turn) bool { return t.current(s, q == &s.window.deadlines) == nil })
		slices.SortFunc(*q, turn.compare) // which makes it a heap
		*q = slices.Compact(*q)
	}
	heap.Push(q, t)
}

// move changes a debt's stage, and its site's counts.
func (p *Planner) move(d *debt, to stage) {
	count := func(n int) {
		switch w := &d.site.window; d.stage {
		case parked:
			d.site.parked += n
		case granted, inWindow:
			if w.files, w.bytes = w.files+n, w.bytes+int64(n)*d.bytes; d.stage == inWindow && d.asks == 0 {
				w.resends += n
			}
		}
	}
	count(-1)
	d.stage = to
	count(+1)
}

// schedule queues a debt, to be due after a pause.
func (p *Planner) schedule(f *file, d *debt, pause time.Duration) {
	p.move(d, queued)
	q := &d.site.files
	if d.due = p.clock() + pause; f.marker {
		q = &d.site.markers
	}
	if p.repays {
		q.add(d.site, turn{d.due, f})
	}
}

// admit puts a debt into its site's window for a while.
func (p *Planner) admit(f *file, d *debt, as stage, limit time.Duration) {
	p.move(d, queued)
	d.bytes, d.due = f.version.Size, p.clock()+limit
	if as == granted && !d.wantsResend() || as == inWindow && d.asks > 0 {
		d.bytes = min(d.bytes, typicalChunk)
	}
	p.move(d, as)
	d.site.window.deadlines.add(d.site, turn{d.due, f})
}

func (p *Planner) park(d *debt, reason string) {
	p.move(d, parked)
	d.site.whyParked = reason
}

func (t turn) compare(other turn) int {
	return cmp.Or(cmp.Compare(t.due, other.due), byKey(t.file, other.file))
}

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].compare(q[j]) < 0 }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }

func (q *queue) Push(x any) {
	t, _ := x.(turn)
	*q = append(*q, t)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	t := (*q)[last]
	(*q)[last] = turn{}
	*q = (*q)[:last]
	return t
}
