package leader

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/ledger"
)

// silentAfter is when a worker's last heartbeat stops describing the present. They come at least once a second.
const silentAfter = 3 * time.Second

func (s *sighting) silent(now time.Time) bool { return now.Sub(s.at) > silentAfter }

// ShowWorkers fills in the part of a status that comes from the workers' heartbeats.
func (r *Leader) ShowWorkers(l *ledger.Ledger, s *api.Status, now time.Time) {
	s.Workers, s.GoneWorkers, s.Progress, s.Filter = r.running(l, now), r.gone(), r.progress(now), r.filter()
	for _, id := range slices.Sorted(maps.Keys(r.waiting)) {
		s.WaitingWorkers = append(s.WaitingWorkers, api.WaitingWorker{ID: id, LastSeen: r.waiting[id].at.UTC(), For: r.waiting[id].beat.Waiting})
	}
}

// running describes the workers heard from within a lease.
func (r *Leader) running(l *ledger.Ledger, now time.Time) []api.Worker {
	tasks := map[string]int{}
	for _, lease := range l.Leases() {
		tasks[lease.Worker]++
	}
	workers := []api.Worker{}
	for _, id := range slices.Sorted(maps.Keys(r.workers)) {
		s := r.workers[id]
		w := api.Worker{
			ID: id, LastSeen: s.at.UTC(), Silent: s.silent(now), Progress: s.progress(now), Bytes: s.beat.Bytes, Tasks: tasks[id],
			Problems: s.beat.Problems, Warnings: s.beat.Warnings, Store: s.beat.Store, Partitions: []api.Partition{},
		}
		for _, reading := range s.beat.Readings {
			w.Partitions = append(w.Partitions, api.Partition{Topic: reading.Topic, Partition: reading.Partition, Lag: reading.Lag})
			w.Lag += reading.Lag
		}
		workers = append(workers, w)
	}
	return workers
}

func notKnown(why string) api.Progress { return api.Progress{State: api.NotKnown, Reason: why} }

func behindBy(records int64) api.Progress {
	if records == 0 {
		return api.Progress{State: api.CaughtUp}
	}
	return api.Progress{State: api.Behind, Records: records}
}

const kafkaSilent = "Kafka has not said where the partitions end"

// progress is the lag of one worker's partitions.
func (s *sighting) progress(now time.Time) api.Progress {
	switch {
	case s.silent(now):
		return notKnown("its heartbeats are overdue")
	case len(s.beat.Readings) == 0:
		return notKnown("it has no partition")
	}
	var records int64
	for _, reading := range s.beat.Readings {
		if reading.EndUnknown {
			return notKnown(kafkaSilent)
		}
		records += reading.Lag
	}
	return behindBy(records)
}

// progress is the group's lag. It is known only if every partition has a reader that has just heard where it ends.
func (r *Leader) progress(now time.Time) api.Progress {
	lags, all := map[partition]int64{}, 0
	for _, s := range r.workers {
		if all = max(all, int(s.beat.Partitions)); s.silent(now) {
			continue
		}
		for _, reading := range s.beat.Readings {
			if reading.EndUnknown {
				return notKnown(kafkaSilent)
			}
			id := partition{reading.Topic, reading.Partition}
			lags[id] = max(lags[id], reading.Lag) // during a rebalance two workers may report it
		}
	}
	switch {
	case len(lags) == 0:
		return notKnown("no partition is being read")
	case all == 0:
		return notKnown(kafkaSilent)
	case len(lags) < all:
		return notKnown(fmt.Sprintf("only %d of %d partitions are being read", len(lags), all))
	}
	var records int64
	for _, lag := range lags {
		records += lag
	}
	return behindBy(records)
}

// skippedShown is how many skipped files the status names.
const skippedShown = 20

// filter returns what the workers leave out, or nil if they take every file.
func (r *Leader) filter() (f *api.Filter) {
	for _, id := range slices.Sorted(maps.Keys(r.workers)) {
		own := r.workers[id].beat.Filter
		if own == nil {
			continue
		}
		f = cmp.Or(f, &api.Filter{Include: own.Include, Exclude: own.Exclude})
		f.Skipped += own.Skipped
		for _, file := range slices.Backward(own.Recent) {
			f.RecentSkipped = append(f.RecentSkipped, api.Skipped{Time: time.Unix(0, file.Time).UTC(), Path: file.Path})
		}
		slices.SortStableFunc(f.RecentSkipped, func(a, b api.Skipped) int { return b.Time.Compare(a.Time) })
		f.RecentSkipped = f.RecentSkipped[:min(len(f.RecentSkipped), skippedShown)]
	}
	return f
}
