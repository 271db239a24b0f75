package system

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/source/event"
)

const (
	exactlyOnce = "exactly-once"
	atLeastOnce = "at-least-once"
	atMostOnce  = "at-most-once"
)

// cell is one failure under one guarantee. The failure strikes a file of one chunk, which is
// the first record of partition 0.
type cell struct {
	*pipeline
	guarantee string
	hook      *hook
	file      *rig.File
}

const struck = "struck"

func tiny(path string) *rig.File { return rig.NewFile(path, random(100), 1000) }

func forEachGuarantee(t *testing.T, respond answer, test func(cell)) {
	t.Parallel()
	for _, guarantee := range []string{exactlyOnce, atLeastOnce, atMostOnce} {
		t.Run(guarantee, func(t *testing.T) {
			h := newHook(t, respond)
			p := start(t, rig.Config{Workers: 1, ProxyStore: true, WorkerFlags: h.flags("--guarantee", guarantee)})
			test(cell{p, guarantee, h, rig.NewFile(struck, random(64<<10), 64<<10)})
		})
	}
}

// committed asks Kafka for the group's offset, which is 0 if it has none.
func (p *pipeline) committed(partition int32) int64 {
	p.t.Helper()
	offsets, err := p.Committed(p.ctx)
	must(p.t, err)
	offset, _ := offsets.Lookup(p.Topic, partition)
	return max(0, offset.At)
}

func (p *pipeline) awaitCommitted(partition int32, want int64) {
	p.t.Helper()
	p.await(fmt.Sprintf("partition %d to be committed up to %d", partition, want), func() error {
		if got := p.committed(partition); got != want {
			return fmt.Errorf("it is at %d", got)
		}
		return nil
	})
}

// overtake sends a file through partition 1 and waits for its commit. Whatever else the worker
// was willing to commit has been committed by then.
func (p *pipeline) overtake(path string) {
	p.t.Helper()
	f := tiny(path)
	records := f.All(1)
	p.produce(records)
	p.arrives(f)
	p.awaitCommitted(1, records[0].Offset+1)
}

// stands checks the group's offset, the writes to the destination and the executor's runs.
func (c cell) stands(committed int64, writes, runs int) {
	c.t.Helper()
	if got := c.committed(0); got != committed {
		c.t.Errorf("the group's offset is %d, want %d", got, committed)
	}
	if c.written(struck, writes); writes == 0 {
		c.absent(c.file)
	} else {
		c.holds(struck, c.file.Data)
	}
	if got := c.hook.runs(struck); len(got) != runs || distinctIDs(got) > 1 {
		c.t.Errorf("the executor ran %d times under %d ids, want %d times under one", len(got), distinctIDs(got), runs)
	}
}

// settled is told, but for the runs of other files that the kill has left parked.
func (c cell) settled() {
	c.t.Helper()
	c.awaitStatus("events and executors", func(s api.Status) bool {
		parked := slices.DeleteFunc(s.Runs.Failures, func(r api.Run) bool { return !r.Parked || r.Path == struck })
		return s.Leader != "" && s.QueuedEvents == 0 && s.Runs.Pending == len(parked)
	})
}

// recovers starts a worker and waits until it has nothing left to do.
func (c cell) recovers() {
	c.t.Helper()
	c.addWorker()
	c.arrives(c.file)
	c.settled()
	c.caughtUp()
}

func TestGuaranteesWhenReadingFails(t *testing.T) {
	forEachGuarantee(t, accept, func(c cell) {
		// The record answers a fetch that the worker never gets to read.
		worker := c.Workers()[0]
		c.overtake("before")
		must(c.t, worker.Freeze())
		c.produce(c.file.All(0))
		worker.Kill()
		c.stands(0, 0, 0)

		c.recovers()
		c.stands(1, 1, 1)
	})
}

func TestGuaranteesWhenCheckingFails(t *testing.T) {
	forEachGuarantee(t, accept, func(c cell) {
		// Without the ledger a worker gets no further than checking, and the dead letter for the
		// record after the file's shows that it has got that far.
		c.overtake("before")
		must(c.t, c.Coordinators[0].Freeze())
		bad := &kgo.Record{Value: []byte("no chunk at all")}
		c.produce(c.file.All(0), []*kgo.Record{bad})
		c.letterFor(bad)
		c.Workers()[0].Kill()
		must(c.t, c.Coordinators[0].Thaw())
		c.stands(0, 0, 0)

		c.recovers()
		c.stands(2, 1, 1)
		if got := c.status().DeadLetters; got != 1 {
			c.t.Errorf("the status counts %d dead letters, want 1", got)
		}
	})
}

func TestGuaranteesWhenWritingFails(t *testing.T) {
	forEachGuarantee(t, accept, func(c cell) {
		gate := faults.NewGate()
		// Its size tells the file from the others, also within a segment.
		c.disturb(faults.Hold(gate), func(r faults.Request) bool { return r.Op == faults.OpPut && r.Size >= c.file.Size })
		c.produce(c.file.All(0))
		c.awaitHeld(gate)
		c.overtake("meanwhile")
		c.Workers()[0].Kill()
		c.clearFaults()

		if c.guarantee != atMostOnce {
			c.stands(0, 0, 0)
			c.recovers()
			c.release(gate) // the dead worker's write, which the store must refuse
			c.stands(1, 1, 1)
			return
		}
		c.stands(1, 0, 0)
		c.addWorker()
		c.fails(c.file, atMostOnce)
		if e := c.awaitEvents(c.follow(c.eventsTopic()), 1, event.TypeFailed, struck)[0]; !e.Data.Resendable {
			c.t.Errorf("the loss is not resendable: %+v", e)
		}
		c.settled()
		c.stands(1, 0, 0)
	})
}

