package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"chunkline/deploy/testing/rig"
)

// With -dest=mirror one watcher mirrors a changing tree to a cluster's bucket and to two receivers. Its folder
// "changing" gets random changes, and "numbered" gets files whose names are never used again. mirror_checks.go has
// the readers.

const (
	mirrorPrefix = "app"
	// numberedLife is how many later numbered files are written before one is deleted. The first few stay.
	numberedLife, numberedStay = 8, 4
	// mirrorMinAge is far longer than a change takes, so no manifest lists half of one.
	mirrorMinAge = 700 * time.Millisecond
)

// foreignFiles lie under the prefix at every site, and have their paths as their content.
var foreignFiles = []string{"foreign", "numbered/foreign"}

// tree is the sender's.
type tree struct {
	dir string
	// written is how many numbered files there have been, and deleted the highest that is gone or about to be.
	written, deleted atomic.Int64

	mu     sync.Mutex // held through each change
	states map[[sha256.Size]byte]bool
}

func numbered(n int64) string { return fmt.Sprint("numbered/", n) }

func fingerprint(l rig.Listing) [sha256.Size]byte { return sha256.Sum256(fmt.Appendf(nil, "%q", l)) }

// change changes the tree, and remembers what it then is.
func (t *tree) change(step func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := step(); err != nil {
		return err
	}
	listing, err := rig.ListTree(t.dir)
	t.states[fingerprint(listing)] = true
	return err
}

// hasBeen reports whether the tree has ever been just as listed.
func (t *tree) hasBeen(l rig.Listing) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.states[fingerprint(l)]
}

// keepChanging changes the tree in bursts, between which it is mostly at rest for long enough, until ctx ends.
func (t *tree) keepChanging(ctx context.Context, random *rand.Rand) (err error) {
	for err == nil && pause(ctx, time.Duration(random.Int64N(int64(5*mirrorMinAge)))) {
		n := t.written.Load()
		err = t.change(func() error { return os.WriteFile(filepath.Join(t.dir, numbered(n)), []byte(numbered(n)), 0o644) })
		if t.written.Add(1); err == nil && n-numberedLife >= numberedStay {
			t.deleted.Store(n - numberedLife)
			err = t.change(func() error { return os.Remove(filepath.Join(t.dir, numbered(n-numberedLife))) })
		}
		for i := random.IntN(8); err == nil && i > 0; i-- {
			err = t.change(func() error { return rig.ChangeTree(filepath.Join(t.dir, "changing"), random) })
		}
	}
	return err
}

// startMirror starts the cluster and the receivers, and gives each its foreign files.
func (r *run) startMirror(ctx context.Context, program string) error {
	if err := r.startCluster(ctx, program); err != nil {
		return err
	}
	r.destinations[0].name = "the bucket"
	for i, name := range []string{"site1", "site2"} {
		disk, flags := volume(filepath.Join(r.dir, dataFolder, name)), []string(nil)
		if i == 0 {
			flags = []string{"--snapshots", disk.path(snapshotFolder)}
		}
		if err := r.addReceiver(ctx, name, name, disk, flags...); err != nil {
			return err
		}
	}
	var errs []error
	for _, name := range foreignFiles {
		path := mirrorPrefix + "/" + name
		_, err := r.Store.PutObject(ctx, r.Bucket, path, strings.NewReader(name), int64(len(name)), minio.PutObjectOptions{})
		errs = append(errs, err)
		for _, v := range r.receivers {
			errs = append(errs, replaceFile(filepath.Join(v.dir, path), []byte(name)))
		}
	}
	r.tree = &tree{dir: r.outbox(0), states: map[[sha256.Size]byte]bool{}}
	return errors.Join(append(errs, r.tree.change(func() error {
		return errors.Join(os.MkdirAll(filepath.Join(r.tree.dir, "changing"), 0o755), os.MkdirAll(filepath.Join(r.tree.dir, "numbered"), 0o755))
	}))...)
}

func (r *run) mirrorState() string { return filepath.Join(r.Dir, "mirror.state") }

func (r *run) mirrorFlags() []string {
	return []string{
		"--mirror", "--prefix", mirrorPrefix, "--max-delete", "100%", "--min-age", mirrorMinAge.String(), "--state-dir", r.mirrorState(), r.tree.dir,
	}
}

// deleteRecords deletes all that the topic has. It is tried once, since the brokers may be down.
func (r *run) deleteRecords(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if ends, err := r.Admin.ListEndOffsets(ctx, r.Topic); err == nil && ends.Error() == nil {
		_, _ = r.Admin.DeleteRecords(ctx, ends.Offsets())
	}
}

// mirrored disturbs the mirror and lets it settle, while the readers keep checking.
func (r *run) mirrored(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var copies []*treeCopy
	for _, d := range r.destinations {
		c := &treeCopy{run: r, destination: d, seen: map[int64]sighting{}}
		copies = append(copies, c)
		group.Go(func() error { return c.watch(watching) })
	}
	var switches atomic.Int64
	group.Go(func() error { return r.readSnapshots(watching, &switches) })
	group.Go(func() error { return r.guardDisk(watching) })
	for _, v := range r.receivers {
		group.Go(func() error { return r.supervise(watching, v) })
	}
	group.Go(func() error {
		changing, faulty := errgroup.WithContext(ctx)
		calm, end := context.WithCancel(faulty)
		changing.Go(func() error { return r.tree.keepChanging(calm, rand.New(rand.NewPCG(r.seed, 2))) })
		r.injectAll(faulty, changing)
		if end(); changing.Wait() != nil {
			return changing.Wait()
		}
		fmt.Printf("the faults ended after %s\n", time.Since(r.began).Round(time.Second))
		defer stop()
		return r.settleMirror(ctx, copies)
	})
	err := group.Wait()
	fmt.Printf("the tree had %d states and %d numbered files; the reader of the snapshots checked %d of them\n", len(r.tree.states), r.tree.written.Load(), switches.Load())
	for _, c := range copies {
		if err == nil {
			err = c.checkKept(context.WithoutCancel(ctx))
		}
		fmt.Printf("%s: %d reads; %d numbered files were seen to come and go, and %d to come back for a while\n", c.name, c.checked, c.gone(), c.returns)
	}
	return err
}
