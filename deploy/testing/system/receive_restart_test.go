package system

import (
	"os"
	"path/filepath"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestReceiveResumesAfterSIGKILL(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	r.start(patientStripes...)
	f := striped("large", 3)
	r.stage(stripe(f, 0), stripe(f, 1))
	uploads, err := filepath.Glob(filepath.Join(r.Directory, ".chunkline/uploads/*.part"))
	if len(uploads) != 1 {
		t.Fatalf("the directory has %q, want one upload (error: %v)", r.leftovers(), err)
	}
	upload, err := os.Stat(uploads[0])
	must(t, err)
	r.process.Kill()
	r.absent(f)
	for partition := range int32(2) {
		r.deleteRecords(partition, r.committed(partition))
	}

	r.produce(stripe(f, 2))
	r.start()
	r.arrives(f)
	if !os.SameFile(upload, r.stat(f.Path)) {
		t.Error("the file was copied, and not renamed from its upload")
	}
	r.awaitNoLeftovers()
}

// losesItsState checks that a receiver without its state directory reads the topic again,
// and writes only what is missing.
func (r *receiver) losesItsState() {
	r.start()
	older, newer, big, taken, half := small("a"), small("a"), large("big"), small("taken"), large("half")
	r.deliver(newer, big, taken)
	r.stage(stripe(half, 0))
	before := map[string]os.FileInfo{newer.Path: r.stat(newer.Path), big.Path: r.stat(big.Path)}
	r.stop()
	must(r.t, os.RemoveAll(r.stateDir))
	must(r.t, os.Remove(filepath.Join(r.Directory, taken.Path)))

	// Only the file itself can now tell that the older generation is older.
	r.deleteRecords(0, int64(newer.Count()))
	r.produce(older.All(0), stripe(half, 1))
	r.start()
	r.reaches(older, api.Superseded)
	r.holds(newer.Path, newer.Data)
	r.arrives(big, taken, half)
	for path, info := range before {
		if !os.SameFile(info, r.stat(path)) {
			r.t.Errorf("%s was written again", path)
		}
	}
	r.awaitNoLeftovers()
}

func TestReceiveWithoutItsStateRewritesNothing(t *testing.T) {
	newReceiver(t, rig.Config{Directory: true}).losesItsState()
}

func TestReceiveFromNow(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	old, oldBeside, first, meanwhile := small("old"), small("old-beside"), small("first"), small("meanwhile")
	r.produce(old.All(0), oldBeside.All(1))
	r.start("--from", "now")
	r.deliver(first)
	r.stop()
	r.produce(meanwhile.All(1)) // of which the receiver has yet to read a record
	r.start("--from", "now")
	r.arrives(meanwhile)
	r.stop()

	last := small("last")
	r.produce(last.All(2))
	r.start() // the flag counts only at the first start
	r.arrives(last)
	if files, err := r.Files(r.ctx); len(files) != 3 {
		t.Errorf("the ledger has %+v (error: %v)", files, err)
	}
	r.absent(old, oldBeside)
}

func TestReceiveFromNowCountsOnceForADestination(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]rig.Config{"directory": {Directory: true}, "bucket": {}} {
		t.Run(name, func(t *testing.T) {
			r := newReceiver(t, c)
			old, meanwhile := small("old"), small("meanwhile")
			r.produce(old.All(0))
			r.start("--from", "now")
			r.stop()
			r.produce(meanwhile.All(0))
			must(t, os.RemoveAll(r.stateDir))
			r.start("--from", "now")
			r.arrives(meanwhile)
			r.absent(old)
		})
	}
}

func TestReceiveTakesChangedFlags(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	r.start()
	taken, half := small("taken"), large("half")
	r.deliver(taken)
	r.stage(stripe(half, 0))
	r.stop()
	must(t, os.Remove(filepath.Join(r.Directory, taken.Path)))

	h := newHook(t, accept)
	r.Group += "-renamed"
	r.start(h.flags("--guarantee", atLeastOnce)...)
	r.produce(stripe(half, 1))
	r.arrives(half)
	r.awaitOutput(r.process, 1, "the settings have changed")
	r.told()
	if p := r.status().Pipeline; p.Guarantee != atLeastOnce || p.Group != r.Group || len(h.runs(half.Path)) == 0 {
		t.Errorf("the pipeline is %+v, and the webhook got %+v", p, h.all())
	}
	r.absent(taken)
	r.awaitNoLeftovers()
}

func TestReceiveCancelsWhatANewFilterLeavesOut(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	r.start()
	kept, unwanted := large("kept"), large("unwanted")
	r.stage(stripe(kept, 0))
	r.stage(stripe(unwanted, 0))
	r.stop()

	r.start("--exclude", unwanted.Path)
	r.awaitOutput(r.process, 1, "cancelling a half-received file")
	r.produce(stripe(unwanted, 1))
	r.produce(stripe(kept, 1))
	r.arrives(kept)
	r.awaitOutput(r.process, 1, "skipped "+unwanted.Path)
	r.awaitNoLeftovers()
	r.absent(unwanted)
}

func TestReceiveRefusesAReplacedDirectory(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	r.start()
	half := large("half")
	r.stage(stripe(half, 0))
	r.stop()
	r.produce(stripe(half, 1))

	must(t, os.RemoveAll(r.Directory))
	r.exits(r.spawn(), "mount the destination")
	must(t, os.Mkdir(r.Directory, 0o755)) // a mount point with nothing mounted
	r.exits(r.spawn(), "is not the directory that this receiver has been writing to", "--new-directory")
	r.absent(half)

	r.start("--new-directory")
	r.arrives(half)
	r.stop()
	r.start()
	r.deliver(small("later"))
}