func TestGuaranteesWhenAnExecutorFails(t *testing.T) {
	hangsOnce := func(ctx context.Context, path string, attempt int) int {
		if path == struck && attempt == 1 {
			<-ctx.Done()
		}
		return http.StatusOK
	}
	forEachGuarantee(t, hangsOnce, func(c cell) {
		c.produce(c.file.All(0))
		c.awaitEvents(&c.hook.eventLog, 1, event.TypePublished, struck)
		c.overtake("meanwhile")
		if c.guarantee == atLeastOnce {
			c.stands(0, 1, 1)
		} else {
			c.awaitCommitted(0, 1)
			c.stands(1, 1, 1)
		}
		c.Workers()[0].Kill()

		if c.guarantee != atMostOnce {
			c.recovers()
			c.stands(1, 1, 2)
			return
		}
		c.addWorker()
		c.awaitStatus("the run to be parked", func(s api.Status) bool {
			return slices.ContainsFunc(s.Runs.Failures, func(r api.Run) bool { return r.Path == struck && r.Parked })
		})
		c.overtake("later")
		c.awaitEvents(&c.hook.eventLog, 1, event.TypePublished, "later")
		c.stands(1, 1, 1)
	})
}

func TestAtLeastOnceSurvivesTheLossOfAllCoordinatorState(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, WorkerFlags: []string{"--guarantee", atLeastOnce}})
	half := large("half.bin")
	p.produce(stripe(half, 0))
	before := p.awaitStatus("a commit watermark", func(s api.Status) bool { return len(s.Floors) == 1 && s.Floors[0].Path == half.Path })
	_, err := p.AwaitFile(p.ctx, half.Path, func(f api.File) bool { return f.Chunks.Received == half.Stripe })
	must(t, err)
	mentions(t, p.run(0, "status").Stdout, "FLOOR", p.Topic+"/0@0", half.Path)
	behind := small("behind")
	p.deliver(behind)
	p.overtake("beside")
	if got := p.committed(0); got != 0 {
		t.Fatalf("offset %d is committed, past an unfinished file", got)
	}

	node := p.Coordinators[0]
	node.Kill()
	must(t, os.RemoveAll(node.DataDir))
	must(t, node.Restart())
	p.awaitStatus("a new ledger", func(s api.Status) bool { return s.Epoch != "" && s.Epoch != before.Epoch })
	p.produce(stripe(half, 1))
	p.arrives(half, behind)
	p.caughtUp()
}

func TestThousandFilesAreWrittenOnceThroughKills(t *testing.T) {
	const files = 1000
	t.Parallel()
	p := launch(t, 2*patience, brisk(rig.Config{Coordinators: 3, Workers: 2, ProxyStore: true, CoordinatorFlags: []string{"--lease", "8s"}}))
	events := p.follow(p.eventsTopic())
	dir, content := t.TempDir(), map[string][]byte{}
	for i := range files {
		path := fmt.Sprintf("%d/%d", i%10, i)
		content[path] = random(1 + i)
		writeFile(t, dir, path, content[path])
	}

	// Each kill falls while writes are on their way, which then reach the store unreported. The
	// others go through an open gate, so that the proxy sees their answers even if their worker dies.
	open := faults.NewGate()
	open.Release()
	gates, writes := []*faults.Gate{faults.NewGate(), faults.NewGate(), faults.NewGate()}, 0
	p.Proxy.SetRule(func(r faults.Request) faults.Action {
		if r.Op != faults.OpPut || content[r.Key] == nil {
			return faults.Pass()
		}
		if writes++; writes >= files/4 {
			return faults.Hold(gates[min(writes/(files/4), len(gates))-1])
		}
		return faults.Hold(open)
	})
	sender, err := p.StartSender("sender", "send", "--wait", dir)
	must(t, err)
	replaceWorker := func() {
		p.Workers()[0].Kill()
		p.addWorker()
	}
	for i, kill := range []func(){replaceWorker, func() { p.leader().Kill() }, replaceWorker} {
		p.awaitHeld(gates[i])
		kill()
		gates[i].Release()
	}
	must(t, sender.Succeed(p.ctx))
	p.told()
	p.caughtUp()
	p.release(open)

	keys, err := p.Keys(p.ctx, "")
	must(t, err)
	if keys = slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, rig.StagingPrefix) }); len(keys) != files {
		t.Errorf("the store has %d objects, want %d", len(keys), files)
	}
	times := map[string]int{}
	for _, e := range p.exchanges(func(e faults.Exchange) bool { return wrote(e.Key)(e) }) {
		times[e.Key]++
	}
	for path, data := range content {
		p.holds(path, data)
		if p.awaitEvents(events, 1, event.TypePublished, path); times[path] != 1 {
			t.Errorf("%q was written %d times", path, times[path])
		}
	}
	if got := distinctIDs(events.all()); got != files {
		t.Errorf("there are %d distinct events, want %d", got, files)
	}
}
