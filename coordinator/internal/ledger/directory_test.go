package ledger_test

import (
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

func TestWorkersAreHeldToOneDirectory(t *testing.T) {
	d := newDriver(t)
	set := func(epoch, dest, group string, replaced bool) {
		op := &wire.SetPipeline{Epoch: epoch, Pipeline: &wire.Pipeline{Dest: dest, Group: group}, NewDirectory: replaced}
		d.apply("", &wire.Op{Kind: &wire.Op_SetPipeline{SetPipeline: op}})
	}
	join := func(dest, group, id string, admitted bool) {
		t.Helper()
		r := d.apply("w", &wire.Op{Kind: &wire.Op_Join{Join: &wire.Pipeline{Dest: dest, Group: group, Directory: id}}})
		if admitted && r.Terms == nil || !admitted && !strings.Contains(r.Refusal, "does not see the same directory") {
			t.Fatalf("joining with directory %q at %s: %v", id, dest, r)
		}
	}
	set("e1", "file:///a", "g", false)
	join("file:///a", "g", "one", true)
	join("file:///a", "g", "two", false)
	join("file:///a", "g", "one", true)

	set("e2", "file:///a", "h", false) // another setting changes
	join("file:///a", "h", "two", false)
	set("e3", "file:///a", "h", false) // none does
	join("file:///a", "h", "two", false)
	set("e5", "file:///a", "h", true)
	join("file:///a", "h", "two", true)
	set("e4", "file:///b", "h", false)
	join("file:///b", "h", "three", true)

	set("e6", "s3://b", "h", false)
	for _, id := range []string{"", "four", "five", ""} { // a worker of an earlier release knows no id
		join("s3://b", "h", id, true)
	}
	if site := d.apply("w", &wire.Op{Kind: &wire.Op_Join{Join: &wire.Pipeline{Dest: "s3://b", Group: "h"}}}).Terms.Site; site != "four" {
		t.Errorf("the bucket's id is %q, want the first", site)
	}
}

func TestALongMergeIsPlannedWithinOneLease(t *testing.T) {
	const parts, size = 70, 5 << 20
	d := newDriver(t)
	extent := &wire.Extent{Origin: &wire.Origin{Topic: "t", Last: parts - 1}}
	var sum chunk.Sum
	for i := range uint64(parts) {
		extent.Crcs = append(extent.Crcs, i)
		sum.Add(i, size)
	}
	f := &wire.File{Key: key("a/1"), ChunkSize: size, Stripe: 1, Size: &sum.Size, End: &wire.End{Chunks: parts, Crc: sum.CRC}}
	d.apply("w", &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: "s1.e.0.w.1", Reports: []*wire.Report{{File: f, Extents: []*wire.Extent{extent}}}}}})
	task := d.apply("w", &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: 1, Most: 1}}}).Tasks[0]
	ask := func(from int) *wire.Merge {
		return d.apply("w", &wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: task.Token, NextPart: int32(from)}}}).NextPage
	}
	ended := func() []uint64 {
		return d.apply("w", &wire.Op{Kind: &wire.Op_Orphans{Orphans: &wire.Leftovers{Drafts: []uint64{task.Token}}}}).Orphans.Drafts
	}

	planned, instalments := task.Merge.Parts, 1
	for plan := task.Merge; plan.GetMore(); instalments++ {
		plan = ask(len(planned) + 1)
		planned = append(planned, plan.GetParts()...)
	}
	if len(planned) != parts || instalments != 3 {
		t.Fatalf("got %d parts in %d instalments", len(planned), instalments)
	}
	for i, p := range planned {
		if p.Crc != uint64(i) || len(p.Pieces) != 1 || p.Pieces[0].Offset != int64(i)*size {
			t.Fatalf("part %d is planned as %v", i+1, p)
		}
	}
	if got := ended(); got != nil {
		t.Errorf("the draft of a live lease is called an orphan: %v", got)
	}
	d.apply("w", &wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token}}})
	if plan, got := ask(33), ended(); plan != nil || !slices.Equal(got, []uint64{task.Token}) {
		t.Errorf("after the lease: the plan is %v, and the orphans are %v", plan, got)
	}
}

func TestOnlyAnAdmittedWorkerChangesWhatIsKept(t *testing.T) {
	d := newDriver(t)
	d.apply("", &wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: wire.Version}}})
	for _, c := range []struct {
		worker, group, directory string
		versions                 int32
		want                     int
	}{
		{"the first worker", "g", "one", 9, 9},
		{"a worker of another pipeline", "h", "one", 1, 9},
		{"a worker that sees another directory", "g", "two", 1, 9},
		{"a later worker", "g", "one", 2, 2},
	} {
		d.apply("w", &wire.Op{Kind: &wire.Op_Join{Join: &wire.Pipeline{
			Dest: "file:///d", Group: c.group, Directory: c.directory, Keeping: &wire.Keeping{Versions: c.versions},
		}}})
		if got := d.ledger.Status().Kept.KeepVersions; got != c.want {
			t.Errorf("after %s, %d versions are kept, want %d", c.worker, got, c.want)
		}
	}
}
