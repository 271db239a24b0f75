package system

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

func TestFinalWriteHeldUntilTheNextGenerationIsPublished(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, ProxyStore: true})
		stale, first := p.Workers()[0], s.file("report")
		gate := p.hold(s.write, first.Path)
		p.produce(first.All(0))
		p.awaitHeld(gate)
		must(t, stale.Freeze())
		held := func() faults.Exchange {
			return p.exchanges(func(e faults.Exchange) bool { return e.Fault == faults.FaultHold })[0]
		}
		// Were the next worker to complete the same upload, the held request would need no fence.
		upload := held().UploadID
		p.disturb(faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), func(r faults.Request) bool {
			return r.Op == faults.OpComplete && r.UploadID == upload
		})

		p.addWorker()
		second := s.file(first.Path)
		p.deliver(second)
		p.release(gate)
		// The answer proves nothing: versitygw says 200 to any Complete on a key that has an object.
		if held().Status == 0 {
			t.Error("the store never answered the held write")
		}
		p.holds(second.Path, second.Data)

		must(t, stale.Thaw())
		p.scale(2)
		p.quiet()
		p.arrives(second)
	})
}

func TestCompleteAnswered503Then200WithAnError(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	f, gate := large("file.bin"), faults.NewGate()
	failures := []faults.Action{faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), faults.ErrorIn200("InternalError")}
	p.Proxy.SetRule(func(r faults.Request) (action faults.Action) {
		switch {
		case r.Op != faults.OpComplete:
		case len(failures) > 0:
			action, failures = failures[0], failures[1:]
		default:
			action = faults.Hold(gate)
		}
		return action
	})
	p.produce(f.All(0))
	p.awaitHeld(gate)
	p.reaches(f, api.Merging)
	p.absent(f)
	p.release(gate)
	p.arrives(f)
	p.quiet()
}

func TestCompleteSucceedsAndItsReplyIsLost(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	p.deliver(small("file.bin"))
	p.Proxy.ResetLog()
	action := faults.DropReply()
	p.Proxy.SetRule(func(r faults.Request) (now faults.Action) {
		if r.Op == faults.OpComplete {
			now, action = action, faults.Refuse(http.StatusNotFound, "NoSuchUpload")
		}
		return now
	})
	f := large("file.bin")
	p.deliver(f)
	p.quiet()
	p.written(f.Path, 1)
}

func TestNoSuchUploadOverAnOlderObjectIsNoSuccess(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	p.deliver(large("file.bin"))
	var lost string
	p.disturb(faults.Refuse(http.StatusNotFound, "NoSuchUpload"), func(r faults.Request) bool {
		if r.Op == faults.OpComplete && lost == "" {
			lost = r.UploadID
		}
		return r.Op == faults.OpComplete && r.UploadID == lost
	})
	p.deliver(large("file.bin"))
	p.quiet()
	p.written("file.bin", 2)
}

func TestWorkerDiesBetweenPublishingAndReporting(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, ProxyStore: true})
		f, completed := s.file("file.bin"), false
		// The worker cannot report, since it learns neither from the reply nor from a HEAD request.
		p.disturb(faults.DropReply(), func(r faults.Request) bool {
			completed = completed || r.Op == faults.OpComplete
			return r.Key == f.Path && (r.Op == s.write || completed)
		})
		p.produce(f.All(0))
		_, err := p.Proxy.Await(p.ctx, wrote(f.Path))
		must(t, err)
		p.Workers()[0].Kill()
		p.holds(f.Path, f.Data)
		if got := p.status().Files.Published; got != 0 {
			t.Fatal("the worker reported before it died")
		}

		p.clearFaults()
		p.addWorker()
		p.arrives(f)
		p.caughtUp()
		p.written(f.Path, 1)
	})
}

func TestLeaderCutOffWhileWorkersReachIt(t *testing.T) {
	p := start(t, rig.Config{
		Coordinators: 3, Partitions: 1, ProxyPeers: true, ProxyStore: true,
		CoordinatorFlags: []string{"--election-timeout", "2s"},
	})
	old := p.leader()
	loyal := p.addWorker("--coordinators", old.URL)
	leased, later := large("leased.bin"), small("later.bin")
	gate := p.hold(faults.OpHead, leased.Path)
	p.produce(leased.All(0))
	p.awaitHeld(gate)
	holder := p.reaches(leased, api.Merging).Worker

	p.Peers.Isolate(old.ID)
	p.produce(later.All(0))
	p.release(gate)
	p.awaitReadiness(old.Server, http.StatusServiceUnavailable, "leader")
	p.awaitReadiness(loyal.Server, http.StatusServiceUnavailable, "coordinators")

	// The lease is not renewed, so a worker on the majority's side gets it. That one goes past
	// the proxy, which thus sees only what the old leader allows.
	var majority []string
	for _, c := range slices.DeleteFunc(slices.Clone(p.Coordinators), func(c *rig.Coordinator) bool { return c == old }) {
		majority = append(majority, c.URL)
	}
	p.addWorker("--coordinators", strings.Join(majority, ","), "--s3-endpoint", servers.S3.Endpoint)
	if got := p.reaches(leased, api.Published).Worker; got == holder {
		t.Errorf("%s published through a leader without a quorum", got)
	}
	p.written(leased.Path, 0)
	p.written(later.Path, 0)

	p.Peers.Heal(old.ID)
	p.awaitReadiness(loyal.Server, http.StatusOK, "")
	p.arrives(leased, later)
	p.quiet()
}

// The new ledger knows nothing of the upload, and so aborts none before it publishes.
func TestCompleteHeldAcrossTheLossOfTheLedger(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	stale, older, newer := p.Workers()[0], large("report"), small("report")
	gate := p.hold(faults.OpComplete, older.Path)
	p.produce(older.All(0))
	p.awaitHeld(gate)
	p.caughtUp()
	stale.Kill()
	p.wipe(p.Coordinators...)
	p.disturb(faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), func(r faults.Request) bool { return r.Op == faults.OpListUploads })
	p.addWorker()
	p.deliver(newer)
	p.release(gate)
	p.holds(newer.Path, newer.Data)
}
