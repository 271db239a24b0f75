package source_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source"
	"chunkline/source/chunk"
)

const defaultChunk = 1<<20 - 4096

func TestFilesArriveWithTheirAttributes(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "site/"
	var progress source.Progress
	r.cfg.OnProgress = func(p source.Progress) { progress = p }
	want, total := map[string][]byte{}, int64(0)
	for _, size := range []int{0, 1, defaultChunk - 1, defaultChunk, defaultChunk + 1} {
		name := fmt.Sprintf("sub/.%d.tmp", size)
		want[name], total = r.write(name, size), total+int64(size)
	}
	r.must(r.send(r.dir).wait())

	received := r.received()
	for name, data := range want {
		g := r.expect(received["site/"+name], data)
		info, err := os.Stat(r.local(name))
		r.must(err)
		if g.ChunkSize != defaultChunk || g.Stripe != 16 || len(g.records) != max(1, (len(data)+defaultChunk-1)/defaultChunk) {
			t.Errorf("%s: %d chunks of %d bytes, %d a stripe", name, len(g.records), g.ChunkSize, g.Stripe)
		}
		for _, rec := range g.records {
			if rec.Size != info.Size() || rec.Source != "tester" || !rec.ModTime.Equal(info.ModTime()) || *rec.Mode != info.Mode() {
				t.Errorf("%s: chunk %d has %+v", name, rec.Index, rec.File)
			}
		}
	}
	if progress != (source.Progress{Done: total, Total: total}) {
		t.Errorf("progress ended at %+v, want %d", progress, total)
	}
}

func TestStripesAndFilesTakePartitionsInTurn(t *testing.T) {
	r := newRig(t)
	large, small := r.write("a", 32*defaultChunk+1), r.write("b", 1)
	r.must(r.send(r.dir).wait())

	received := r.received()
	g := r.expect(received["a"], large)
	first := (r.expect(received["b"], small).records[0].partition + partitions - 3) % partitions
	seen := map[int32]int64{}
	for _, rec := range g.records {
		stripe := rec.Index / g.Stripe
		if rec.partition != (first+int32(stripe))%partitions || rec.Index%g.Stripe != seen[rec.partition] {
			t.Fatalf("chunk %d is record %d of partition %d; the file starts on %d", rec.Index, seen[rec.partition], rec.partition, first)
		}
		seen[rec.partition]++
	}
}

func TestSmallFilesShareRequests(t *testing.T) {
	r := newRig(t)
	const files = 1100
	want := map[string][]byte{}
	for i := range files {
		name := fmt.Sprintf("%d/%d", i%7, i)
		want[name] = r.write(name, i)
	}
	requests := r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Observe: true, Count: -1})
	r.must(r.send(r.dir).wait())

	received := r.received()
	for name, data := range want {
		r.expect(received[name], data)
	}
	if sent, _ := r.reported(); len(sent) != files || requests.Hits() > files/2 {
		t.Errorf("%d results and %d requests for %d files", len(sent), requests.Hits(), files)
	}
}

func TestChunksFitTheTopicsLimit(t *testing.T) {
	for _, c := range []struct {
		limit       string
		least, most int64
	}{
		{"4000", 1000, 2000},
		{"100000", 94_208, 94_208},
		{"100000000", 4 << 20, 4 << 20},
	} {
		t.Run(c.limit, func(t *testing.T) {
			r := newRig(t)
			r.recreateTopic(c.limit)
			r.cfg.Prefix, r.cfg.Source = strings.Repeat(strings.Repeat("p", 199)+"/", 5), strings.Repeat("s", 255)
			r.cfg.Meta = chunk.Metadata{"m": strings.Repeat("v", 1023)}
			data := r.write("f", int(2*c.most))
			r.must(r.send(r.local("f")).wait())
			if size := r.expect(r.received()[r.cfg.Prefix+"f"], data).ChunkSize; size < c.least || size > c.most {
				t.Errorf("chunks of %d bytes, want %d to %d", size, c.least, c.most)
			}
		})
	}
}

func TestUnreadableLimitIsTakenForKafkasDefault(t *testing.T) {
	r := newRig(t)
	r.recreateTopic("8000000")
	r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	data := r.write("f", 2<<20)
	r.must(r.send(r.dir).wait())
	if size := r.expect(r.received()["f"], data).ChunkSize; size != defaultChunk {
		t.Errorf("chunks of %d bytes, want %d", size, defaultChunk)
	}
}

func TestChunkSizeThatCannotFitIsRefused(t *testing.T) {
	r := newRig(t)
	r.recreateTopic("100000")
	long := strings.Repeat("n", 250) + "/" + strings.Repeat("n", 250)
	r.write(long, 200_000)
	data := r.write("short", 200_000)

	r.cfg.ChunkSize = 99_999
	err := r.send(r.dir).wait()
	r.mentions(err, "chunk-size", "99999", "100000")
	if !errors.As(err, new(*source.ConfigError)) {
		t.Errorf("got %T, want a ConfigError", err)
	}

	r.cfg.ChunkSize = 99_200
	r.mentions(r.send(r.dir).wait(), "1 of 2")
	_, failed := r.reported()
	r.equal("failed", failed, long)
	if size := r.expect(r.received()["short"], data).ChunkSize; size != r.cfg.ChunkSize {
		t.Errorf("chunks of %d bytes, want %d", size, r.cfg.ChunkSize)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		setting string
		cfg     source.Config
	}{
		{"prefix", source.Config{Prefix: "/"}},
		{"prefix", source.Config{Prefix: "a/../b"}},
		{"prefix", source.Config{Prefix: ".chunkline"}},
		{"source", source.Config{Source: "a\nb"}},
		{"topic", source.Config{Topic: "a,b"}},
		{"compression", source.Config{Compression: "gzip"}},
		{"on-error", source.Config{OnError: "stop"}},
		{"exclude", source.Config{Exclude: []string{""}}},
		{"meta", source.Config{Meta: chunk.Metadata{"m": strings.Repeat("v", 1024)}}},
		{"memory", source.Config{Memory: 64}},
		{"chunk-size", source.Config{ChunkSize: 17 << 20}},
		{"chunk-size", source.Config{ChunkSize: 65 << 20, Memory: 1 << 30}},
	} {
		c.cfg.StateDir = t.TempDir()
		err := source.Send(t.Context(), c.cfg)
		if bad, ok := errors.AsType[*source.ConfigError](err); !ok || bad.Setting != c.setting {
			t.Errorf("%+v: got %v, want an error about %s", c.cfg, err, c.setting)
		}
	}
}

func TestNamedFilesMayNotSharePaths(t *testing.T) {
	r := newRig(t)
	first := r.write("a/x", 10)
	r.write("b/x", 10)
	r.mentions(r.send(r.local("a/x"), r.local("missing"), r.local("b"), r.local("a")).wait(), "2 of 3")
	_, failed := r.reported()
	r.equal("failed", failed, "b/x", "missing")
	r.expect(r.received()["x"], first)
}

func TestSendsShareAStateDirectory(t *testing.T) {
	r := newRig(t)
	other := r.write("other", 10)
	data, stalled, release := r.stall("large", func() job { return r.send(r.local("large")) })
	hits := r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Observe: true, Count: -1})
	second := r.send(r.local("other"))
	r.await("the second sender to get past the journal", func() bool { return hits.Hits() > 0 })
	release()
	r.must(second.wait())
	r.must(stalled.wait())
	received := r.received()
	r.expect(received["large"], data)
	r.expect(received["other"], other)
}
