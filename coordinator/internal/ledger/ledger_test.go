package ledger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

func (d *driver) claim() []*wire.Task {
	d.request++
	return d.apply("w", &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: d.request, Most: 8}}}).Tasks
}

func (d *driver) publish(name string, offset int64) {
	d.request++
	task := d.apply("w", &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: report(name, "abc", 0, offset, "abc"), Request: d.request}}}).Tasks[0]
	d.commit(&wire.Submission{Worker: "w", Ops: []*wire.Op{
		{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: task.Token}}},
		{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token, Outcome: &wire.Finish_Written{Written: &wire.Written{}}}}},
	}})
}

func TestOldestPathsAreForgottenByCount(t *testing.T) {
	d, settings := newDriver(t), defaults()
	settings.MaxPaths = 2
	d.apply("", configure(settings))
	for _, name := range []string{"c/1", "a/1", "b/1"} {
		d.pass(lease/10, false)
		d.publish(name, 0)
	}
	page := list(d.ledger, api.Query{Limit: 10})
	if len(page.Files) != 2 || page.Files[0].Path != "a" || page.Files[1].Path != "b" || d.ledger.Status().Files.Published != 2 {
		t.Errorf("remembered: %+v", page.Files)
	}
}

// The file is all in one segment, and claims more parts than S3 allows.
func TestPartPlansAreLegal(t *testing.T) {
	for _, size := range []int64{60e9, chunk.MaxFileSize} {
		const chunkSize = 5 << 20
		d := newDriver(t)
		chunks := (size + chunkSize - 1) / chunkSize
		f := &wire.File{Key: key("a/1"), ChunkSize: chunkSize, Size: &size, Stripe: 1, End: &wire.End{Chunks: chunks}}
		all := &wire.Extent{Crcs: make([]uint64, chunks), Origin: &wire.Origin{}} // CRCs of 0 add up to 0
		d.apply("w", &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: "s1.e.0.w.1", Reports: []*wire.Report{{File: f, Extents: []*wire.Extent{all}}}}}})
		d.apply("w", &wire.Op{Kind: &wire.Op_Upload{Upload: &wire.Upload{Key: f.Key, Id: "u"}}})

		plan := &wire.Merge{More: true}
		for plan.More {
			task := d.claim()[0]
			plan = task.Merge
			s := &wire.Submission{Worker: "w"}
			for _, p := range plan.Parts {
				if p.Etag == "" {
					s.Ops = append(s.Ops, &wire.Op{Kind: &wire.Op_Part{Part: &wire.Part{Report: &wire.Report{File: f}, Upload: "u", Number: p.Number, Etag: "x"}}})
				}
			}
			s.Ops = append(s.Ops, &wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token}}})
			d.commit(s)
		}
		var sum int64
		for i, p := range plan.Parts {
			if sum += p.Size; p.Number != int32(i+1) || p.Size > 5<<30 || i < len(plan.Parts)-1 && (p.Size < 5<<20 || p.Size != plan.Parts[0].Size) {
				t.Fatalf("%d bytes: part %d has %d", size, p.Number, p.Size)
			}
		}
		if sum != size || len(plan.Parts) > 10_000 {
			t.Errorf("%d bytes became %d in %d parts", size, sum, len(plan.Parts))
		}
	}
}

func TestAStreamPastTheLastStripeFails(t *testing.T) {
	d := newDriver(t)
	f := &wire.File{Key: key("a/1"), ChunkSize: 5 << 20, Stripe: 1}
	for index, want := range map[int64]api.State{9_999: api.Receiving, 10_000: api.Failed} {
		f.Key.Path = fmt.Sprint(index)
		d.apply("w", &wire.Op{Kind: &wire.Op_Report{Report: &wire.Report{File: f, Extents: []*wire.Extent{{First: index, Crcs: []uint64{1}, Origin: &wire.Origin{}}}}}})
		if got, _ := d.ledger.File(f.Key.Path); got.State != want || want == api.Failed && !strings.Contains(got.Reason, "10000 stripes") {
			t.Errorf("chunk %d: %s, %q", index, got.State, got.Reason)
		}
	}
}

func TestOnlyAFewEventsAreUnhurried(t *testing.T) {
	d, claim := newDriver(t), &wire.Claim{Request: 1 << 20, Most: 8}
	unhurried := func(epoch string) bool {
		s := &wire.Submission{Epoch: epoch, Worker: "w", Ops: []*wire.Op{{Kind: &wire.Op_Claim{Claim: claim}}}}
		_, canWait := d.ledger.Answers(s, d.leader.Stamp(d.ledger, d.now.Add(time.Second)))
		return canWait
	}
	d.publish("a/1", 0)
	if !unhurried("e") || unhurried("another") {
		t.Error("one event can wait, and the news of another epoch cannot")
	}
	segment := &wire.Segment{Name: "s1.e.0.w.1", Reports: []*wire.Report{report("b/1", "b", 0, 3, "b")}}
	if d.apply("w", &wire.Op{Kind: &wire.Op_Segment{Segment: segment}}); unhurried("e") {
		t.Error("a merge is made to wait")
	}
	d = newDriver(t)
	if d.applyAll(d.smallFiles(0, 500)[:3]); unhurried("e") {
		t.Error("a full load of events is made to wait")
	}
}
