package engine

import "chunkline/coordinator/api/wire"

// policy is all that the guarantees differ in: where a commit stands in
// relation to the first record that is not settled.
type policy struct {
	// ahead commits a chunk before it is written, once it has been announced.
	ahead bool
	// behind commits no further than the ledger's floor.
	behind bool
}

func policyOf(g wire.Guarantee) policy {
	return policy{ahead: g == wire.Guarantee_GUARANTEE_AT_MOST_ONCE, behind: g == wire.Guarantee_GUARANTEE_AT_LEAST_ONCE}
}

// cleared reports whether chunks may be written to the store. If they must be
// committed first, it asks for that.
func (e *Engine) cleared(chunks []*held) bool {
	cleared := true
	for _, h := range chunks {
		if p := h.partition; e.policy.ahead && h.Offset >= p.committed && !p.revoked && !h.truncated {
			p.wanted, cleared = max(p.wanted, h.Offset+1), false
		}
	}
	return cleared
}

// owed reports whether h may have been committed, or was truncated. Then nobody will
// read it again, so it is staged even if its partition is revoked or the worker stops.
func (h *held) owed() bool {
	return (h.truncated || h.Offset < h.partition.wanted) && h.file != nil && h.file.view != nil
}

func (h *held) abandoned() bool { return h.partition.revoked && !h.owed() }

// committable returns how far p may be committed, but for its floor.
func (p *partition) committable() int64 {
	for open := p.open.Front(); open != nil; open = open.Next() {
		if h := open.Value.(*held); !h.owed() || h.Fault != nil || h.file.view.Verdict == wire.View_VERDICT_REJECTED {
			return h.Offset
		}
	}
	return p.next
}

// floored lowers offsets to the ledger's floors. It is a job's step, taken
// after their records were settled, so the floors have heard of them all.
func (e *Engine) floored(offsets []Offset) ([]Offset, error) {
	if !e.policy.behind {
		return offsets, nil
	}
	result, err := e.submit(e.ctx, &wire.Op{Kind: &wire.Op_Floors{Floors: &wire.Floors{}}})
	var higher []Offset
	for _, o := range offsets {
		for _, f := range result.GetFloors() {
			if f.Topic == o.Topic && f.Partition == o.Number {
				o.Next = min(o.Next, max(f.Offset, o.least))
			}
		}
		if o.Next > o.committed {
			higher = append(higher, o)
		}
	}
	return higher, err
}
