package system

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// recordCount is how many records the topic has been given.
func (p *pipeline) recordCount() (count int64) {
	p.t.Helper()
	ends, err := p.Admin.ListEndOffsets(p.ctx, p.Topic)
	must(p.t, cmp.Or(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) { count += end.Offset })
	return count
}

// awaitRecordCount polls more often than await, since a sender is quick.
func (p *pipeline) awaitRecordCount(sender *rig.Process, least int64) {
	p.t.Helper()
	for running := true; p.recordCount() < least; running = sender.Running() {
		if !running {
			p.t.Fatalf("the sender ended before record %d", least)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func TestSenderKilledAt90Percent(t *testing.T) { overConnections(t, senderKilledAt90Percent) }

func senderKilledAt90Percent(t *testing.T, c rig.Config) {
	p, full := sizedPipeline(t, c)
	size, chunkSize := int64(20<<20), int64(64<<10)
	if full {
		size, chunkSize = 2<<30, defaultChunk
	}
	name, chunks := filepath.Join(t.TempDir(), "f"), (size+chunkSize-1)/chunkSize
	file, err := os.Create(name)
	must(t, err)
	_, err = io.CopyN(file, rand.Reader, size)
	must(t, errors.Join(err, file.Sync(), file.Close()))

	var sender *rig.Process
	if full {
		sender, err = p.StartSender("sender", "send", name, "--chunk-size", strconv.FormatInt(chunkSize, 10))
		must(t, err)
		p.awaitRecordCount(sender, chunks*9/10)
	} else {
		// So small a file would be gone before the signal, so the link stops it.
		proxy := p.throughLink(faults.Link{Quota: size * 92 / 100})
		sender, err = p.StartSender("sender", "send", name, "--brokers", proxy.Addr(), "--memory", "1MiB", "--chunk-size", strconv.FormatInt(chunkSize, 10))
		must(t, err)
		p.awaitRecordCount(sender, chunks*88/100)
		p.awaitOutput(sender, 1, "waiting for Kafka")
	}
	sender.Kill()
	before := p.recordCount()

	must(t, p.Send(p.ctx, name))
	again := p.recordCount() - before
	t.Logf("killed with %d of %d chunks in Kafka; the next run sent %d (%.1f%%)", before, chunks, again, 100*float64(again)/float64(chunks))
	if again*100 >= chunks*15 {
		t.Errorf("the next run sent %d of %d chunks, want under 15%%", again, chunks)
	}
	p.addWorker()
	delivered, err := p.AwaitState(p.ctx, "f", api.Published)
	must(t, err)
	must(t, p.compare("f", name))
	for _, other := range delivered.History {
		if other.ID != delivered.ID {
			t.Errorf("the file also went as generation %s", other.ID)
		}
	}
}

func TestSenderStopsPromptlyWhileTheBrokerIsDown(t *testing.T) {
	overConnections(t, senderStopsPromptly)
}

func senderStopsPromptly(t *testing.T, c rig.Config) {
	t.Parallel()
	broker, err := services.StartPrivateKafka(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(broker.Kill)
	c.Services = &services.Set{Kafka: broker, S3: servers.S3}
	p := launch(t, patience, brisk(c))
	dir, data := t.TempDir(), random(8<<20)
	writeFile(t, dir, "f", data)

	watcher := p.watch(dir, "--rate-limit", "100kB/s", "--chunk-size", "64KiB")
	p.awaitRecordCount(watcher, 2)
	broker.Kill()
	p.awaitOutput(watcher, 1, "waiting for Kafka")
	must(t, watcher.Stop(stopLimit))

	must(t, broker.Start(p.ctx))
	p.watch(dir)
	p.addWorker()
	p.arrivesAt("f", data)
}
