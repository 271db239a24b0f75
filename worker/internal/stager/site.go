package stager

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"chunkline/coordinator/api/wire"
)

// ask passes on a sender's request for its receipt. The record's chunk is never staged.
func (s *Stager) ask(r *pending) {
	s.releaseAfter(r, &wire.Op{Kind: &wire.Op_Ask{Ask: &wire.Ask{File: r.File()}}})
}

// noteHeartbeat passes on what a sender's heartbeat says of itself and of this site.
func (s *Stager) noteHeartbeat(r *pending) {
	h := r.Heartbeat
	op := &wire.SenderBeat{
		Topic: r.partition.Topic, Source: h.Source, Signer: r.Signer, Id: h.ID, Time: timestamppb.New(h.Time),
		Interval: h.Interval * int64(time.Second), Backlog: h.Backlog, BacklogBytes: h.BacklogBytes,
	}
	for _, debt := range h.Sites {
		if debt.Site == s.Terms().Site {
			op.Checkpoint, op.Owed = debt.Checkpoint, debt.Owed
		}
	}
	s.releaseAfter(r, &wire.Op{Kind: &wire.Op_SenderBeat{SenderBeat: op}})
}
