package system

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// transferThrough delivers a file, and takes each step while some of it is staged, a part from
// every partition is on its way to the store, and the rest has yet to be sent.
func (p *pipeline) transferThrough(steps ...func()) {
	p.t.Helper()
	f := striped("transfer.bin", 2+len(steps)*partitions)
	p.stage(stripe(f, 0))
	next := 1
	for _, step := range steps {
		gate := p.hold(faults.OpUploadPart, f.Path)
		for range partitions {
			p.produce(stripe(f, next))
			next++
			_, err := p.Proxy.Await(p.ctx, func(e faults.Exchange) bool { return e.Part == next })
			must(p.t, err)
		}
		step()
		p.release(gate)
	}
	p.caughtUp()
	p.absent(f)
	p.produce(stripe(f, next))
	p.arrives(f)
}

func transferConfig(workers int) rig.Config {
	return rig.Config{Coordinators: 3, Workers: workers, ProxyStore: true, WorkerFlags: patientStripes}
}

func TestWorkersGo131DuringATransfer(t *testing.T) {
	p := start(t, transferConfig(1))
	p.transferThrough(func() { p.scale(3) }, func() { p.scale(1) })
}

func TestWorkerKilledDuringATransfer(t *testing.T) {
	p := start(t, transferConfig(3))
	p.transferThrough(p.Workers()[0].Kill)
}

func TestLeaderKilledDuringATransfer(t *testing.T) {
	p := start(t, transferConfig(3))
	p.transferThrough(func() { p.leader().Kill() })
	p.quiet()
}

func TestWorkersGo131DuringAMergeLongerThanTheRebalanceTimeout(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true, CoordinatorFlags: []string{"--lease", "1m"}})
	member, merger := p.members(), p.status().Workers[0].ID
	slow := large("slow.bin")
	gate := p.hold(faults.OpComplete, slow.Path)
	p.produce(slow.All(0))
	p.awaitHeld(gate)

	round := 0
	progress := func() {
		round++
		p.deliver(small(fmt.Sprint(round, "a")), small(fmt.Sprint(round, "b")), small(fmt.Sprint(round, "c")))
		p.caughtUp()
	}
	timedOut := time.Now().Add(2*sessionTimeout + time.Second)
	p.scale(3)
	three := p.members()
	for progress(); time.Now().Before(timedOut); {
		progress()
	}
	if now := p.members(); !slices.Equal(slices.Sorted(slices.Values(now)), slices.Sorted(slices.Values(three))) {
		t.Errorf("the group's members went from %q to %q by themselves", three, now)
	}
	p.scale(1)
	progress()
	if now := p.members(); !slices.Equal(now, member) {
		t.Errorf("the merging worker was member %q and is now %q", member, now)
	}
	if got := p.reaches(slow, api.Merging).Worker; got != merger {
		t.Errorf("the merge went from %s to %q", merger, got)
	}
	p.release(gate)
	p.arrives(slow)
	p.quiet()
}

func TestSIGTERMLeavesTheGroupAndHandsBackLeases(t *testing.T) {
	// Neither the lease nor the session can run out within the test.
	p := start(t, rig.Config{
		Workers: 1, ProxyStore: true,
		CoordinatorFlags: []string{"--lease", "1h"}, WorkerFlags: []string{"--session-timeout", "5m"},
	})
	f := large("merging.bin")
	gate := p.hold(faults.OpHead, f.Path) // a merge begins with a HEAD request
	p.produce(f.All(0))
	p.awaitHeld(gate)

	must(t, p.Workers()[0].Stop(stopLimit))
	if members := p.members(); len(members) > 0 {
		t.Errorf("the group still has %q", members)
	}
	if workers := p.status().Workers; len(workers) > 0 {
		t.Errorf("the status still has %+v", workers)
	}
	p.release(gate)
	p.absent(f)
	p.addWorker()
	p.arrives(f)
	p.quiet()
}

func TestWorkerThatDisagreesOnThePipelineIsRefused(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	elsewhere := "s3://" + p.Bucket + "/elsewhere"
	mentions(t, p.run(1, "worker", "--dest", elsewhere).Stderr, "another pipeline", "--dest", elsewhere)
	mentions(t, p.run(1, "worker", "--group", "other").Stderr, "another pipeline", "--group", `"other"`, p.Group)
	p.deliver(small("after"))
}
