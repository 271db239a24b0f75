package wire

import "google.golang.org/protobuf/proto"

// Version is the newest format of commands and snapshots that this release reads.
// It must rise with any change that would make an older ledger apply a command
// differently. From version 3 on, a format is used only after an Upgrade has
// switched it on, so that nodes can be upgraded one by one.
const Version = 3

// VersionOf returns the oldest format that can hold ops. It disregards the fields
// that a worker sends only after an Upgrade.
func VersionOf(ops []*Op) uint32 {
	version := uint32(1)
	for _, op := range ops {
		version = max(version, op.GetJoin().Version(), op.GetUpgrade().GetVersion())
		if op.GetReference() != nil || op.GetUntrusted() != nil || op.GetRetry() != nil || op.GetRetried() != nil ||
			op.GetCancel() != nil || op.GetSetPipeline().GetPipeline().GetSigned() {
			version = max(version, 3)
		}
		if op.GetSetPipeline().GetNewDirectory() {
			version = max(version, 2)
		}
	}
	return version
}

// Version returns the oldest format that can hold p, which may be nil.
func (p *Pipeline) Version() uint32 {
	if p.GetSigned() {
		return 3
	}
	if p.GetDirectory() != "" {
		return 2
	}
	return 1
}

// Fit returns op without the fields of formats that are not switched on yet. A
// replica that does not know a field would keep it in some places and drop it in
// others, and so come to differ from one that does.
func (t *Terms) Fit(op *Op) *Op {
	if t.GetVersion() >= 3 {
		return op
	}
	op = proto.CloneOf(op)
	switch op := op.Kind.(type) {
	case *Op_Position:
		op.Position.LeaderEpoch, op.Position.CommittedBy, op.Position.FirstOffset = nil, "", nil
	case *Op_Committed:
		for _, o := range op.Committed.Offsets {
			o.LeaderEpoch = nil
		}
	case *Op_Gap:
		if op.Gap.LeaderEpoch != nil {
			op.Gap.LeaderEpoch, op.Gap.Reason = nil, GapTruncated
		}
	case *Op_Report:
		fitReports(op.Report)
	case *Op_Segment:
		fitReports(op.Segment.Reports...)
	case *Op_Part:
		fitReports(op.Part.Report)
	case *Op_Whole:
		fitReports(op.Whole.Report)
	case *Op_Floors:
		op.Floors.Read = nil
	case *Op_GiveUp:
		op.GiveUp.ReplyTo = ""
	case *Op_DeadLetter:
		op.DeadLetter.ReplyTo, op.DeadLetter.Retryable = "", false
	case *Op_Finish:
		if trouble := op.Finish.GetTrouble(); trouble != nil {
			trouble.Denied, trouble.RetryAfter, trouble.Park = false, 0, false
		}
		if done := op.Finish.GetDone(); done != nil {
			done.Truncated = false
		}
	}
	return op
}

func fitReports(reports ...*Report) {
	for _, r := range reports {
		r.Repeated = false
		if end := r.File.GetEnd(); end != nil {
			end.Marker = nil
		}
		for _, e := range r.Extents {
			e.Origin.LeaderEpoch = nil
		}
	}
}
