package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// keepRecords is how long records outlive their commit. Workers may have to
// read those of a live generation again, and every path is rewritten sooner.
const keepRecords = 3 * time.Minute

// logSegmentSize lets Kafka give back the space of deleted records in small steps.
const logSegmentSize = 32 << 20

// configure changes one of a topic's settings.
func (r *run) configure(ctx context.Context, topic, name string, value int64) error {
	answers, err := r.Admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: new(fmt.Sprint(value))}}, topic)
	for _, answer := range answers {
		err = errors.Join(err, answer.Err)
	}
	return err
}

// trimTopic deletes old records until ctx ends. A turn that fails, as while
// the broker is down, is made up for by the next.
func (r *run) trimTopic(ctx context.Context) error {
	const interval = 30 * time.Second
	var commits []kadm.Offsets
	for pause(ctx, interval) {
		if committed, err := r.Committed(ctx); err == nil {
			commits = append(commits, committed)
		}
		if len(commits) > int(keepRecords/interval) {
			_, _ = r.Admin.DeleteRecords(ctx, commits[0])
			commits = commits[1:]
		}
	}
	return nil
}

// guardDisk fails when the run's directory outgrows its limit.
func (r *run) guardDisk(ctx context.Context) error {
	for pause(ctx, 5*time.Second) {
		var size int64
		// Files come and go during the walk, so its errors are passed over.
		_ = filepath.WalkDir(r.dir, func(_ string, entry fs.DirEntry, _ error) error {
			if entry != nil {
				if info, err := entry.Info(); err == nil {
					size += info.Size()
				}
			}
			return nil
		})
		r.peakDisk.Store(max(size, r.peakDisk.Load()))
		if limit := r.maxDisk * int64(r.brokers); size > limit {
			return fmt.Errorf("the run takes %d MiB of disk, and may take %d", size>>20, limit>>20)
		}
	}
	return nil
}
