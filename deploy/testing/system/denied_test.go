package system

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

var accessDenied = faults.Refuse(http.StatusForbidden, "AccessDenied")

func isWrite(r faults.Request) bool {
	return slices.Contains([]faults.Op{faults.OpPut, faults.OpCreateUpload, faults.OpUploadPart, faults.OpComplete, faults.OpAbort}, r.Op)
}

func (p *pipeline) forbid(path string) {
	p.disturb(accessDenied, func(r faults.Request) bool { return isWrite(r) && r.Key == path })
}

// keepWriting delivers one file after another until stop is called. Only such
// writes show that a denial is of one path, and is no outage.
func (p *pipeline) keepWriting() (stop func()) {
	stopped := make(chan struct{})
	var writing errgroup.Group
	writing.Go(func() error {
		for i := 0; ; i++ {
			f := small(fmt.Sprint("allowed/", i))
			if err := p.Produce(p.ctx, f.All(0)...); err != nil {
				return err
			}
			if _, err := p.AwaitState(p.ctx, f.Path, api.Published); err != nil {
				return err
			}
			select {
			case <-stopped:
				return nil
			default:
			}
		}
	})
	return func() {
		p.t.Helper()
		close(stopped)
		must(p.t, writing.Wait())
	}
}

// failsAlone waits until a file that the store denies has failed, while others are written.
func (p *pipeline) failsAlone(f *rig.File) {
	p.t.Helper()
	stop := p.keepWriting()
	p.fails(f, "the store refuses the path", "AccessDenied")
	stop()
}

// outlastsDenials waits until a path's merge has been denied more often than
// would fail it for any other refusal.
func (p *pipeline) outlastsDenials(worker *rig.Worker, path string) {
	p.t.Helper()
	p.awaitOutput(worker.Process, 5, "task=KIND_MERGE path="+path+" ")
	file, err := p.AwaitState(p.ctx, path, api.Merging)
	must(p.t, err)
	mentions(p.t, file.Reason, "AccessDenied")
}

func TestDenialOfEveryWriteIsAnOutage(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	worker, begun := p.Workers()[0], large("begun")
	p.deliver(small("replaced"))
	p.stage(stripe(begun, 0))

	p.disturb(accessDenied, func(r faults.Request) bool { return isWrite(r) && !strings.HasPrefix(r.Key, rig.StagingPrefix) })
	files := []*rig.File{small("new"), small("replaced"), large("parts"), begun}
	p.produce(files[0].All(0), files[1].All(0), files[2].All(1), stripe(begun, 1))
	dir, data := t.TempDir(), random(100)
	writeFile(t, dir, "awaited", data)
	sender, err := p.StartSender("sender", "send", "--wait", dir)
	must(t, err)
	for _, path := range []string{"new", "replaced", "parts", "begun", "awaited"} {
		p.outlastsDenials(worker, path)
	}
	mentions(t, p.run(0, "status").Stdout, "5 merging", "0 failed", "permission at the destination", "AccessDenied")
	p.awaitReadiness(worker.Server, http.StatusServiceUnavailable, "permission at the destination")

	p.clearFaults()
	p.arrives(files...)
	must(t, sender.Succeed(p.ctx))
	p.holds("awaited", data)
	p.quiet()
	p.awaitReadiness(worker.Server, http.StatusOK, "")
	p.awaitStatus("no problem", func(s api.Status) bool { return len(s.Problems) == 0 && s.Files.Failed == 0 })
}

func TestDeniedPathFailsOnlyOnceOthersAreWritten(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Workers: 1, ProxyStore: true})
		f := s.file("forbidden")
		p.forbid(f.Path)
		p.produce(f.All(0))
		p.outlastsDenials(p.Workers()[0], f.Path)
		p.failsAlone(f)
		p.absent(f)
	})
}

func TestDeniedCleaningIsLoggedAndIsNoOutage(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	p.disturb(accessDenied, func(r faults.Request) bool { return r.Op == faults.OpListUploads })
	p.deliver(large("parts"))
	worker := p.Workers()[0]
	p.awaitOutput(worker.Process, 2, "task=KIND_CLEANUP")
	if log := worker.Stderr(); strings.Contains(log, "waiting for permission") {
		t.Errorf("the worker reports an outage:\n%s", log)
	}
	p.clearFaults()
}
