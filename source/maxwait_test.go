package source_test

import (
	"context"
	"os"
	"runtime"
	"testing"
	"time"

	"chunkline/source"
)

// watchRestless starts a watcher for which no file is ever at rest.
func (r *rig) watchRestless() job {
	cfg := source.WatchConfig{Config: r.cfg, MinAge: time.Hour, MaxWait: quiet}
	return r.start(func(ctx context.Context) error { return source.Watch(ctx, cfg, r.dir) })
}

func (r *rig) writeAt(name string, offset int, data []byte) {
	file, err := os.OpenFile(r.local(name), os.O_WRONLY, 0)
	r.must(err)
	_, err = file.WriteAt(data, int64(offset))
	r.must(err)
	r.must(file.Close())
}

func TestFileThatGrowsDuringTheReadGoesAsAPrefix(t *testing.T) {
	r := newRig(t)
	data, _, release := r.stall("f", r.watchRestless)
	r.writeAt("f", len(data), []byte("tail"))
	release()
	r.awaitSent(2)
	r.expect(r.received()["f"], data, append(data, "tail"...))
}

func TestFileThatIsRewrittenAndGrowsDuringTheReadIsNotMixed(t *testing.T) {
	r := newRig(t)
	data, _, release := r.stall("f", r.watchRestless)
	// It grows first, so that its size never gives the rewrite away.
	r.writeAt("f", len(data), []byte("tail"))
	r.writeAt("f", 0, []byte("head"))
	release()
	r.awaitSent(1)
	copy(data, "head")
	r.expect(r.received()["f"], nil, append(data, "tail"...))
}

func TestRewriteInPlaceIsNotSentHalfDone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("writers are detected only on Linux")
	}
	r := newRig(t)
	r.drop("f", []byte("old old"))
	r.watchRestless()
	r.awaitSent(1)
	file, err := os.OpenFile(r.local("f"), os.O_WRONLY, 0)
	r.must(err)
	_, err = file.WriteString("new")
	r.must(err)
	r.drop("later", nil) // whose deadline follows that of f
	r.await("the later file", func() bool { return len(r.received()["later"]) > 0 })
	_, err = file.WriteString(" new")
	r.must(err)
	r.must(file.Close())
	r.awaitSent(3)
	r.expect(r.received()["f"], []byte("old old"), []byte("new new"))
}

func TestNegativeMaxWaitIsRefused(t *testing.T) {
	r := newAnswering(t)
	r.mentions(r.watchWith(source.WatchConfig{MaxWait: -1}).wait(), "max-wait: is negative")
}
