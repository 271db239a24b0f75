package system

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

const smallDisk = 40 << 20

func (p *pipeline) produceStripes(f *rig.File) {
	for number := range (f.Count() + int(f.Stripe) - 1) / int(f.Stripe) {
		p.produce(stripe(f, number))
	}
}

// onSmallDisk tests a receiver, and a worker that stages in its directory. The disk has 40 MiB.
func onSmallDisk(t *testing.T, test func(*testing.T, *pipeline, *rig.Process)) {
	t.Parallel()
	options, memory := fmt.Sprintf("-t tmpfs -o size=%d", smallDisk), []string{"--memory", "32MiB"}
	t.Run("receiver", func(t *testing.T) {
		r := newReceiver(t, rig.Config{Directory: true})
		r.deliverInto(r.mount(options))
		r.start(memory...)
		test(t, r.pipeline, r.process)
	})
	t.Run("worker", func(t *testing.T) {
		p := start(t, rig.Config{Directory: true})
		w, err := p.AddWorkerUnder(mountWrapper(t, options, p.Directory), append(memory, "--staging", "file://"+p.Directory+"/.chunkline/staging")...)
		must(t, err)
		must(t, p.AwaitWorkers(p.ctx, 1))
		p.Directory = fmt.Sprintf("/proc/%d/root%s", w.PID(), p.Directory)
		test(t, p, w.Process)
	})
}

func TestOnlyTheFileThatDoesNotFitWaits(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, p *pipeline, process *rig.Process) {
		big := striped("big", 11) // more than the disk, and than the memory
		p.produceStripes(big)
		p.deliver(small("little"), large("medium"))
		p.awaitOutput(process, 1, `waits in Kafka" path=big`)
		p.awaitProblem(`"big": stage the file: no space left on device`)
		mentions(t, p.reaches(big, api.Merging).Reason, "no space left on device")
		p.awaitNoLeftovers()

		mountPoint := strings.TrimSuffix(p.Directory[strings.Index(p.Directory, "/root/")+len("/root"):], "/incoming")
		remount, err := p.Spawn("remount", "nsenter", nil, "--target", fmt.Sprint(process.PID()), "--user", "--mount", "--preserve-credentials",
			"mount", "-o", "remount,size=128m", mountPoint)
		must(t, err)
		if result, err := remount.Result(p.ctx); err != nil || result.Status != 0 {
			t.Fatalf("the disk did not grow: %+v (error: %v)", result, err)
		}
		p.arrives(big)
		p.awaitNoLeftovers()
		if strings.Contains(process.Stderr(), "lost or damaged") {
			t.Error("the log speaks of damage")
		}
	})
}

func TestImageThatIsMostlyZerosFitsASmallDisk(t *testing.T) {
	onSmallDisk(t, func(t *testing.T, p *pipeline, _ *rig.Process) {
		image := striped("image", 11)
		clear(image.Data[1<<20:])
		p.produceStripes(image)
		p.arrives(image)
		if taken := p.stat(image.Path).Sys().(*syscall.Stat_t).Blocks * 512; taken > 2<<20 {
			t.Errorf("the file takes %d bytes", taken)
		}
	})
}

func TestReceiveKeepsALargeFileForAFolderThatIsNotWritable(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	if os.Geteuid() == 0 {
		setpriv, err := exec.LookPath("setpriv")
		if err != nil {
			t.Skip(err)
		}
		r.wrapper = []string{setpriv, "--bounding-set", "-dac_override"}
	}
	locked, f := filepath.Join(r.Directory, "locked"), large("locked/big")
	must(t, os.Mkdir(locked, 0o555))
	r.start()
	r.produceStripes(f)
	r.awaitReadiness(r.server, http.StatusServiceUnavailable, "permission at the destination")
	mentions(t, r.reaches(f, api.Merging).Reason, "permission denied")
	for partition := range int32(2) { // so only the staged data can deliver it
		r.deleteRecords(partition, int64(len(stripe(f, int(partition)))))
	}
	must(t, os.Chmod(locked, 0o755))
	r.arrives(f)
}
