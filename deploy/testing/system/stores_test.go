package system

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

const (
	weakerP2 = "P2 (never an older file) is weaker on this store"
	weakerP6 = "P6 (nothing left behind) is weaker on this store"
)

var ignoresCRC = []faults.Op{faults.OpPut, faults.OpUploadPart}

// startOnImitation is start with the fault proxy before a store that has quirks and calls itself nginx.
func startOnImitation(t *testing.T, quirks faults.Quirks, c rig.Config) *pipeline {
	t.Helper()
	return start(t, onImitation(t, quirks, c))
}

func onImitation(t *testing.T, quirks faults.Quirks, c rig.Config) rig.Config {
	t.Helper()
	store := servers.S3
	imitation, err := faults.Imitate(store.Endpoint, store.AccessKey, store.SecretKey, store.Region, quirks)
	must(t, err)
	t.Cleanup(imitation.Close)
	c.Services, c.ProxyStore = &services.Set{Kafka: servers.Kafka, S3: store.Via(imitation.URL)}, true
	return c
}

// awaitFindings waits until the only worker has just these warnings, and returns what it says of the store.
func (p *pipeline) awaitFindings(warnings ...string) string {
	p.t.Helper()
	status := p.awaitStatus("the worker's findings", func(s api.Status) bool {
		return len(s.Workers) == 1 && len(s.Workers[0].Store) > 0 && slices.Equal(s.Workers[0].Warnings, warnings)
	})
	return strings.Join(status.Workers[0].Store, "\n")
}

// damageOnce flips a byte in the first write of each kind to each path, and leaves other requests to the rule.
func (p *pipeline) damageOnce(others faults.Rule) {
	damaged := map[string]bool{}
	p.Proxy.SetRule(func(r faults.Request) faults.Action {
		isWrite := r.Op == faults.OpPut || r.Op == faults.OpUploadPart
		if !isWrite || strings.HasPrefix(r.Key, rig.StagingPrefix) || damaged[r.Key] {
			return others(r)
		}
		damaged[r.Key] = true
		return faults.FlipRequest(500)
	})
}

func (p *pipeline) refusedAsDamaged(files ...*rig.File) {
	p.t.Helper()
	for _, f := range files {
		flipped := p.exchanges(func(e faults.Exchange) bool { return e.Key == f.Path && e.Fault == faults.FaultFlipRequest })
		if len(flipped) != 1 || flipped[0].Status != http.StatusBadRequest {
			p.t.Errorf("the damaged writes of %q were answered so: %+v", f.Path, flipped)
		}
	}
}

func TestWriteDamagedOnItsWayToAStoreThatIgnoresCRCs(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{IgnoreCRC: ignoresCRC}, rig.Config{Workers: 1})
	p.damageOnce(func(faults.Request) faults.Action { return faults.Pass() })
	files := []*rig.File{small("one put"), large("parts")}
	p.deliver(files...)
	p.refusedAsDamaged(files...)
	mentions(t, p.awaitFindings(), "P1 (whole files) holds. The store does not check CRC-64/NVME", "Content-MD5", "P2 (never an older file) holds")
	hasRows(t, p.run(0, "doctor").Stdout, "ok checksums .* P1 holds.*Content-MD5", "ok conditional writes .* P2 holds")
	p.quiet()
}

func TestOlderGenerationAfterTheLedgerIsLostOnAStoreWithoutConditions(t *testing.T) {
	t.Parallel()
	for finding, quirks := range map[string]faults.Quirks{
		"ignores conditional writes": {IgnoreCondition: true},
		"refuses conditional writes": {RejectCondition: true},
	} {
		t.Run(finding, func(t *testing.T) {
			p := startOnImitation(t, quirks, rig.Config{Workers: 1})
			older, newer := []*rig.File{small("one put"), large("parts")}, []*rig.File{small("one put"), small("parts")}
			p.deliver(newer...)
			p.finished()

			p.scale(0)
			p.wipe(p.Coordinators...)
			p.scale(1)
			for i, f := range older {
				p.produce(f.All(int32(i)))
				_, err := p.AwaitFile(p.ctx, f.Path, func(got api.File) bool { return got.State != api.Receiving && got.State != api.Merging })
				must(t, err)
				p.holds(f.Path, newer[i].Data)
				p.written(f.Path, 1)
			}
			p.deliver(small("one put"))

			mentions(t, p.awaitFindings(), "P1 (whole files) holds", finding, "goes by an upload")
			hasRows(t, p.run(0, "doctor").Stdout, "ok conditional writes .* P2 holds. The store "+finding)
			p.quiet()
		})
	}
}

