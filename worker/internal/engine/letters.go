package engine

import "chunkline/coordinator/api/wire"

// maxMailing is apart from maxJobs, so that a dead-letter topic that cannot be
// written holds up no file.
const maxMailing = 64

// mail sends each dead letter to its topic and then to the ledger.
func (e *Engine) mail() {
	if len(e.letters) == 0 && e.mailing == 0 {
		e.note(&e.problems.letters, "dead letters", nil) // the one that failed may have been revoked
	}
	for len(e.letters) > 0 && e.mailing < maxMailing {
		h := e.letters[0]
		e.letters[0], e.letters = nil, e.letters[1:]
		if h.partition.revoked {
			e.settle(h)
			continue
		}
		e.mailing++
		source := h.partition.Assignment
		e.Scheduler.Go(func() func() {
			err := e.deadLetter(source, h.Record)
			return func() {
				e.mailing--
				e.note(&e.problems.letters, "dead letters", err)
				if err == nil {
					e.settle(h)
				} else {
					e.letters = append(e.letters, h)
				}
			}
		})
	}
}

func (e *Engine) deadLetter(source Assignment, r Record) error {
	letter := Letter{Partition: source.Partition, Offset: r.Offset, Reason: reason(r.Fault), Headers: r.Headers}
	if err := e.Kafka.DeadLetter(e.ctx, letter); err != nil {
		_ = e.Scheduler.Sleep(e.ctx, maxDelay) // paces the next attempt
		return err
	}
	e.Log.Warn("dead letter", "topic", letter.Topic, "partition", letter.Number, "offset", letter.Offset, "reason", letter.Reason)
	op := &wire.DeadLetter{Partition: source.wire(), Offset: r.Offset, Reason: letter.Reason}
	if g := r.Fault.Generation; g != nil {
		op.Key = wire.NewKey(*g)
	}
	if topic := r.replyTo(); e.mayReplyTo(topic) {
		op.ReplyTo = topic
	}
	if r.Fault.Index >= 0 {
		op.Index = &r.Fault.Index
	}
	_, err := e.submit(e.ctx, &wire.Op{Kind: &wire.Op_DeadLetter{DeadLetter: op}})
	return err
}
