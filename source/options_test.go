package source_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source"
	"chunkline/source/chunk"
)

func TestGlobsChooseFiles(t *testing.T) {
	for name, c := range map[string]struct{ include, exclude, want []string }{
		"a name at any depth": {[]string{"*.csv"}, nil, []string{"a.csv", "logs/old/c.csv"}},
		"a path":              {[]string{"logs/*.{log,csv}"}, nil, []string{"logs/b.log"}},
		"two stars":           {[]string{"logs/**/*.csv", "/old"}, nil, []string{"logs/old/c.csv", "old"}},
		"a directory":         {[]string{"logs"}, []string{"*.log"}, []string{"logs/old/c.csv"}},
		"only directories":    {nil, []string{"old/"}, []string{"a.csv", "logs/b.log", "old"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for _, name := range []string{"a.csv", "logs/b.log", "logs/old/c.csv", "old"} {
				r.write(name, 1)
			}
			r.cfg.Include, r.cfg.Exclude = c.include, c.exclude
			r.must(r.sendAll().wait())
			sent, _ := r.reported()
			r.equal("sent", sent, c.want...)
		})
	}
}

func TestWatchWithGlobsAndWithoutDefaultExcludes(t *testing.T) {
	r := newRig(t)
	r.cfg.Exclude = []string{"*.bak"}
	for _, name := range []string{".a.bak", ".chunkline-held", ".hidden", "z.tmp"} {
		r.write(name, 1)
	}
	cfg := source.WatchConfig{Config: r.cfg, NoDefaultExcludes: true}
	r.start(func(ctx context.Context) error { return source.Watch(ctx, cfg, r.dir) })
	r.awaitSent(2)
	sent, _ := r.reported()
	r.equal("sent", sent, ".hidden", "z.tmp")
}

func TestRestartedWatchDoesNotResumeWhatIsNowExcluded(t *testing.T) {
	r := newRig(t)
	_, first, release := r.stall("big/f", r.watchAll)
	r.must(first.stop())
	release()
	r.cfg.Exclude = []string{"big"}
	r.write("g", 2<<20) // would queue behind it
	r.watchAll()
	r.awaitSent(1)
	sent, _ := r.reported()
	r.equal("sent", sent, "g")
}

func TestHaltStopsAtTheFirstBadFile(t *testing.T) {
	for name, start := range map[string]func(*rig) job{"send": (*rig).sendAll, "watch": (*rig).watchAll} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.OnError = source.Halt
			r.must(os.Symlink("nowhere", r.local("bad")))
			r.write("good", 1)
			r.mentions(start(r).wait(), "halted at "+r.local("bad"), "symbolic link")
			if got := r.received(); len(got) > 0 {
				t.Errorf("sent after the halt: %v", got)
			}
		})
	}
}

func TestHaltSaysHowLittleWasSent(t *testing.T) {
	r := newRig(t)
	r.cfg.OnError = source.Halt
	r.write("good", 1)
	r.mentions(r.send(r.local("good"), r.local("missing")).wait(), "halted at "+r.local("missing"), "0 files were sent")
}

func TestDryRunTouchesNothing(t *testing.T) {
	r := newRig(t)
	r.write("old", 1)
	watcher := r.watchAll()
	r.awaitSent(1)
	r.must(watcher.stop())
	r.kafka.Close()
	r.write("new", 1)
	r.cfg.DryRun, r.results = true, nil

	cfg := source.WatchConfig{Config: r.cfg, After: source.Move, MoveTo: r.local("done")}
	r.must(source.Watch(t.Context(), cfg, r.dir))
	r.cfg.StateDir = r.local("state")
	r.must(r.watchAll().wait())
	r.must(r.sendAll().wait())
	sent, _ := r.reported()
	r.equal("listed by a watcher with a journal, one without, and send", sent, "new", "new", "new", "old", "old")
	if entries, err := os.ReadDir(r.dir); len(entries) != 2 {
		t.Errorf("the directory holds %v (error: %v)", entries, err)
	}
}

func TestOtherMetadataBeginsANewGeneration(t *testing.T) {
	r := newRig(t)
	r.cfg.Meta = chunk.Metadata{"run": "1"}
	data, first, release := r.stall("f", r.sendAll)
	r.mentions(first.stop(), "canceled")
	release()
	r.cfg.Meta = chunk.Metadata{"run": "2", "empty": ""}
	r.must(r.sendAll().wait())
	for _, rec := range r.expect(r.received()["f"], nil, data).records {
		if !maps.Equal(rec.Meta, r.cfg.Meta) {
			t.Fatalf("chunk %d has %v", rec.Index, rec.Meta)
		}
	}
}

func TestCompression(t *testing.T) {
	for setting, want := range map[source.Compression]kgo.CompressionCodecType{
		"": kgo.CodecZstd, source.CompressNone: kgo.CodecNone, source.CompressLZ4: kgo.CodecLz4, source.CompressZstd: kgo.CodecZstd,
	} {
		t.Run(string(setting), func(t *testing.T) {
			r := newRig(t)
			r.recreateTopic("100000") // which noise would pass if a codec made it grow
			r.cfg.Compression = setting
			const chunkSize = 98_304
			data := append(r.write("f", chunkSize), bytes.Repeat([]byte("a line of log\n"), 7000)...)
			r.must(os.WriteFile(r.local("f"), data, 0o600))
			r.must(r.sendAll().wait())
			g := r.expect(r.received()["f"], data)
			if noise, text := g.records[0].codec, g.records[1].codec; g.ChunkSize != chunkSize || text != want || setting == "" && noise != kgo.CodecNone {
				t.Errorf("in chunks of %d bytes, noise has codec %d and text %d, want text with %d", g.ChunkSize, noise, text, want)
			}
		})
	}
}

func TestRateLimitIsNotExceeded(t *testing.T) {
	r := newRig(t)
	r.cfg.RateLimit = 1 << 20
	// The chunk takes longer than the client would allow for writing it.
	r.cfg.Kafka = append(r.cfg.Kafka, kgo.RequestTimeoutOverhead(500*time.Millisecond))
	data, began := r.write("f", defaultChunk), time.Now()
	r.must(r.sendAll().wait())
	if took := time.Since(began); took < 900*time.Millisecond {
		t.Errorf("a second's worth went in %s", took)
	}
	r.expect(r.received()["f"], data)
}

func TestBadStreamsAreNamed(t *testing.T) {
	t.Parallel()
	for setting, s := range map[string]source.Stream{"name": {Name: "../x"}, "size-hint": {Name: "x", SizeHint: 6 << 40}} {
		_, err := source.SendStream(t.Context(), source.Config{Prefix: "a/b"}, s)
		if bad, ok := errors.AsType[*source.ConfigError](err); !ok || bad.Setting != setting {
			t.Errorf("%+v: got %v, want an error about %s", s, err, setting)
		}
	}
}
