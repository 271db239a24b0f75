package system

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/minio/minio-go/v7"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// stageInASegment stages all but the last chunk of a small file, and returns the segment's key.
func (p *pipeline) stageInASegment(f *rig.File) string {
	p.t.Helper()
	before, err := p.Staged(p.ctx)
	must(p.t, err)
	p.stage(f.Records(0, 0, 1))
	after, err := p.Staged(p.ctx)
	must(p.t, err)
	added := slices.DeleteFunc(after, func(key string) bool { return slices.Contains(before, key) })
	if len(added) != 1 {
		p.t.Fatalf("%s went into the segments %q, want one", f.Path, added)
	}
	return added[0]
}

func (p *pipeline) rewrite(key string, change func([]byte) []byte) {
	p.t.Helper()
	data, err := p.Read(p.ctx, key)
	must(p.t, err)
	data = change(data)
	_, err = p.Store.PutObject(p.ctx, p.Bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	must(p.t, err)
}

func TestSegmentsCutShortFlippedAndDeleted(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	cut, flipped, deleted := small("cut"), small("flipped"), small("deleted")
	p.rewrite(p.stageInASegment(cut), func(data []byte) []byte { return data[:len(data)/2] })
	p.rewrite(p.stageInASegment(flipped), func(data []byte) []byte { data[len(data)/2] ^= 1; return data })
	must(t, p.Store.RemoveObject(p.ctx, p.Bucket, p.stageInASegment(deleted), minio.RemoveObjectOptions{}))

	for _, f := range []*rig.File{cut, flipped, deleted} {
		p.produce(f.Records(0, 2))
		p.arrives(f)
		p.written(f.Path, 1) // so nothing else was ever visible
	}
	p.quiet()
}

func TestUploadAbortedBehindTheWorkersBacks(t *testing.T) {
	p := start(t, rig.Config{Workers: 2, WorkerFlags: patientStripes})
	f := striped("file.bin", 3)
	p.stage(stripe(f, 0))
	uploads, err := p.Uploads(p.ctx, f.Path)
	if err != nil || len(uploads) != 1 {
		t.Fatalf("got the uploads %q, want one (error: %v)", uploads, err)
	}
	must(t, minio.Core{Client: p.Store}.AbortMultipartUpload(p.ctx, p.Bucket, f.Path, uploads[0]))
	p.produce(stripe(f, 1), stripe(f, 2))
	p.arrives(f)
	p.quiet()
}

func TestKafkaNoLongerHasTheRecords(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	taken, damaged := small("taken"), small("damaged")
	p.deliver(taken)
	p.remove(taken)
	p.quiet()
	must(t, p.Store.RemoveObject(p.ctx, p.Bucket, p.stageInASegment(damaged), minio.RemoveObjectOptions{}))
	p.deleteRecords(0, 5)

	p.run(0, "replay", taken.Path)
	p.fails(taken, "Kafka no longer has chunks 0-2")
	p.produce(damaged.Records(0, 2))
	p.fails(damaged, "Kafka no longer has chunks 0-1")
	p.quiet()
	p.absent(taken, damaged)
}

func TestFilesBeforeAnyWorkerAndUnreadRecordsDeleted(t *testing.T) {
	p := start(t, rig.Config{})
	early, beheaded := small("early"), small("beheaded")
	p.produce(early.All(0), beheaded.All(1))
	p.deleteRecords(1, 2)
	p.addWorker()
	p.arrives(early)
	status := p.awaitStatus("a gap", func(s api.Status) bool { return s.Gaps > 0 })
	if gap := status.RecentGaps[0]; status.Gaps != 1 || gap.Topic != p.Topic || gap.Partition != 1 || gap.From != 0 || gap.Records != 2 {
		t.Errorf("got the gaps %+v, want the first two records of partition 1", status.RecentGaps)
	}
	mentions(t, p.run(0, "status").Stdout, "GAP", p.Topic+"/1@0")
	p.fails(beheaded, "lost from Kafka", "missing chunks 0-1")
	p.quiet()
}

func TestTopicDeletedAndMadeAgain(t *testing.T) {
	p := start(t, rig.Config{Workers: 2})
	broken := small("broken")
	p.stage(broken.Records(0, 0, 1))
	_, err := p.Admin.DeleteTopic(p.ctx, p.Topic)
	must(t, err)
	must(t, p.CreateTopic(p.ctx, p.Topic, partitions))

	// These take the offsets that the group had committed in the old topic.
	p.deliver(small("a"), small("b"), small("c"))
	p.fails(broken, "lost from Kafka", "missing chunks 2")
	p.absent(broken)
	if status := p.status(); status.Gaps == 0 {
		t.Error("the status shows no gap")
	}
}

func TestStoreRefusesChunk3AndTakesLaterRecords(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	f, later, elsewhere := rig.NewFile("file", random(4000), 1000), small("later"), small("elsewhere")
	p.stage(f.Records(0, 0, 1, 2))
	p.disturb(faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), func(r faults.Request) bool {
		return r.Op == faults.OpPut && r.Key != later.Path && r.Key != elsewhere.Path
	})
	refused := f.Records(0, 3)
	p.produce(refused)
	_, err := p.Proxy.Await(p.ctx, func(e faults.Exchange) bool { return e.Fault == faults.FaultRefuse })
	must(t, err)
	p.deliver(later)

	// A commit on another partition shows that the worker has had its chance to commit too much.
	p.produce(elsewhere.All(1))
	p.await("a commit on partition 1", func() error {
		offsets, err := p.Committed(p.ctx)
		if got := offsets[p.Topic][0].At; err == nil && got != refused[0].Offset {
			t.Fatalf("partition 0 is committed up to %d, and the refused chunk is at %d", got, refused[0].Offset)
		}
		if got := offsets[p.Topic][1].At; got != 3 {
			return cmp.Or(err, fmt.Errorf("it is at %d", got))
		}
		return err
	})
	p.clearFaults()
	p.arrives(f)
	p.caughtUp()
}

func TestARefusedPartSendsOnlyItsStripeThroughASegment(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true, WorkerFlags: patientStripes})
	f := striped("file.bin", 3)
	p.disturb(faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), func(r faults.Request) bool { return r.Op == faults.OpUploadPart && r.Part == 1 })
	// The chunk that waits keeps the worker from forgetting the file in between.
	second := stripe(f, 1)
	p.produce(stripe(f, 0), second[:1])
	_, err := p.AwaitFile(p.ctx, f.Path, func(f api.File) bool { return f.Chunks.Received > 0 })
	must(t, err)
	p.clearFaults()
	p.produce(second[1:], stripe(f, 2))
	p.arrives(f)
	if segments := p.exchanges(func(e faults.Exchange) bool { return e.Op == faults.OpPut }); len(segments) != 1 {
		t.Errorf("%d segments were written, want 1", len(segments))
	}
}
