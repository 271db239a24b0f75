package system

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// What a sender chooses under Kafka's default limit.
const (
	defaultChunk  = 1_044_480
	defaultStripe = 16 * defaultChunk
)

const (
	workerMemory = 384 << 20
	senderMemory = 128 << 20
)

// The race detector multiplies a process's memory, and only Linux tells the peak.
var measuresMemory = runtime.GOOS == "linux" && !rig.Racing()

func TestFilesArriveByteForByte(t *testing.T) {
	t.Parallel()
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	must(t, err)
	tree, size, limit := strings.TrimSpace(string(goroot)), int64(4<<30), 25*time.Minute
	config := rig.Config{Coordinators: 3, Workers: 3, ProxyStore: true}
	if os.Getenv("CHUNKLINE_TEST_FULL") != "1" {
		tree, size, limit = filepath.Join(tree, "src", "compress"), 4*defaultStripe+12345, patience
		config.Partitions, config.WorkerFlags = partitions, patientStripes
	}
	p := launch(t, limit, config)

	p.sendLargeFile(size)
	p.sendTree("go", tree)
	p.sendEdgeSizes()
	p.quiet()
	if measuresMemory {
		for _, w := range p.Workers() {
			peak, err := w.PeakMemory()
			must(t, err)
			p.withinMemory(w.Name, peak, workerMemory)
		}
	}
}

func (p *pipeline) sendLargeFile(size int64) {
	dir := p.t.TempDir()
	file, err := os.Create(filepath.Join(dir, "random.bin"))
	must(p.t, err)
	_, err = io.CopyN(file, rand.Reader, size)
	must(p.t, err)
	must(p.t, file.Close())
	p.sendTree("large", dir)

	status := p.awaitStatus("the workers' shares to add up to the file", func(s api.Status) bool {
		var staged int64
		for _, w := range s.Workers {
			staged += w.Bytes
		}
		return len(s.Workers) == 3 && staged >= size
	})
	for _, w := range status.Workers {
		p.t.Logf("worker %s staged %d bytes", w.ID, w.Bytes)
		if w.Bytes == 0 {
			p.t.Errorf("worker %s staged none of the large file", w.ID)
		}
	}
	var read int64
	for _, e := range p.exchanges(func(e faults.Exchange) bool { return e.Op == faults.OpGet }) {
		read += e.ResponseBytes
	}
	parts := p.Proxy.Count(faults.OpUploadPart)
	p.t.Logf("the workers uploaded %d parts and read %d bytes back", parts, read)
	if read > 0 || int64(parts)*defaultStripe < size {
		p.t.Error("the large file did not go as parts alone")
	}
}

func (p *pipeline) sendEdgeSizes() {
	edges := []struct{ size, chunks int64 }{
		{0, 1}, {1, 1}, {defaultChunk - 1, 1}, {defaultChunk, 1}, {defaultChunk + 1, 2}, {defaultStripe, 16}, {defaultStripe + 1, 17},
	}
	dir := p.t.TempDir()
	for _, edge := range edges {
		writeFile(p.t, dir, fmt.Sprint(edge.size), random(int(edge.size)))
	}
	p.sendTree("edges", dir)
	for _, edge := range edges {
		file, err := p.AwaitState(p.ctx, fmt.Sprint("edges/", edge.size), api.Published)
		must(p.t, err)
		if file.Chunks.Received != edge.chunks {
			p.t.Errorf("%d bytes went as %d chunks, not %d, so that size is on no edge", edge.size, file.Chunks.Received, edge.chunks)
		}
	}
}

// sendTree sends a directory, and checks that just its regular files arrive below prefix.
func (p *pipeline) sendTree(prefix, dir string) {
	var paths []string
	must(p.t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	want, began := p.status().Files.Published+int64(len(paths)), time.Now()
	sender, err := p.StartSender(prefix, "send", "--prefix", prefix, dir)
	must(p.t, err)
	if measuresMemory {
		p.withinMemory("the sender of "+prefix, sender.FinalPeakMemory(p.ctx), senderMemory)
	}
	must(p.t, sender.Succeed(p.ctx))
	sent := time.Since(began)
	p.awaitStatus(prefix+" to be published", func(s api.Status) bool { return s.Files.Published >= want })
	p.t.Logf("%s: %d files sent in %.1f s and published in %.1f s", prefix, len(paths), sent.Seconds(), time.Since(began).Seconds())

	keys, err := p.Keys(p.ctx, prefix+"/")
	must(p.t, err)
	if len(keys) != len(paths) {
		p.t.Errorf("%s: the store has %d objects for %d files", prefix, len(keys), len(paths))
	}
	var comparisons errgroup.Group
	comparisons.SetLimit(4)
	for _, path := range paths {
		comparisons.Go(func() error { return p.compare(prefix+"/"+path, filepath.Join(dir, path)) })
	}
	must(p.t, comparisons.Wait())
}

func (p *pipeline) compare(key, name string) error {
	want, err := digest(os.Open(name))
	if err != nil {
		return err
	}
	got, err := digest(p.Open(p.ctx, key))
	if err != nil {
		return fmt.Errorf("read %q: %w", key, err)
	}
	if got != want {
		return fmt.Errorf("%q differs from %s", key, name)
	}
	return nil
}

func digest(content io.ReadCloser, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer content.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	return string(hash.Sum(nil)), err
}

func (p *pipeline) withinMemory(who string, peak, limit int64) {
	p.t.Logf("%s had at most %d MiB resident", who, peak>>20)
	if peak == 0 || peak > limit {
		p.t.Errorf("%s: want a reading of at most %d MiB", who, limit>>20)
	}
}
