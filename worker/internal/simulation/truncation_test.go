package simulation

import (
	"slices"
	"strings"
	"testing"

	"chunkline/worker/internal/record"
)

// elect gives a partition a new leader. After an unclean election, that one lacks
// the latest records, and others take their offsets.
func (b *broker) elect(t *partition, unclean bool) {
	if t.epoch++; !unclean {
		return
	}
	end := t.start + b.rng.Int64N(int64(len(t.records))-t.start+1)
	lost := t.records[end:]
	b.logf("partition %d is truncated from %d to %d", t.id.Number, len(t.records), end)
	if t.group.Offset > end && t.group.LeaderEpoch == record.NoEpoch && t.group.Cluster == "" {
		b.saw(resetThenTruncated)
	}
	t.records, t.checked = slices.Clone(t.records[:end]), min(t.checked, end)
	// A watcher sends what was lost again. A sender that has ended does not.
	watched := b.chance(0.5)
	for _, r := range lost {
		if g := r.generation; g != nil {
			g.truncated, g.abandoned = true, g.abandoned || !watched
		}
		if watched {
			b.after(b.between(0, lease), func() { b.append(int(t.id.Number), logRecord{Record: r.Record, generation: r.generation}) })
		}
	}
}

// endOfEpoch answers an OffsetForLeaderEpoch request.
func (t *partition) endOfEpoch(epoch int32) int64 {
	if i := slices.IndexFunc(t.records, func(r *logRecord) bool { return r.LeaderEpoch > epoch }); i >= 0 {
		return int64(i)
	}
	return int64(len(t.records))
}

// survivors returns how many of the records before an offset are known to be
// those that a reader saw, if the last of them was of the given leader epoch.
func (t *partition) survivors(offset int64, epoch int32) int64 {
	if epoch == record.NoEpoch {
		return offset
	}
	return min(offset, t.endOfEpoch(epoch))
}

// Leader epochs are the only safeguard against a log that is truncated and grows
// again, so the checks must fail where Kafka tells none.
func TestWithoutLeaderEpochsATruncationSkipsRecords(t *testing.T) {
	for seed := uint64(1); seed <= 500; seed++ {
		w := newWorld(seed, nil)
		if w.noEpochs = true; !w.truncates {
			continue
		}
		if err := w.run(); err != nil && strings.Contains(err.Error(), "P3: partition") {
			if _, err := simulate(seed, nil); err != nil {
				t.Errorf("seed %d fails with leader epochs too: %v", seed, err)
			}
			return
		}
	}
	t.Error("no seed committed past a record that was not read")
}
