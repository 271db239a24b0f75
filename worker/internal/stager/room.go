package stager

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/record"
)

// segmentShare is the chunks of one file in a segment.
type segmentShare struct {
	// These two belong to the loop.
	file    *file
	pending []*pending

	chunks    []record.Located
	report    *wire.Report // its extents are set once it is known where the chunks go
	uploading bool         // the file had room when its upload began
	onlyCopy  bool         // Kafka has lost some of the chunks

	// The job sets these.
	obstacle error // why the chunks are left in Kafka
	view     *wire.View
}

// prepare copies what the job needs to know.
func (share *segmentShare) prepare() {
	slices.SortStableFunc(share.pending, func(a, b *pending) int { return cmp.Compare(a.Chunk.Index, b.Chunk.Index) })
	share.chunks, share.report = locate(share.pending), addToBundle(&record.Bundle{}, share.file, share.pending)
	share.uploading = share.file.view.GetUpload() != ""
	share.onlyCopy = slices.ContainsFunc(share.pending, func(r *pending) bool { return r.truncated })
}

func (share *segmentShare) addTo(b *record.Bundle) *wire.Report {
	share.report.Extents = b.Add(share.chunks)
	return share.report
}

// need returns the free space without which the chunks are left in Kafka. That is the size of the
// whole file, so that one which does not fit takes no space from the others. It is 0 for a small
// file: a disk that cannot take that is full, and staging waits.
func (share *segmentShare) need() (size int64) {
	if d := share.report.File; d.Size != nil && *d.Size <= storage.SmallFile {
		return 0
	} else if d.Size != nil && !share.uploading {
		return *d.Size
	}
	for _, r := range share.chunks {
		size += int64(len(r.Chunk.Value))
	}
	return size
}

// storeShares writes a segment of the shares that the staging area can take, leaves the
// others in Kafka, and returns the segment's size. It runs in a job.
func (s *Stager) storeShares(shares []*segmentShare) (int64, error) {
	var stored []*segmentShare
	for _, share := range shares {
		if err := s.MayStage(share.report.File, share.need()); !share.onlyCopy && (storage.Full(err) || storage.KindOf(err) == storage.Refused) {
			share.obstacle = err
		} else {
			stored = append(stored, share)
		}
	}
	size, failure := s.writeSegment(stored)
	for _, share := range shares {
		// A quota shows only when a write fails.
		if share.obstacle == nil && storage.Full(failure) && !share.onlyCopy && share.need() > 0 {
			share.obstacle = failure
		}
		if share.obstacle == nil {
			continue
		}
		b := &record.Bundle{}
		if views, err := s.LeaveInKafka(s.Ctx, b, share.addTo(b)); err == nil { // it fails only as the session ends
			share.view = views[0]
		}
	}
	return size, failure
}

func (s *Stager) writeSegment(shares []*segmentShare) (int64, error) {
	if len(shares) == 0 {
		return 0, nil
	}
	b := &record.Bundle{}
	var reports []*wire.Report
	for _, share := range shares {
		reports = append(reports, share.addTo(b))
	}
	views, err := s.StoreSegment(s.Ctx, b, reports)
	if err != nil {
		return 0, err
	}
	for i, share := range shares {
		share.view = views[i]
	}
	return b.Size, nil
}

// logLeftInKafka names a file whose chunks are left in Kafka, once a minute.
func (s *Stager) logLeftInKafka(g chunk.Generation, why error) {
	q := &s.segments
	maps.DeleteFunc(q.logged, func(_ chunk.Generation, at time.Time) bool { return s.now.Sub(at) >= time.Minute })
	if _, logged := q.logged[g]; logged {
		return
	}
	if q.logged == nil {
		q.logged = map[chunk.Generation]time.Time{}
	}
	q.logged[g] = s.now
	s.Log.Warn("a file cannot be staged, and waits in Kafka", "path", g.Path, "error", why)
}
