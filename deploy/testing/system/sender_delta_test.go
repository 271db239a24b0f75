package system

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
)

// startReceiver runs `chunkline receive` beside the pipeline, in the group that it returns.
func (p *pipeline) startReceiver(dir string) (group string, receiver *rig.Process) {
	p.t.Helper()
	group = p.Group + "-receiver"
	receiver, err := p.Command("receive", dir, "--group", group, "--state-dir", p.t.TempDir(), "--linger", "500ms")
	must(p.t, err)
	return group, receiver
}

// bytesProduced returns the size of the values that the topic gets during a call.
func (p *pipeline) bytesProduced(during func()) (size int) {
	p.t.Helper()
	p.eachProduced(during, func(r *kgo.Record) { size += len(r.Value) })
	return size
}

func (p *pipeline) eachProduced(during func(), visit func(*kgo.Record)) {
	p.t.Helper()
	ends, err := p.Admin.ListEndOffsets(p.ctx, p.Topic)
	must(p.t, err)
	before := p.recordCount()
	during()
	client, err := p.KafkaClient(kgo.ConsumePartitions(ends.KOffsets()))
	must(p.t, err)
	defer client.Close()
	for left := p.recordCount() - before; left > 0; {
		fetches := client.PollFetches(p.ctx)
		must(p.t, fetches.Err())
		for record := range fetches.RecordsAll() {
			left--
			visit(record)
		}
	}
}

func TestDeltaReachesABucketAndAReceiver(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, received, data := t.TempDir(), t.TempDir(), random(24<<20)
	group, _ := p.startReceiver(received)
	var result rig.Result
	send := func() {
		writeFile(t, dir, "f", data)
		result = p.run(0, "send", "--delta", "--wait-for", p.Group+","+group, "--state-dir", filepath.Join(p.Dir, "state"), dir)
		p.holds("f", data)
		fileHolds(t, received, "f", data)
	}
	send()
	data = slices.Insert(data, 5<<20, 1)
	if size := p.bytesProduced(send); size > 8<<10 {
		t.Errorf("an insertion of one byte put %d bytes into Kafka", size)
	}
	mentions(t, result.Stdout, "unchanged and left out")

	// Only one of the two destinations loses the base.
	must(t, p.Store.RemoveObject(p.ctx, p.Bucket, "f", minio.RemoveObjectOptions{}))
	data = data[:3<<20]
	send()
	mentions(t, result.Stderr, "sending the file in full", "failed in group "+p.Group+":")
	p.quiet()
}

func TestDeltaReachesADirectory(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Directory: true})
	dir, data := t.TempDir(), random(20<<20)
	var result rig.Result
	send := func() {
		writeFile(t, dir, "f", data)
		result = p.run(0, "send", "--delta", "--state-dir", filepath.Join(p.Dir, "state"), dir)
		p.holds("f", data)
	}
	send()
	data = append(data, "tail"...)
	if size := p.bytesProduced(send); size > 2<<10 {
		t.Errorf("four more bytes put %d into Kafka", size)
	}

	// The base is altered in place, so that only its content tells.
	altered, err := os.OpenFile(filepath.Join(p.Directory, "f"), os.O_WRONLY, 0)
	must(t, err)
	_, err = altered.WriteAt([]byte{^data[2<<20]}, 2<<20)
	must(t, errors.Join(err, altered.Close()))
	data = data[:3<<20]
	send()
	mentions(t, result.Stderr, "sending the file in full")
	p.quiet()
}

func TestDeltaShipsOnlyTheTailOfALog(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, data := t.TempDir(), random(3*defaultChunk+100)
	arrives := func() {
		p.await("the whole log", func() error {
			if got, err := p.Read(p.ctx, "log"); err != nil || !bytes.Equal(got, data) {
				return errors.Join(fmt.Errorf("%d of %d bytes have arrived", len(got), len(data)), err)
			}
			return nil
		})
	}
	writeFile(t, dir, "log", data)
	log, err := os.OpenFile(filepath.Join(dir, "log"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer log.Close()
	p.watch(dir, "--delta", "--min-age", "1h", "--max-wait", "200ms")
	arrives()
	size := p.bytesProduced(func() {
		for range 2 {
			line := random(100)
			_, err := log.Write(line)
			must(t, err)
			data = append(data, line...)
			arrives()
		}
	})
	if size > 1000 {
		t.Errorf("two lines put %d bytes into Kafka", size)
	}
}
