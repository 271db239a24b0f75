package system

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

func TestStalledSmallFileOnAStoreThatFencesNoPut(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{IgnoreCondition: true, IgnoreExpiry: true}, rig.Config{Workers: 1})
	stale, older, newer := p.Workers()[0], small("report"), small("report")
	gate, held, upload := faults.NewGate(), false, ""
	p.Proxy.SetRule(func(r faults.Request) faults.Action {
		switch commits := r.Key == older.Path && (r.Op == faults.OpPut || r.Op == faults.OpComplete); {
		case commits && !held:
			held, upload = true, r.UploadID
			return faults.Hold(gate)
		case r.Op == faults.OpComplete && r.UploadID == upload: // or the held request would need no fence
			return faults.Refuse(http.StatusServiceUnavailable, "SlowDown")
		}
		return faults.Pass()
	})
	p.produce(older.All(0))
	p.awaitHeld(gate)
	stale.Kill()
	p.addWorker()
	p.deliver(newer)
	p.release(gate)
	p.holds(newer.Path, newer.Data)
	p.quiet()
}

func TestEmptyAndStagedSmallFilesOnAStoreLikeGarage(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{IgnoreCondition: true, RejectEmptyPart: true}, rig.Config{Workers: 1})
	staged := rig.NewFile("staged", random(300_000), 100_000)
	p.stage(staged.Records(0, 0, 1))
	p.produce(staged.Records(0, 2))
	p.deliver(rig.NewFile("empty", nil, 100_000))
	p.arrives(staged)
	p.quiet()
}

func TestSmallFilesArriveOnceThePolicyDeniesPresigning(t *testing.T) {
	var policy atomic.Bool
	p := startOnImitation(t, faults.Quirks{Deny: func(_ string, r faults.Request) bool { return policy.Load() && r.Presigned }}, rig.Config{Workers: 1})
	p.deliver(small("before"))
	policy.Store(true)
	p.deliver(small("before"), small("after"), rig.NewFile("empty", nil, 100_000))
	p.quiet()
	hasRows(t, p.run(0, "doctor").Stdout, "ok conditional writes .* denies presigned requests")
}

func TestUnsafeStoreIsRefusedByWorkerReceiverAndDoctor(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{IgnoreCRC: ignoresCRC, IgnoreMD5: true, OpaqueETags: true}, rig.Config{})
	const cause, flag = "accepts a write whose checksum is wrong", "--s3-accept-unsafe"
	mentions(t, p.run(1, "worker").Stderr, cause, flag)
	mentions(t, p.run(1, "receive", "--state-dir", t.TempDir(), "s3://"+p.Bucket).Stderr, cause, flag)
	mentions(t, p.run(1, "doctor").Stdout, cause, flag)

	p.addWorker(flag)
	p.deliver(small("one part"), large("parts"))
	mentions(t, p.awaitFindings("P1 (whole files) is weaker on this store"), cause)
	hasRows(t, p.run(0, "doctor", flag).Stdout, "warn checksums .* P1 is weaker")
}

func TestRunningWorkerStopsOnceItsTrialFindsTheStoreUnsafe(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{IgnoreAbort: true}, rig.Config{})
	p.disturb(accessDenied, func(r faults.Request) bool { return r.Op == faults.OpTrial })
	worker := p.addWorker()
	p.awaitFindings(weakerP2)
	p.clearFaults()
	if err := worker.Succeed(p.ctx); err == nil {
		t.Error("the worker ended without an error")
	}
	mentions(t, worker.Stderr(), "goes on with an aborted upload", "--s3-accept-unsafe")
}

func TestCleanupLeavesAnotherProgramsUploadAlone(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	f, core := large("shared"), minio.Core{Client: p.Store}
	p.deliver(small("first"))
	time.Sleep(4 * time.Second) // the upload must be younger than the worker by more than the precision of the store's dates
	theirs, err := core.NewMultipartUpload(p.ctx, p.Bucket, f.Path, minio.PutObjectOptions{})
	must(t, err)
	part, err := core.PutObjectPart(p.ctx, p.Bucket, f.Path, theirs, 1, strings.NewReader("theirs"), 6, minio.PutObjectPartOptions{})
	must(t, err)

	p.deliver(f)
	p.awaitOutput(p.Workers()[0].Process, 1, "another program's upload")
	_, err = core.CompleteMultipartUpload(p.ctx, p.Bucket, f.Path, theirs, []minio.CompletePart{{PartNumber: 1, ETag: part.ETag}}, minio.PutObjectOptions{})
	must(t, err)
	p.holds(f.Path, []byte("theirs"))
}
