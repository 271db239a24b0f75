package system

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// startOnAzurite is start with a container in place of the bucket, behind the proxy.
func startOnAzurite(t *testing.T, c rig.Config) *pipeline {
	t.Helper()
	if kind, _ := services.Selected(); kind != services.Real {
		t.Skip("Azurite runs with " + services.EnvServices + "=real")
	}
	t.Parallel()
	azurite, err := services.StartAzurite(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(azurite.Stop)
	c.Services, c.ProxyStore = &services.Set{Kafka: servers.Kafka, Azure: azurite}, true
	return launch(t, patience, brisk(c))
}

func (p *pipeline) takeBlob(path string) {
	p.t.Helper()
	_, err := p.Container.NewBlobClient(path).Delete(p.ctx, nil)
	must(p.t, err)
}

// bytesWritten returns how many bytes of blocks and segments the store has taken.
func (p *pipeline) bytesWritten() (size int64) {
	for _, e := range p.Proxy.Log() {
		if e.Status == http.StatusCreated && (e.Op == faults.OpUploadPart || e.Op == faults.OpPut) {
			size += e.RequestBytes
		}
	}
	return size
}

func TestAzureDelivers(t *testing.T) {
	p := startOnAzurite(t, rig.Config{Workers: 1, WorkerFlags: patientStripes})
	big := striped("video/big.bin", 3)
	p.deliver(big)
	if size := p.bytesWritten(); size != int64(len(big.Data)) {
		t.Errorf("the store took %d bytes for a file of %d", size, len(big.Data))
	}
	p.deliver(small("a b/ü+%41.txt"), rig.NewFile("empty", nil, 1000))
	p.quiet()
	mentions(t, p.run(0, "doctor").Stdout, "container", "P1 holds", "P2 holds")
	p.run(0, "verify", "--all")
}

func TestAzureTakesDeltasAndKeepsVersions(t *testing.T) {
	t.Parallel()
	for name, sas := range map[string]bool{"Key": false, "SAS": true} {
		t.Run(name, func(t *testing.T) {
			p := startOnAzurite(t, rig.Config{Workers: 1, SAS: sas, WorkerFlags: []string{"--keep-versions", "1"}})
			dir, first := t.TempDir(), random(6<<20)
			second := slices.Insert(slices.Clone(first), 1<<20, 1)
			send := func(data []byte) {
				writeFile(t, dir, "db.dump", data)
				p.run(0, "send", "--delta", "--wait-for", p.Group, "--state-dir", filepath.Join(p.Dir, "state"), dir)
				p.holds("db.dump", data)
			}
			send(first)
			if size := p.bytesProduced(func() { send(second) }); size > 64<<10 {
				t.Errorf("an insertion of one byte put %d bytes into Kafka", size)
			}
			p.hasUnder(".chunkline/versions/", first)
			mentions(t, p.run(0, "versions", "list", "db.dump", "--json").Stdout, ".chunkline/versions/db.dump~")

			// A different file of the same name is kept for good, also if it comes too late for its path.
			late, current := ofLineage(small("photo.jpg"), "first"), ofLineage(small("photo.jpg"), "second")
			p.deliver(current)
			p.stage(late.All(0))
			p.await("the late file to be kept", func() error {
				if len(p.namesUnder("photo~")) == 0 {
					return errors.New("it is not")
				}
				return nil
			})
			p.hasUnder("photo~", late.Data)
			p.quiet()
		})
	}
}

func TestAzureFollowsAMirror(t *testing.T) {
	t.Parallel()
	for name, sas := range map[string]bool{"Key": false, "SAS": true} {
		t.Run(name, func(t *testing.T) {
			p := startOnAzurite(t, rig.Config{Workers: 1, SAS: sas})
			dir, data := t.TempDir(), random(1<<20)
			for path, content := range map[string][]byte{"lib/big.so": data, "old.conf": []byte("old"), "a": nil, "b": {1}, "c": {2}} {
				writeFile(t, dir, path, content)
			}
			p.mirror(0, dir)
			_, err := p.Container.NewBlockBlobClient("app/foreign").UploadBuffer(p.ctx, []byte("the site's own"), nil)
			must(t, err)

			must(t, os.Remove(filepath.Join(dir, "old.conf")))
			must(t, os.Rename(filepath.Join(dir, "lib"), filepath.Join(dir, "libraries")))
			if size := p.bytesProduced(func() { p.mirror(0, dir) }); size > 40_000 {
				t.Errorf("renaming 1 MiB took %d bytes", size)
			}
			if got, want := p.namesUnder("app/"), []string{"app/a", "app/b", "app/c", "app/foreign", "app/libraries/big.so"}; !slices.Equal(got, want) {
				t.Errorf("the container has %q, want %q", got, want)
			}
			p.holds("app/libraries/big.so", data)
			if got := p.run(0, "versions", "get", "app/old.conf", "--at", "now", "-o", "-").Stdout; got != "old" {
				t.Errorf("the deleted file came back as %q", got)
			}
			p.run(0, "verify", "--all")
		})
	}
}

func TestAzureIsAReceiversDestination(t *testing.T) {
	p := startOnAzurite(t, rig.Config{})
	group, _ := p.startReceiver("az://" + p.Bucket + "/site/")
	dir, data := t.TempDir(), random(100_000)
	writeFile(t, dir, "report.pdf", data)
	p.run(0, "send", "--wait-for", group, "--state-dir", filepath.Join(p.Dir, "state"), dir)
	p.holds("site/report.pdf", data)
}

func TestAzureStagesForADirectory(t *testing.T) {
	p := startOnAzurite(t, rig.Config{Workers: 1, Directory: true})
	p.deliver(large("file.bin"))
	if p.Proxy.Count(faults.OpPut) == 0 {
		t.Error("no segment was written")
	}
	p.quiet()
}

// The consumer takes the newer file, so the held commit's condition holds again.
func TestAzureFencesAFrozenWorker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sas  bool
		file func(string) *rig.File
	}{
		"small": {false, small}, "large": {false, large}, "small with a SAS token": {true, small},
		"empty with a SAS token": {true, func(path string) *rig.File { return rig.NewFile(path, nil, 1000) }},
	} {
		t.Run(name, func(t *testing.T) {
			p := startOnAzurite(t, rig.Config{Workers: 1, SAS: c.sas})
			stale, older, newer := p.Workers()[0], c.file("report"), small("report")
			gate := faults.NewGate()
			p.disturb(faults.Hold(gate), func(r faults.Request) bool {
				return r.Op == faults.OpComplete && r.Header.Get("X-Ms-Meta-Chunkline_id") == older.ID
			})
			p.produce(older.All(0))
			p.awaitHeld(gate)
			must(t, stale.Freeze())
			// Were the next worker to publish the same generation, the held request would need no fence.
			p.disturb(faults.Refuse(http.StatusServiceUnavailable, "ServerBusy"), func(r faults.Request) bool {
				return r.Op == faults.OpComplete && r.Header.Get("X-Ms-Meta-Chunkline_id") == older.ID
			})
			p.addWorker()
			p.deliver(newer)
			p.takeBlob(newer.Path)
			p.release(gate)
			for _, held := range p.exchanges(func(e faults.Exchange) bool { return e.Fault == faults.FaultHold }) {
				if held.Status < http.StatusBadRequest {
					t.Errorf("the store answered the held commit with %d", held.Status)
				}
			}

			must(t, stale.Thaw())
			p.scale(2)
			p.quiet()
			p.absent(older)
		})
	}
}

func TestAzureRestoresBlocksThatADeletionDiscards(t *testing.T) {
	p := startOnAzurite(t, rig.Config{Workers: 1})
	p.deliver(small("file.bin"))
	f := large("file.bin")
	p.stage(stripe(f, 0))
	// Azurite keeps the blocks of a deleted blob, unlike Azure, but discards them at a commit.
	_, err := p.Container.NewBlockBlobClient(f.Path).CommitBlockList(p.ctx, nil, nil)
	must(t, err)
	p.takeBlob(f.Path)
	p.produce(stripe(f, 1))
	p.arrives(f)
	p.quiet()
}
