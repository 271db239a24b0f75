package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// A batch is a folder of files that are written once, followed by a marker. No later version makes up for one that a
// site has missed, so it arrives only if its sender sends it again.
const (
	batchFiles = 8
	batchEvery = 2 * time.Second // on average
	markerName = "_DONE"
)

func batchPath(batch int64, base string) string { return fmt.Sprintf("batches/%d/%s", batch, base) }

// writeBatches writes whole batches until calm ends.
func (r *run) writeBatches(calm context.Context) error {
	random := rand.New(rand.NewPCG(r.seed, 101))
	for pause(calm, time.Duration(random.Int64N(int64(2*batchEvery)))) {
		batch := r.batches.Load()
		outbox := r.outbox(int(batch % firstDeleting))
		for i := range batchFiles {
			path := batchPath(batch, fmt.Sprint(i))
			if err := replaceFile(filepath.Join(outbox, path), content(path, 1, anySize(random))); err != nil {
				return err
			}
		}
		if err := replaceFile(filepath.Join(outbox, batchPath(batch, markerName)), nil); err != nil {
			return err
		}
		r.batches.Add(1)
	}
	return nil
}

// checkBatch reports whether a directory has a batch's marker. It fails if that is there without all of the batch.
func checkBatch(dir string, batch int64) (marked bool, _ error) {
	if _, err := os.Stat(filepath.Join(dir, batchPath(batch, markerName))); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for i := range batchFiles {
		path := batchPath(batch, fmt.Sprint(i))
		data, err := os.ReadFile(filepath.Join(dir, path))
		if err == nil {
			_, err = identify(path, data)
		}
		if err != nil {
			return true, fmt.Errorf("a marker is published over an incomplete folder: %w", err)
		}
	}
	return true, nil
}

// readBatches checks each batch as soon as a site has its marker, until ctx ends.
func (r *run) readBatches(ctx context.Context, v *receiver) error {
	complete := map[int64]bool{}
	for pause(ctx, 100*time.Millisecond) {
		for batch := range r.batches.Load() {
			if complete[batch] {
				continue
			}
			if marked, err := checkBatch(v.dir, batch); err != nil {
				return fmt.Errorf("wrong read at %s of %s: %w", time.Now().Format("15:04:05.000"), v.name, err)
			} else if marked {
				complete[batch] = true
				v.batches.Add(1)
			}
		}
	}
	return nil
}
