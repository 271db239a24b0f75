package system

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

func TestShuffledAndDuplicatedChunksOnAllPartitions(t *testing.T) {
	const partitions = 12
	p := start(t, rig.Config{Coordinators: 3, Workers: 3, Partitions: partitions})
	f := rig.NewFile("shuffled.bin", random(2*minPart+777), 64<<10)
	f.Stripe = minPart / f.ChunkSize
	shuffler := rand.New(rand.NewPCG(1, 2))
	indexes := append(shuffler.Perm(f.Count()), shuffler.Perm(f.Count())[:f.Count()/2]...)
	shuffler.Shuffle(len(indexes), func(i, j int) { indexes[i], indexes[j] = indexes[j], indexes[i] })
	var records []*kgo.Record
	for i, index := range indexes {
		records = append(records, f.Records(int32(i%partitions), index)...)
	}
	p.produce(records)
	p.arrives(f)
	p.quiet()
}

func TestNewerOfTwoInterleavedGenerationsWins(t *testing.T) {
	forBothSizes(t, func(t *testing.T, s size) {
		p := start(t, rig.Config{Coordinators: 3, Workers: 3})
		for _, olderLeads := range []bool{true, false} {
			path := fmt.Sprint("older-leads-", olderLeads)
			older, newer := s.file(path), s.file(path)
			newer.Created = older.Created.Add(1)
			first, second := older, newer
			if !olderLeads {
				first, second = newer, older
			}
			var records []*kgo.Record
			last := first.Count() - 1
			for i := range last {
				records = slices.Concat(records, first.Records(int32(i%partitions), i), second.Records(int32(i%partitions), i))
			}
			p.stage(records)
			// Between them the two now have every index, and neither is whole.
			p.stage(older.Records(0, last))
			p.absent(older)

			p.produce(newer.Records(1, last))
			p.arrives(newer)
			p.stage(older.All(2))
			p.quiet()
			history := p.reaches(newer, api.Published).History
			if len(history) != 1 || history[0].ID != older.ID || history[0].State != api.Superseded {
				t.Errorf("%s: the history is %+v, want the older generation superseded", path, history)
			}
			p.holds(path, newer.Data)
		}
	})
}

func TestChunks00211(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	whole, partial := small("whole"), small("partial")
	p.stage(whole.Records(0, 0, 0, 2, 1, 1), partial.Records(0, 0, 0, 1))
	p.arrives(whole)
	p.written(whole.Path, 1)
	if chunks := p.reaches(partial, api.Receiving).Chunks; chunks.Received != 2 || !slices.Equal(chunks.Missing, []api.Range{{2, 2}}) {
		t.Errorf("got %+v, want two chunks received and chunk 2 missing", chunks)
	}
	p.absent(partial)
}

func Test200InterleavedFilesWithAChunkHeldBack(t *testing.T) {
	p := start(t, rig.Config{Workers: 2})
	var files []*rig.File
	var firsts, seconds, heldBack []*kgo.Record
	for i := range 200 {
		f := small(fmt.Sprint("file-", i))
		files = append(files, f)
		firsts = append(firsts, f.Records(int32(i%partitions), i%3)...)
		seconds = append(seconds, f.Records(int32(i/2%partitions), (i+1)%3)...)
		heldBack = append(heldBack, f.Records(int32(i/5%partitions), (i+2)%3)...)
	}
	p.stage(firsts, seconds)
	if got := p.status().Files; got != (api.Counts{Receiving: 200}) {
		t.Errorf("got %+v, want all 200 receiving", got)
	}
	p.absent(files...)
	p.produce(heldBack)
	p.arrives(files...)
	p.quiet()
}

func Test10001TinyChunks(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	const chunkSize = 1700 // so that the file is more than one stripe
	f := rig.NewFile("tiny.bin", random(10_001*chunkSize), chunkSize)
	f.Stripe = 1 // would make too many parts, and too small ones
	p.deliver(f)
	parts := p.exchanges(func(e faults.Exchange) bool { return e.Op == faults.OpUploadPart })
	if len(parts) == 0 {
		t.Error("no part was uploaded")
	}
	for _, part := range parts {
		if part.Part > 2 || part.Part == 1 && part.Size < minPart {
			t.Errorf("part %d has %d bytes, want two parts, of which the first has 5 MiB or more", part.Part, part.Size)
		}
	}
	p.quiet()
}
