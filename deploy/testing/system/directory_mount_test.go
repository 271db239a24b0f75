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

// mountWrapper returns a command that executes its further arguments in a mount namespace
// of their own, with a new file system at dir.
func mountWrapper(t *testing.T, options, dir string) []string {
	t.Helper()
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		t.Skip(err)
	}
	wrapper := []string{unshare, "--map-root-user", "--mount", "sh", "-c", `mount ` + options + ` none "$0" && exec "$@"`, dir}
	if out, err := exec.Command(unshare, append(wrapper[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("mounting is not permitted here: %v: %s", err, out)
	}
	return wrapper
}

func TestFullDiskPausesAndRecovers(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	w, err := p.AddWorkerUnder(mountWrapper(t, "-t tmpfs -o size=8m", p.Directory))
	must(t, err)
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
