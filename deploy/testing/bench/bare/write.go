package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// output is a file on its way.
type output struct {
	*os.File
	left  int           // bytes
	dirty chan struct{} // asks for a sync, and is closed after the last write
}

// write puts each chunk at its place in a file below dir. It syncs a file when that is whole,
// and if eager also all the while, so that the disk works beside the fetches.
func write(ctx context.Context, topic, dir string, files int, eager bool) error {
	client, err := connect(kgo.ConsumeTopics(topic), kgo.FetchMaxBytes(fetchSize), kgo.FetchMaxPartitionBytes(fetchSize))
	if err != nil {
		return err
	}
	defer client.Close()

	outputs := map[string]*output{}
	syncing, running := errgroup.WithContext(ctx)
	for files > 0 {
		fetches := client.PollFetches(running)
		if err := fetches.Err(); err != nil {
			return errors.Join(err, context.Cause(running))
		}
		for _, r := range fetches.Records() {
			path := header(r, "file.path")
			o := outputs[path]
			if o == nil {
				if o, err = newOutput(filepath.Join(dir, path), number(r, "file.size")); err != nil {
					return err
				}
				outputs[path] = o
				syncing.Go(o.keepSynced)
			}
			if _, err := o.WriteAt(r.Value, int64(number(r, "chunk.index"))*int64(number(r, "file.chunk-size"))); err != nil {
				return err
			}
			if o.left -= len(r.Value); o.left == 0 {
				close(o.dirty)
				files--
			} else if eager && len(o.dirty) == 0 {
				o.dirty <- struct{}{}
			}
		}
	}
	return syncing.Wait()
}

func newOutput(name string, size int) (*output, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(name)
	return &output{File: file, left: size, dirty: make(chan struct{}, 1)}, err
}

// keepSynced returns once the whole file and its name are on disk.
func (o *output) keepSynced() error {
	for range o.dirty {
		if err := o.Sync(); err != nil {
			return err
		}
	}
	dir, err := os.Open(filepath.Dir(o.Name()))
	if err != nil {
		return err
	}
	return errors.Join(o.Sync(), o.Close(), dir.Sync(), dir.Close())
}
