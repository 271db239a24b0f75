package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
)

// family is paths whose files take one way through the pipeline.
type family struct {
	name             string
	count            int
	minSize, maxSize int
	every            time.Duration // the mean time between writes to any of them
	// scatter, if set, is the size of chunks that go to random partitions in a
	// random order, as from a foreign sender, and so must be staged in segments.
	scatter int64
}

var families = []family{
	{name: "small", count: 16, minSize: headerSize, maxSize: 64 << 10, every: 100 * time.Millisecond},
	{name: "medium", count: 4, minSize: 1 << 20, maxSize: 3 << 20, every: 2 * time.Second},
	{name: "multi-part", count: 2, minSize: 17 << 20, maxSize: 22 << 20, every: 7 * time.Second},
	{name: "scattered", count: 6, minSize: 20 << 10, maxSize: 200 << 10, every: time.Second, scatter: 16 << 10},
	{name: "scattered-multi-part", count: 1, minSize: 17 << 20, maxSize: 18 << 20, every: 25 * time.Second, scatter: 512 << 10},
}

// traffic returns the families of a run. Nobody sends a foreign sender's files again, so sites get none.
func (o *options) traffic() []family {
	return slices.DeleteFunc(slices.Clone(families), func(f family) bool { return o.sites() && f.scatter > 0 })
}

func (f family) paths() (paths []string) {
	for i := range f.count {
		paths = append(paths, fmt.Sprintf("%s/%d", f.name, i))
	}
	return paths
}

// firstDeleting is the first of the two senders that run under --after delete. The two before it keep their files.
const firstDeleting = 2

func senderName(i int) string { return fmt.Sprint("sender", i+1) }

func (r *run) outbox(sender int) string { return filepath.Join(r.dir, dataFolder, senderName(sender)) }

func (r *run) startSender(i int) (err error) {
	if err := os.MkdirAll(r.outbox(i), 0o755); err != nil {
		return err
	}
	// The second of each pair sends as it would over a long link.
	args := []string{"--min-age", "100ms", "--connections", []string{"auto", "4"}[i%2], r.outbox(i)}
	switch {
	case r.mirror():
		args = r.mirrorFlags()
	case i >= firstDeleting:
		args = append(args, "--after", "delete")
	case r.sites():
		args = append(args, "--last", markerName)
	}
	r.senders[i], err = r.StartSender(senderName(i), "watch", args...)
	return err
}

// write rewrites a family's paths until calm ends. The write under way is finished.
func (r *run) write(ctx, calm context.Context, f family, stream uint64) error {
	client, err := r.KafkaClient()
	if err != nil {
		return err
	}
	defer client.Close()
	random, paths := rand.New(rand.NewPCG(r.seed, 2+stream)), f.paths()
	for {
		i := random.IntN(len(paths))
		data := content(paths[i], r.next(paths[i]), f.minSize+random.IntN(f.maxSize-f.minSize))
		if f.scatter > 0 {
			err = r.scatter(ctx, client, rig.NewFile(paths[i], data, f.scatter), random)
		} else {
			err = replaceFile(filepath.Join(r.outbox(i%firstDeleting), paths[i]), data)
		}
		if err != nil || !pause(calm, time.Duration(random.Int64N(int64(2*f.every)))) {
			return err
		}
	}
}

func replaceFile(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(name+".tmp", data, 0o644); err != nil {
		return err
	}
	return os.Rename(name+".tmp", name)
}

// scatter produces a file's chunks, one of them twice.
func (r *run) scatter(ctx context.Context, client *kgo.Client, file *rig.File, random *rand.Rand) error {
	indexes, first := append(random.Perm(file.Count()), random.IntN(file.Count())), random.IntN(partitions)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return r.Await(ctx, "Kafka to take "+file.Path, func() error {
		var records []*kgo.Record
		for i, index := range indexes {
			records = append(records, file.Records(int32((first+i)%partitions), index)...)
		}
		return client.ProduceSync(ctx, records...).FirstErr()
	})
}

// read fetches a family's paths straight from the store, in turn, until ctx ends.
func (r *run) read(ctx context.Context, d *destination, f family) error {
	const bytesPerSecond = 20 << 20 // leaves the machine to the pipeline
	for {
		for _, path := range f.paths() {
			data, err := r.fetch(ctx, d, path)
			switch {
			case err == nil:
				err = d.found(path, data)
			case rig.Absent(err):
				err = d.absent(path)
			case d.files != nil:
			default:
				if err = nil; ctx.Err() == nil {
					d.broken()
				}
			}
			if err != nil {
				return fmt.Errorf("wrong read at %s of %s: %w", time.Now().Format("15:04:05.000"), d.name, err)
			}
			if !pause(ctx, 25*time.Millisecond+time.Duration(len(data)*len(r.destinations))*time.Second/bytesPerSecond) {
				return nil
			}
		}
	}
}
