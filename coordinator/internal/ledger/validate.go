package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

// validate refuses an op that no correct worker would send. Every replica
// applies every entry, so one that made the ledger panic would stop them all,
// at each restart.
func validate(op *wire.Op) error {
	switch op := op.Kind.(type) {
	case *wire.Op_Configure:
		s := op.Configure.GetSettings()
		return require(op.Configure.Seed != "" && min(s.GetLease(), s.GetExpireAfter(), s.GetForgetAfter(),
			s.GetMaxClockAhead(), s.GetMaxUnfinished(), s.GetMaxPaths()) > 0, "every setting")
	case *wire.Op_Upgrade:
		return require(op.Upgrade.Version >= 3 && op.Upgrade.Version <= wire.Version, "a version that can be switched on")
	case *wire.Op_SetPipeline:
		return require(op.SetPipeline.Pipeline != nil && op.SetPipeline.Epoch != "" && !strings.Contains(op.SetPipeline.Epoch, "."), "a pipeline and an epoch")
	case *wire.Op_Position:
		return require(op.Position.Partition != nil, "a partition")
	case *wire.Op_Gap:
		return require(op.Gap.Partition != nil, "a partition")
	case *wire.Op_Report:
		return validateReports(op.Report)
	case *wire.Op_Reference:
		return errors.Join(validateReports(op.Reference.Report), validateKey(op.Reference.Base))
	case *wire.Op_Segment:
		_, _, ok := wire.ParseSegmentName(op.Segment.Name)
		return errors.Join(require(ok, "a segment's name"), validateReports(op.Segment.Reports...))
	case *wire.Op_Part:
		p := op.Part
		ok := p.Upload != "" && p.Etag != "" && p.Number >= 1 && p.Number <= chunk.MaxStripes
		return errors.Join(require(ok, "an upload, an ETag and a part number"), validateReports(p.Report))
	case *wire.Op_Whole:
		if err := validateReports(op.Whole.Report); err != nil {
			return err
		}
		r := op.Whole.Report
		return require(r.File.End != nil && coverExactly(r.Extents, 0, r.File.End.Chunks), "every chunk")
	case *wire.Op_Upload:
		return errors.Join(require(op.Upload.Id != "", "an upload"), validateKey(op.Upload.Key))
	case *wire.Op_UploadGone:
		return validateKey(op.UploadGone.Key)
	case *wire.Op_Confirm:
		return require(op.Confirm.NextPart >= 0 && op.Confirm.NextPart <= chunk.MaxStripes, "a legal part number")
	case *wire.Op_Ask:
		f := op.Ask.GetFile()
		return errors.Join(require(f.GetEnd() != nil, "a last chunk"), validateReports(&wire.Report{File: f}))
	case *wire.Op_Remove:
		for _, path := range op.Remove.Paths {
			if err := chunk.CheckPath(path); err != nil {
				return fmt.Errorf("the op's path %w", err)
			}
		}
	case *wire.Op_SenderBeat:
		b := op.SenderBeat
		return require(b.Time.IsValid() && b.Interval >= 0 && b.Interval <= chunk.MaxInterval*int64(time.Second), "a time and an interval")
	case *wire.Op_Cancel:
		return validateKey(op.Cancel.Key)
	case *wire.Op_GiveUp:
		return validateKey(op.GiveUp.Key)
	case *wire.Op_DeadLetter:
		d := op.DeadLetter
		err := require(d.Partition != nil && (!d.Retryable || d.Offset >= 0 && d.Offset < math.MaxInt64) && d.GetIndex() >= 0 && d.GetIndex() <= chunk.MaxFileSize, "a partition and a legal index")
		if d.Key != nil {
			err = errors.Join(err, validateKey(d.Key))
		}
		return err
	case *wire.Op_Untrusted:
		return errors.Join(require(op.Untrusted.Partition != nil, "a partition"), validateRanges(op.Untrusted.Offsets, op.Untrusted.Retryable))
	case *wire.Op_Retried:
		return errors.Join(require(op.Retried.Partition != nil, "a partition"), validateRanges(op.Retried.Refused, op.Retried.Gone, op.Retried.Retryable))
	case *wire.Op_Retry:
		for _, p := range op.Retry.Partitions {
			if err := validateRanges(p.Offsets, p.Covers); err != nil {
				return err
			}
		}
	}
	return nil
}

func validateRanges(sets ...wire.Ranges) error {
	return require(!slices.ContainsFunc(sets, func(set wire.Ranges) bool { return !set.Valid() }), "rising ranges of offsets")
}

func require(ok bool, what string) error {
	if !ok {
		return fmt.Errorf("the op needs %s", what)
	}
	return nil
}

func validateKey(k *wire.Key) error {
	if err := chunk.CheckPath(k.GetPath()); err != nil {
		return fmt.Errorf("the op's path %w", err)
	}
	return require(k.Id != "" && k.Created.IsValid(), "a generation")
}

func validateReports(reports ...*wire.Report) error {
	for _, r := range reports {
		f := r.GetFile()
		if err := validateKey(f.GetKey()); err != nil {
			return err
		}
		if f.ChunkSize < 1 || f.ChunkSize > chunk.MaxChunkSize || f.GetSize() < 0 || f.GetSize() > chunk.MaxFileSize {
			return require(false, "legal sizes")
		}
		if f.Mtime != nil && !f.Mtime.IsValid() {
			return require(false, "a legal modification time")
		}
		most := chunk.MaxFileSize/f.ChunkSize + 1
		if end := f.End; end != nil && (f.Size == nil || end.Chunks < 1 || end.Chunks > most ||
			*f.Size < (end.Chunks-1)*f.ChunkSize || *f.Size > end.Chunks*f.ChunkSize) {
			return require(false, "a size that agrees with the last chunk")
		}
		for _, e := range r.Extents {
			if e.First < 0 || e.First >= most || len(e.Crcs) == 0 || e.End() > most || e.Origin == nil {
				return require(false, "legal extents")
			}
		}
	}
	return nil
}

// coverExactly reports whether the extents are exactly the chunks [first, end), in order.
func coverExactly(extents []*wire.Extent, first, end int64) bool {
	for _, e := range extents {
		if e.First != first {
			return false
		}
		first = e.End()
	}
	return first == end && len(extents) > 0
}