func TestStoreThatWantsAnUnquotedETag(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{UnquotedIfMatch: true}, rig.Config{Workers: 1})
	p.deliver(small("report"))
	p.deliver(small("report"))
	last := p.exchanges(wrote("report"))[1]
	if etag := last.Header.Get("If-Match"); etag == "" || strings.Contains(etag, `"`) {
		t.Errorf("the object was replaced with the condition %q", etag)
	}
	mentions(t, p.awaitFindings(), "P2 (never an older file) holds")
}

// The worker has no temporary directory either, as in a container with a read-only root.
func TestWorkerThatMayNotTryTheStoreIsCautiousUntilItMay(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{IgnoreCRC: ignoresCRC}, rig.Config{})
	p.damageOnce(func(r faults.Request) faults.Action {
		if r.Op == faults.OpTrial {
			return faults.Refuse(http.StatusForbidden, "AccessDenied")
		}
		return faults.Pass()
	})
	_, err := p.AddWorkerUnder([]string{"env", "TMPDIR=" + filepath.Join(p.Dir, "absent")})
	must(t, err)
	mentions(t, p.awaitFindings(weakerP2), "could not be tested", "AccessDenied")

	onePut, parts := rig.NewFile("one put", random(300_000), 100_000), large("parts")
	p.stage(onePut.Records(0, 0, 1), parts.Records(0, 0, 1)) // so that both are merged from segments
	p.produce(onePut.Records(0, 2), parts.All(0)[2:])
	p.arrives(onePut, parts)
	p.refusedAsDamaged(onePut, parts)

	p.clearFaults()
	mentions(t, p.awaitFindings(), "P1 (whole files) holds", "P2 (never an older file) holds")
}

func TestLiveUploadThatIsListedUnderChangingIDsIsNotAborted(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{AliasUploads: true}, rig.Config{Workers: 1, WorkerFlags: patientStripes})
	first, second := large("file.bin"), large("file.bin")
	// The path's uploads are listed after a large file, and by then the next one has its own.
	gate := p.hold(faults.OpListUploads, "")
	p.deliver(first)
	p.awaitHeld(gate)
	p.stage(stripe(second, 0))
	p.release(gate)
	p.produce(stripe(second, 1))
	p.arrives(second)
	if aborts, uploads := p.Proxy.Count(faults.OpAbort), p.Proxy.Count(faults.OpCreateUpload); aborts > 0 || uploads != 2 {
		t.Errorf("%d uploads were opened for two files, and %d aborted", uploads, aborts)
	}
	mentions(t, p.awaitFindings(weakerP6), "lifecycle rule")
}

func TestConsumerDeletesAPathWhileItsUploadIsOpen(t *testing.T) {
	p := startOnImitation(t, faults.Quirks{DeleteVoidsUploads: true}, rig.Config{Workers: 1, WorkerFlags: patientStripes})
	first, second := small("file.bin"), large("file.bin")
	p.deliver(first)
	p.stage(stripe(second, 0))
	p.remove(first)
	p.produce(stripe(second, 1))
	p.arrives(second)
	p.written(second.Path, 3) // of which one was answered with 200 and made no object
	p.quiet()
}

func TestCompleteThatOutlivesItsAbortIsUndone(t *testing.T) {
	t.Parallel()
	// The limit allows for the second recheck, should the first come before the stale write.
	// A request that has begun is past the check of its signature's expiry.
	p := launch(t, 2*patience, brisk(onImitation(t, faults.Quirks{IgnoreExpiry: true}, rig.Config{Workers: 1})))
	stale, first, second := p.Workers()[0], large("report"), small("report")
	gate := p.hold(faults.OpComplete, first.Path)
	p.produce(first.All(0))
	p.awaitHeld(gate)
	stale.Kill()
	upload := p.exchanges(func(e faults.Exchange) bool { return e.Fault == faults.FaultHold })[0].UploadID
	// To the next worker the upload is gone, though the store is still completing it.
	p.disturb(faults.Refuse(http.StatusNotFound, "NoSuchUpload"), func(r faults.Request) bool { return r.UploadID == upload })

	p.produce(second.All(0))
	p.addWorker()
	p.arrives(second)
	before := len(p.exchanges(wrote(second.Path)))
	p.release(gate)
	p.await("the newer generation to be written again", func() error {
		if len(p.exchanges(wrote(second.Path))) < before+2 {
			return errors.New("the path has not had both the stale write and a later one")
		}
		return nil
	})
	p.arrives(second)
}
