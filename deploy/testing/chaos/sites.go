package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/coordinator/api"
)

const (
	siteCount = 3
	// Kafka deletes a record once the newest of its log segment is older than retention.
	retention  = 6 * time.Second
	segmentAge = 2 * time.Second
	// catchUpTime lets a sender ask twice for a receipt that was deleted unread, which takes it three minutes, and then resend.
	catchUpTime = 6 * time.Minute
	// promptRetention makes a broker look for such segments twice a second, and not every five minutes.
	promptRetention = "log.retention.check.interval.ms=500\n"
)

// startSites starts Kafka, with a retention of seconds for chunks and for events, and the receivers.
func (r *run) startSites(ctx context.Context, program string) error {
	if err := r.startKafka(ctx, program, promptRetention); err != nil {
		return err
	}
	for _, topic := range []string{r.Topic, r.eventsTopic()} {
		if err := errors.Join(r.configure(ctx, topic, "retention.ms", retention.Milliseconds()), r.configure(ctx, topic, "segment.ms", segmentAge.Milliseconds())); err != nil {
			return err
		}
	}
	for i := range siteCount {
		name := fmt.Sprint("site", i+1)
		if err := r.addReceiver(ctx, name, name, volume(filepath.Join(r.dir, dataFolder, name))); err != nil {
			return err
		}
	}
	return nil
}

// stayAway lets time pass for a site that has stopped. It counts a gap if Kafka then has deleted a record that was
// written meanwhile. That is judged by the log's own offsets, whatever the site reports.
func (r *run) stayAway(ctx context.Context, v *receiver, length time.Duration) error {
	list := func(offsets func(context.Context, ...string) (kadm.ListedOffsets, error)) (listed kadm.ListedOffsets, err error) {
		err = r.Await(ctx, "the topic's offsets", func() (err error) {
			listed, err = offsets(ctx, r.Topic)
			return errors.Join(err, listed.Error())
		})
		return listed, err
	}
	ends, endsErr := list(r.Admin.ListEndOffsets)
	pause(ctx, length)
	starts, startsErr := list(r.Admin.ListStartOffsets)
	var missed int64
	starts.Each(func(start kadm.ListedOffset) {
		if end, listed := ends.Lookup(start.Topic, start.Partition); listed {
			missed += max(0, start.Offset-end.Offset)
		}
	})
	if missed > 0 {
		v.gaps, v.missed = v.gaps+1, v.missed+missed
	}
	return errors.Join(endsErr, startsErr)
}

// hadGaps fails for a site that could have read every record, since it is then complete without any resend.
func (r *run) hadGaps() (err error) {
	for _, v := range r.receivers {
		if v.gaps == 0 {
			err = errors.Join(err, fmt.Errorf("no record was deleted while %s was away, so the run proves nothing about gaps", v.name))
		}
	}
	return err
}

// sitesComplete fails unless every site has every batch, and knows that it lacks nothing.
func (r *run) sitesComplete(ctx context.Context) error {
	for _, v := range r.receivers {
		if have, all := v.batches.Load(), r.batches.Load(); have != all {
			return fmt.Errorf("%s has %d of the %d batches", v.name, have, all)
		}
		s, err := v.api.Status(ctx)
		if err != nil {
			return err
		}
		if s.Leader == "" || len(s.Problems) > 0 || s.Files != (api.Counts{Published: s.Files.Published}) || s.Segments > 0 || s.DeadLetters > 0 {
			return fmt.Errorf("the status of %s is %+v", v.name, s)
		}
	}
	return nil
}
