package system

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

// onMount starts a worker in a mount namespace of its own, with a new file
// system at the pipeline's directory.
func (p *pipeline) onMount(options string) *rig.Worker {
	p.t.Helper()
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		p.t.Skip(err)
	}
	wrapper := []string{unshare, "--map-root-user", "--mount", "sh", "-c", `mount ` + options + ` none "$0" && exec "$@"`, p.Directory}
	if out, err := exec.Command(unshare, append(wrapper[1:], "true")...).CombinedOutput(); err != nil {
		p.t.Skipf("mounting is not permitted here: %v: %s", err, out)
	}
	w, err := p.AddWorkerUnder(wrapper)
	must(p.t, err)
	return w
}

func TestFullDiskPausesAndRecovers(t *testing.T) {
	// tmpfs has had users' extended attributes since Linux 6.6.
	var major, minor int
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	if _, err := fmt.Sscanf(string(release), "%d.%d", &major, &minor); err != nil || major*1000+minor < 6006 {
		t.Skip("needs Linux 6.6")
	}
	p := start(t, rig.Config{Directory: true})
	w := p.onMount("-t tmpfs -o size=8m")
	must(t, p.AwaitWorkers(p.ctx, 1))
	p.Directory = fmt.Sprintf("/proc/%d/root%s", w.PID(), p.Directory)
	filler := filepath.Join(p.Directory, "filler")
	if os.WriteFile(filler, make([]byte, 8<<20), 0o644) == nil {
		t.Fatal("the disk is not full")
	}

	little, big := small("little"), large("big")
	p.produce(little.All(0), big.All(1))
	p.awaitReadiness(w.Server, http.StatusServiceUnavailable, "no space left on device")
	// More often than a refusal would take to fail them.
	for _, f := range []*rig.File{little, big} {
		p.await("four tries of "+f.Path, func() error {
			if n := strings.Count(w.Stderr(), "path="+f.Path+" "); n < 4 {
				return fmt.Errorf("there have been %d", n)
			}
			return nil
		})
		mentions(t, p.reaches(f, api.Merging).Reason, "no space left on device")
	}
	p.absent(little, big)

	must(t, os.Truncate(filler, 7<<20))
	p.arrives(little) // the other still does not fit
	must(t, os.Remove(filler))
	p.arrives(big)
	p.quiet()
}

func TestFileSystemWithoutAttributesIsRefused(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	result, err := p.onMount("-t ramfs").Result(p.ctx)
	must(t, err)
	if mentions(t, result.Stderr, "no extended attributes"); result.Status != 1 || p.status().Pipeline != nil {
		t.Errorf("the worker ended with status %d, and the pipeline is %+v", result.Status, p.status().Pipeline)
	}
}
