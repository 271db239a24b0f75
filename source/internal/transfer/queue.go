package transfer

import (
	"golang.org/x/sync/semaphore"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/scan"
)

// Files queue by size: up to 1 MiB, 16 MiB, 256 MiB, 4 GiB and beyond. The queues
// run side by side, so a file never waits for the end of a far larger one, and
// the workers still see only a few stripes at a time. Markers have a queue of their
// own, since they wait for a partition without a leader, which other files avoid.
// Resends have two, for small files and for the rest, so that no new file waits for one.
// The files that go first have queues by size of their own.
const (
	sizeQueues  = 5
	markerQueue = sizeQueues
	resendQueue = sizeQueues + 1
	firstQueue  = sizeQueues + 3
	queueCount  = firstQueue + sizeQueues

	smallFile = 1 << 20
	queueStep = 16

	// waitingBatches is how far the search for small files may run ahead of larger ones.
	waitingBatches = 8192
)

func queueOf(size int64) (queue int) {
	for limit := int64(smallFile); size > limit && queue < sizeQueues-1; limit *= queueStep {
		queue++
	}
	return queue
}

func classOf(size int64) producer.Class {
	if size <= smallFile && size != chunk.UnknownSize {
		return producer.Small
	}
	return producer.Bulk
}

func (s *Session) startQueues() {
	for i := range s.queues {
		length := waitingBatches
		if i == 0 || i == firstQueue {
			length = 1
		}
		s.queues[i] = make(chan []model.File, length)
		s.readers.Go(func() { s.serve(s.queues[i]) })
	}
}

// Send queues a batch of files. It waits only if their queues are full.
func (s *Session) Send(batch model.Batch) {
	var sorted [queueCount][]model.File
	for _, f := range batch.Files {
		i := queueOf(f.Version.Size)
		switch {
		case f.To != nil:
			i = resendQueue + min(i, 1)
		case f.Marker:
			i = markerQueue
		case f.First:
			i += firstQueue
		}
		sorted[i] = append(sorted[i], f)
	}
	for i := queueCount - 1; i >= 0; i-- {
		if len(sorted[i]) > 0 {
			s.queues[i] <- sorted[i] // serve takes batches even after the session has ended
		}
	}
}

// serve sends a queue's files in turn.
func (s *Session) serve(queue <-chan []model.File) {
	for files := range queue {
		first := files[0].First
		if s.sendBatch(files); first {
			s.cfg.Precedence.passed(len(files))
		}
	}
}

// slots returns what bounds the open files of f's kind. Files that are paused hold theirs, so those that go first have their own.
func (s *Session) slots(f *model.File) *semaphore.Weighted {
	if f.First {
		return s.firstSlots
	}
	return s.openSlots
}

// sendBatch hands files to the producer. A generation begins only when its batch
// is reached, so that waiting files leave nothing to cancel.
func (s *Session) sendBatch(files []model.File) {
	if !files[0].First {
		s.cfg.Precedence.await(s.ctx)
	}
	begin := s.beginAgain
	if s.ctx.Err() == nil && s.slots(&files[0]).Acquire(s.ctx, int64(len(files))) == nil && files[0].To == nil {
		begin = s.begin
		for i := range files {
			files[i] = s.refresh(files[i])
		}
		s.checkGrowth(files)
	}
	if s.ctx.Err() != nil {
		s.track(files) // for Close to report
		return
	}
	for _, t := range begin(files) {
		if s.ctx.Err() == nil {
			s.send(t)
		}
	}
}

// refresh returns a file as it is to be sent, now that its turn has come.
func (s *Session) refresh(f model.File) model.File {
	if !s.cfg.Watching && f.Version.Size > smallFile {
		// If a program has begun to write the file meanwhile, the version that was queued fails as changed.
		if latest := scan.Latest(f); f.Unsettled || latest.Version == f.Version || !scan.HasWriter(latest) {
			f = latest
		}
	}
	checked, err := scan.CheckDate(s.ctx, f, s.cfg.Prefix, s.cfg.Journal.Get)
	if err != nil {
		s.fail(err)
		return f
	}
	return checked
}

// endQueues returns once the producer has every chunk, or the session has ended.
func (s *Session) endQueues() {
	s.ending.Do(func() {
		for _, queue := range s.queues {
			close(queue)
		}
	})
	s.readers.Wait()
}
