package ledger_test

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

var partitionZero = &wire.Partition{Topic: "t"}

func newSignedDriver(tb testing.TB) *driver {
	d := newDriver(tb)
	d.apply("leader", &wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: 3}}})
	d.apply("w", &wire.Op{Kind: &wire.Op_Join{Join: &wire.Pipeline{Topics: []string{"t"}, Signed: true}}})
	return d
}

func (d *driver) refuse(offsets ...int64) {
	op := &wire.Untrusted{Partition: partitionZero, Offsets: offsets, Retryable: offsets}
	op.Samples = []*wire.DeadLetter{{Offset: offsets[0], Key: key("victim/1"), Reason: "untrusted"}}
	if refusal := d.apply("w", &wire.Op{Kind: &wire.Op_Untrusted{Untrusted: op}}).Refusal; refusal != "" {
		d.Fatal(refusal)
	}
}

func TestForgedRecordsDoNotGrowTheLedger(t *testing.T) {
	d := newSignedDriver(t)
	const batches = 5000
	var early int
	for i := range int64(batches) {
		if d.refuse(10*i, 10*i+2, 10*i+5, 10*i+6); i == batches/2 {
			d.refuse(10*i, 10*i+2) // a repeat is not counted
			early = len(snapshot(t, d.ledger))
		}
	}
	s := d.ledger.Status()
	if late := len(snapshot(t, d.ledger)); late > early+100 || s.DeadLetters != 3*batches || s.Files != (api.Counts{}) || s.QueuedEvents != 0 {
		t.Errorf("the snapshot grew from %d to %d bytes, with %d dead letters, %d events and the files %+v", early, late, s.DeadLetters, s.QueuedEvents, s.Files)
	}
}

func TestNoRetryableOffsetIsForgotten(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		d := newSignedDriver(t)
		var all wire.Ranges
		for range rapid.IntRange(1, 4).Draw(r, "batches") {
			var batch wire.Ranges
			for _, offset := range rapid.SliceOfN(rapid.Int64Range(0, 2000), 1, 200).Draw(r, "offsets") {
				batch = batch.With(offset, offset+1)
			}
			d.refuse(batch...)
			all = all.Union(batch)
		}
		kept := d.leader.DeadLetters(d.ledger).Partitions[0].Retryable
		if lost := all.Minus(api.SetOf(kept)); len(lost) > 0 || len(kept) > 64 {
			r.Fatalf("%d runs are kept, without %v", len(kept), lost)
		}
	})
}

func TestARetryIsHandedToThePartitionsOwnerUntilItIsDone(t *testing.T) {
	d := newSignedDriver(t)
	d.refuse(0, 10)
	retry := &wire.Op{Kind: &wire.Op_Retry{Retry: &wire.Retry{Partitions: []*wire.Retry_Partition{{Topic: "t", Offsets: []int64{0, 3, 5, 99}, Covers: []int64{0, 10}}}}}}
	wantHanded := func(number int32, want string) {
		t.Helper()
		var got string
		for _, r := range d.leader.Heartbeat(d.ledger, &wire.Beat{Epoch: "e", Worker: "w", Readings: []*wire.Beat_Reading{{Topic: "t", Partition: number}}}, d.now).Retries {
			got += wire.Ranges(r.Offsets).String()
		}
		if got != want {
			t.Errorf("the owner of partition %d is handed %q, want %q", number, got, want)
		}
	}
	done := func(serial uint64, end int64) {
		d.apply("w", &wire.Op{Kind: &wire.Op_Retried{Retried: &wire.Retried{Partition: partitionZero, Serial: serial, End: end, Gone: []int64{0, 1}, Refused: []int64{6, 8}, Retryable: []int64{7, 8}}}})
	}
	d.apply("operator", retry)
	if got := d.apply("operator", retry).Refusal; !strings.Contains(got, "already") {
		t.Errorf("a second retry is answered with %q", got)
	}
	wantHanded(1, "")
	wantHanded(0, "0-2, 5-9") // never a record that was accepted
	done(7, 10)
	done(1, 7)
	wantHanded(0, "7-9")
	done(1, 10)
	wantHanded(0, "")
	want := api.DeadLetterPartition{Topic: "t", Retryable: []api.Range{{7, 7}}, Queued: []api.Range{}, Refused: []api.Range{{6, 7}}, Gone: []api.Range{{0, 0}}}
	if got := d.leader.DeadLetters(d.ledger).Partitions[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
