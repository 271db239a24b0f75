package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/record"
)

// blockSize makes two chunks the smallest stripe that S3 allows.
const blockSize = 5 << 19

type block struct {
	data []byte
	crc  uint64
}

// blocks are what large files are made of, in all runs.
var blocks = func() (blocks [4]block) {
	for i := range blocks {
		data := make([]byte, blockSize)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data) // never fails
		blocks[i] = block{data, chunk.Checksum(data)}
	}
	return blocks
}()

func blockCRC(data []byte) (uint64, bool) {
	for _, b := range &blocks {
		if len(data) == blockSize && &data[0] == &b.data[0] {
			return b.crc, true
		}
	}
	return 0, false
}

// path is the truth about a path, and what the checks have seen of it.
type path struct {
	name        string
	generations []*generation // oldest first
	object      *storage.Object
	altered     bool  // someone has changed the object's bytes in place
	own         *file // a user's own file, or an edited one; object is then nil
	refused     bool
	landedLate  bool // an aborted write has replaced a newer one

	visible  *generation // the newest that has been at the destination
	replayed bool
	token    uint64 // the latest lease
	leasedID string // the generation that it is for, if any
	known    bool   // to the ledger

	// In a chain: the last two generations that were sent to their ends, and when Kafka has the latest.
	nextBase, formerBase *generation
	sentAt               time.Duration
}

// flaw is what is wrong with a generation as it is sent.
type flaw int

const (
	sound flaw = iota
	unfinished
	cancelled
	wrongChecksum
	contradicted // it may still be published, if the contradiction comes late
)

type generation struct {
	chunk.Generation
	values [][]byte
	sum    chunk.Sum
	flaw   flaw
	base   *generation  // set if it is sent as a delta
	secret chunk.Secret // set if its id is derived from one

	// resend is the number of its latest resend to this site, and follows the generations that it must follow as a marker.
	resend  int64
	follows []*generation

	sentAt   time.Duration // when Kafka has it, in a chain
	promised bool          // the ledger has known in time that it needs a base at another path

	lineage string
	piped   bool
	// kept is set once it has been at a kept name, keptEvent once Kafka has an event of that, and taken once a consumer has it.
	kept, keptEvent, taken bool
	deletedByUser          bool // from a mirror
	// arrived is set once a receipt says that it is published or kept, and failed once one says that it has failed.
	arrived, failed bool

	// Kafka has lost records of it, and some of those were not sent again.
	truncated, abandoned bool
	leftInKafka          bool // the staging disk had no room for chunks of it
	partsDropped         bool // a container has discarded its blocks

	writes       int
	landedDuring string // the generation that had the path's lease at its last write
	confirmed    bool   // a worker has had permission to write it
	// told is any event about it in Kafka, and receipt one that says published.
	told, receipt bool
	eventID       string
	runs          int
	executed      bool
	// What the ledger says now, and has ever said.
	view             api.Generation
	ended, published bool
	// A report that comes after the next holder was confirmed is too late to stop it.
	publishedAtConfirm bool
}

func (p *path) generation(id string) *generation {
	return p.generations[slices.IndexFunc(p.generations, func(g *generation) bool { return g.ID == id })]
}

func (w *world) planFiles() {
	for n := range 2 + w.rng.IntN(2) {
		p := &path{name: fmt.Sprint("p", n)}
		w.paths = append(w.paths, p)
		count := 1 + w.rng.IntN(4)
		switch {
		case w.chains:
			w.planChain(p)
			continue
		case w.deltas:
			count = 1 // the others follow its receipt
		case w.fickle:
			count += pick(w, 0, 1, 2, 3, 3, 3, 24) // enough at times to fill the shelf
		}
		for i := range count {
			// Some are created in the same instant, and ordered by their ids.
			g := &generation{Generation: chunk.Generation{Path: p.name, ID: fmt.Sprintf("%sg%02d", p.name, i), Created: origin.Add(time.Duration(i / 2))}}
			p.generations = append(p.generations, g)
			// Mostly in order, but an older one may be sent after a newer.
			w.send(g, w.storm*6/10*time.Duration(i)/time.Duration(count)+w.between(0, w.storm/5), w.records(p, g))
		}
	}
}

