package system

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/powercut"
	"chunkline/deploy/testing/rig"
	"chunkline/source/event"
)

// The destination and the state directory share a disk, which loses its power while files arrive.
func TestReceiverOutlastsAPowerCut(t *testing.T) {
	for _, cut := range []powercut.Cut{powercut.OnlySynced, powercut.AllNames} {
		t.Run(cut.String(), func(t *testing.T) {
			r := newReceiver(t, rig.Config{Directory: true})
			point, image := filepath.Join(r.Dir, "disk"), filepath.Join(r.Dir, "image")
			must(t, os.Mkdir(point, 0o755))
			disk := powercut.Mount(t, point, nil)
			r.deliverInto(point)
			r.stateDir = filepath.Join(point, "state")
			r.start()
			t.Cleanup(r.process.Kill) // before the disk is unmounted

			files, sent := []*rig.File{large("tree/large")}, map[string]*rig.File{}
			for i := range 120 {
				files = append(files, small(fmt.Sprintf("tree/%d/%d/%d", i%3, i%7, i)))
			}
			send := func(files []*rig.File) {
				var records [][]*kgo.Record
				for _, f := range files {
					sent[f.Path], records = f, append(records, f.All(0))
				}
				r.produce(records...)
			}
			send(files[:60])
			r.awaitReceipts(30)
			send(files[60:])
			receipted := r.awaitReceipts(61)
			r.process.Kill()
			must(t, disk.Image(cut, image))
			must(t, disk.Unmount())
			must(t, os.Remove(point))
			must(t, os.Rename(image, point))

			for path, f := range sent {
				switch data, err := os.ReadFile(filepath.Join(r.Directory, path)); {
				case err == nil && !bytes.Equal(data, f.Data):
					t.Errorf("%s has %d bytes that are not the %d which were sent", path, len(data), len(f.Data))
				case err != nil && receipted[path]:
					t.Errorf("%s has a receipt, and is lost: %v", path, err)
				}
			}
			r.start()
			r.arrives(files...)
		})
	}
}

// awaitReceipts returns the paths that have been reported as published, once there are at least n.
func (p *pipeline) awaitReceipts(n int) map[string]bool {
	p.t.Helper()
	client, err := p.KafkaClient(kgo.ConsumeTopics(p.Topic + ".events"))
	must(p.t, err)
	defer client.Close()
	paths := map[string]bool{}
	for len(paths) < n {
		fetches := client.PollFetches(p.ctx)
		must(p.t, p.ctx.Err())
		for record := range fetches.RecordsAll() {
			if e, err := event.Decode(record.Value); err == nil && e.Type == event.TypePublished {
				paths[e.Data.Path] = true
			}
		}
	}
	return paths
}
