package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

// largeFile divides the files to verify between two queues, so that a long read holds up little else.
const largeFile = 16 << 20

// verifyQueue has at most one batch running. The links to one file share a queue, so taking one away never moves
// the change time under the reading of another.
type verifyQueue struct {
	waiting []plan.Verify
	running bool
}

// verify queues files, and gives each idle queue its next batch. A dry run waits for the findings, so that it lists
// its files in order.
func (e *engine) verify(asked []plan.Verify) {
	for _, v := range asked {
		queue := &e.toVerify[0]
		if v.File.Version.Size > largeFile {
			queue = &e.toVerify[1]
		}
		queue.waiting = append(queue.waiting, v)
	}
	for i := range e.toVerify {
		queue := &e.toVerify[i]
		if queue.running || len(queue.waiting) == 0 || e.ctx.Err() != nil {
			continue
		}
		var batch model.Batch
		var findings []plan.Finding
		for ; len(queue.waiting) > 0 && !batch.Full(); queue.waiting = queue.waiting[1:] {
			batch.Add(queue.waiting[0].File)
			findings = append(findings, plan.Finding{Verify: queue.waiting[0]})
		}
		if queue.running = true; len(queue.waiting) == 0 {
			queue.waiting = nil
		}
		if e.cfg.Plan.DryRun {
			e.verifyAndRemove(findings)
			e.verified(queue, findings)
			continue
		}
		e.tasks.Go(func() {
			e.verifyAndRemove(findings)
			e.inbox <- func() {
				e.runActions()
				e.verified(queue, findings)
			}
		})
	}
}

// verifyAndRemove compares each file with what was sent, and removes it if the planner has asked for that.
func (e *engine) verifyAndRemove(findings []plan.Finding) {
	for i := 0; i < len(findings) && e.ctx.Err() == nil; i++ {
		found := &findings[i]
		if found.Remove && scan.IsPinned(found.File) { // asked first, so that a long wait reads nothing
			found.Err = model.ErrPinned
			continue
		}
		found.Err = compare(e.ctx, found)
		found.Same, found.Differs = found.Err == nil, errors.Is(found.Err, model.ErrChanged)
		if !found.Same || found.Writer || !found.Remove {
			continue
		}
		found.File.Version, found.Err = scan.Dispose(found.File, found.ID, e.cfg.Dispose)
		if found.Removed = found.Err == nil; errors.Is(found.Err, scan.ErrWriter) {
			found.Writer, found.Err = true, nil
		}
	}
}

// compare stats the file and checks for writers before it reads, so that any later change shows in one of the two.
func compare(ctx context.Context, found *plan.Finding) error {
	if found.SHA256 == nil { // an earlier release sent it, and kept no checksum
		found.Writer = scan.HasWriter(found.File)
		if found.HadWriter { // when it was sent, so its version proves nothing
			return model.ErrChanged
		}
		return nil
	}
	if latest := scan.Latest(found.File); latest.Version.EqualExceptCtime(found.File.Version) {
		found.File = latest
	}
	reader, err := scan.Open(found.File)
	if err != nil {
		return err
	}
	defer reader.Close()
	found.Writer, _ = reader.HasWriter() // any error was logged when the file was sent
	return reader.Verify(ctx, found.SHA256)
}

// verified gives the planner a batch's findings. Once the sender has ended, only the removals are still journaled.
func (e *engine) verified(queue *verifyQueue, findings []plan.Finding) {
	queue.running = false
	if e.ctx.Err() != nil {
		findings = slices.DeleteFunc(findings, func(found plan.Finding) bool { return !found.Removed })
	}
	if len(findings) == 0 {
		return
	}
	paths := make([]string, len(findings))
	for i := range findings {
		paths[i] = findings[i].File.Path
	}
	entries, err := e.cfg.Entries(e.ctx, paths) // a watcher holds its journal, so it can read that after ctx has ended
	if err != nil {
		e.fail(err)
		return
	}
	for i, found := range findings {
		e.planner.Verified(time.Now(), found, entries[i])
		if found.Removed {
			delete(e.watcher.dir.Dates, found.File.Name)
			e.watcher.dir.Logs.Drop(found.File)
		}
	}
}