func (w *world) content(p *path) (values [][]byte) {
	// Content that returns to an earlier ETag defeats a PUT's condition.
	if earlier := p.generations[:len(p.generations)-1]; len(earlier) > 0 && w.landing == atOnce && w.chance(0.25) {
		return pick(w, earlier...).values
	}
	if earlier := p.generations[:len(p.generations)-1]; len(earlier) > 0 && (w.lineages || w.keepVersions > 0) && w.chance(0.25) {
		return w.grown(earlier[len(earlier)-1].values)
	}
	large := w.chance(0.35) && (!w.deltas && !w.chains || w.chance(0.3)) // hashing is slow
	for range w.rng.IntN(5) {
		if large {
			values = append(values, pick(w, blocks[:]...).data)
		} else {
			values = append(values, fmt.Appendf(nil, "%08x", w.rng.Uint32()))
		}
	}
	// There are few blocks, so without a random tail a later generation may repeat an earlier one.
	if w.chance(0.2) && (len(values) > 0 && (!large || len(p.generations) == 1) || w.landing == atOnce) {
		return append(values, nil)
	}
	return append(values, fmt.Appendf(nil, "%07x", w.rng.Uint32()>>4))
}

// chunks returns a generation's records as they should be.
func (w *world) chunks(g *generation) []chunk.Record {
	file := chunk.File{Generation: g.Generation, ChunkSize: max(8, int64(len(g.values[0]))), Size: chunk.UnknownSize, Stripe: 2}
	w.drawLineage(g)
	file.Lineage, file.Piped = g.lineage, g.piped
	var records []chunk.Record
	for i, value := range g.values {
		var s summer
		_, _ = s.Write(value) // never fails
		g.sum.Add(s.CRC, s.Size)
		records = append(records, chunk.Record{File: file, Index: int64(i), Value: value, CRC: s.CRC})
	}
	sizeKnown := w.chance(0.8)
	for i := range records {
		if sizeKnown || i == len(records)-1 {
			records[i].Size = g.sum.Size
		}
	}
	last := &records[len(records)-1]
	last.Last, last.FileCRC = true, g.sum.CRC
	return records
}

// records gives a generation its content, and perhaps a flaw.
func (w *world) records(p *path, g *generation) []chunk.Record {
	g.values = w.content(p)
	records := w.chunks(g)
	switch {
	case len(records) == 1:
	case w.badRecords && w.chance(0.4):
		return w.spoil(g, records, pick(w, unfinished, cancelled, wrongChecksum, contradicted))
	case w.fickle && w.chance(0.5):
		return w.spoil(g, records, pick(w, unfinished, cancelled))
	}
	return records
}

// spoil gives a generation's records a flaw.
func (w *world) spoil(g *generation, records []chunk.Record, flaw flaw) []chunk.Record {
	last := &records[len(records)-1]
	g.flaw = flaw
	switch g.flaw {
	case unfinished:
		i := w.rng.IntN(len(records))
		records = slices.Delete(records, i, i+1)
	case cancelled:
		*last = chunk.Record{File: chunk.File{Generation: g.Generation}, Cancel: "changed while read"}
	case wrongChecksum:
		last.FileCRC++
	case contradicted:
		other := records[0]
		if other.Value = []byte("!!!!!!!!"); other.ChunkSize == blockSize {
			other.Value = blocks[(slices.IndexFunc(blocks[:], func(b block) bool { return b.crc == other.CRC })+1)%len(blocks)].data
		}
		var s summer
		_, _ = s.Write(other.Value) // never fails
		other.CRC = s.CRC
		records = slices.Insert(records, w.rng.IntN(len(records)+1), other)
	}
	return records
}

// send appends records to Kafka as chunkline's sender would, or as a careless one. It returns when Kafka will have them.
func (w *world) send(g *generation, at time.Duration, records []chunk.Record) time.Duration {
	careless, base := w.chance(0.3), w.rng.IntN(4)
	if w.chance(0.3) {
		records = append(records, records[w.rng.IntN(len(records)):]...)
	}
	if careless {
		w.rng.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	}
	pause := pick(w, 0, 0, 50*time.Millisecond, 4*time.Second)
	for _, r := range records {
		partition := base + int(r.Index/2)
		if careless {
			partition = w.rng.IntN(4)
		}
		if w.badRecords && w.chance(0.1) {
			damaged := logRecord{Record: new(record.Opener).Open(0, record.NoEpoch, r.Headers()[w.rng.IntN(2):], []byte("damaged!!"), nil)}
			if damaged.Fault != nil {
				w.after(min(at, w.storm), func() { w.kafka.append(partition, damaged) })
			}
		}
		at += w.between(0, pause)
		w.unsent++
		w.after(min(at, w.storm), func() {
			w.unsent--
			w.kafka.append(partition, newLogRecord(r, g))
		})
	}
	return at
}
