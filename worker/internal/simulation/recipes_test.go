package simulation

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
)

// delta gives g a content like that of base, and returns its records. Most are recipes, if the base has a secret.
func (w *world) delta(g, base *generation) (records []chunk.Record) {
	g.values = w.changed(base.values, 0.3)
	if base.secret != nil && w.format >= 4 && (base.Path != g.Path || w.chance(0.7)) {
		g.values = w.shifted(g.values)
		records = recipes(w.chunks(g), base)
	} else {
		records = references(w.chunks(g), base)
	}
	if slices.ContainsFunc(records, func(r chunk.Record) bool { return r.Base != nil }) {
		g.base = base
	}
	return records
}

// provable gives g an id that is derived from a secret.
func (g *generation) provable() *generation {
	g.secret = make(chunk.Secret, chunk.SecretSize)
	copy(g.secret, g.ID)
	g.ID = g.secret.ID(false)
	return g
}

// shifted inserts a few bytes into a small file, or a block into a large one.
func (w *world) shifted(values [][]byte) [][]byte {
	switch {
	case len(values) > 5:
		return values
	case len(values[0]) == blockSize:
		return slices.Insert(slices.Clone(values), w.rng.IntN(len(values)), pick(w, blocks[:]...).data)
	}
	data := slices.Concat(values...)
	data = slices.Insert(data, w.rng.IntN(len(data)+1), fmt.Appendf(nil, "%08x", w.rng.Uint32())[w.rng.IntN(8):]...)
	values = slices.Collect(slices.Chunk(data, 8))
	if len(data)%8 == 0 {
		values = append(values, nil)
	}
	return values
}

// recipes replaces the chunks of which the base has any part, a stripe at most by one record.
func recipes(records []chunk.Record, base *generation) (delta []chunk.Record) {
	for i, r := range records {
		copies := match(r.Value, base.values)
		if len(copies) == 0 {
			delta = append(delta, r)
			continue
		}
		if i%2 == 0 || delta[len(delta)-1].Base == nil {
			delta = append(delta, chunk.Record{File: r.File, Index: r.Index, Base: &base.Generation, BaseSecret: base.secret})
		}
		run := &delta[len(delta)-1]
		run.Value, run.Count = chunk.AppendFormula(run.Value, r.Value, sha256.Sum256(r.Value), copies), run.Count+1
		run.Size, run.CRC, run.Last, run.FileCRC = r.Size, chunk.Checksum(run.Value), r.Last, r.FileCRC
	}
	return delta
}

// match finds a block, or stretches of three bytes, in the base.
func match(value []byte, base [][]byte) (copies []chunk.Copy) {
	var offset int64
	for _, other := range base {
		if len(value) == blockSize && bytes.Equal(value, other) {
			return []chunk.Copy{{At: 1, From: offset + 1, Size: blockSize - 1}}
		}
		offset += int64(len(other))
	}
	if len(value) == blockSize || offset >= blockSize {
		return nil
	}
	data := slices.Concat(base...)
	for at := 0; at+3 <= len(value); at++ {
		if from := bytes.Index(data, value[at:at+3]); from >= 0 {
			copies = append(copies, chunk.Copy{At: int64(at), From: int64(from), Size: 3})
			at += 2
		}
	}
	return copies
}

// borrows reports whether g is a recipe whose base is at another path.
func (g *generation) borrows() bool { return g.base != nil && g.base.Path != g.Path }

// overtaken reports whether a newer generation has had leave to take g's path.
func (w *world) overtaken(g *generation) bool {
	return slices.ContainsFunc(w.path(g.Path).generations, func(newer *generation) bool {
		return newer.Compare(g.Generation) > 0 && (newer.confirmed || newer.writes > 0)
	})
}

// observeLoan checks that a base at another path stays for a recipe of which the ledger has known in time.
func (w *world) observeLoan(g *generation, view api.Generation) {
	switch {
	case strings.HasPrefix(view.Reason, "a delta of another path") && view.Reason != g.view.Reason:
		w.saw("deferred for another path's recipe")
	case !g.borrows():
	case strings.HasPrefix(view.Reason, "a newer generation"):
		g.promised = false
	case g.promised && w.keepsFailing(g.Path, g.base.Path): // the ledger then stops deferring, so that one path cannot block another
		w.saw(loanEndsOnFailures)
		g.promised = false
	case strings.HasPrefix(view.Reason, "this delta waits") && len(view.Chunks.Missing) == 0 && !w.overtaken(g.base):
		g.promised = true
	// Nothing is deferred for chunks that were staged once, or for a path whose tasks keep failing.
	case w.amnesia || w.damage || w.refusals || w.directory || w.landing == unchecked || g.base.deletedByUser:
	case g.promised && strings.HasSuffix(view.Reason, "delta refers to") && g.base.whole() && !g.base.failed &&
		(g.base.published || g.base.view.State == api.Superseded) && g.view.State != api.Failed:
		w.failf("the base of %s was replaced under it", g.ID)
	}
	g.promised = g.promised && !ended(view) // a replay may come long after the base has gone
}

// keepsFailing reports whether so many tasks in a row have failed at one of the paths that the status shows it as stuck.
func (w *world) keepsFailing(paths ...string) bool {
	for _, stuck := range w.coordinator.ledger.Failing(len(w.paths)) {
		if slices.Contains(paths, stuck.Path) {
			return true
		}
	}
	return false
}

// mayLoseLoan reports whether g's base at another path may have been out of reach when the ledger heard of g.
func (w *world) mayLoseLoan(g *generation) bool {
	return g.borrows() && (g.base.failed || w.path(g.base.Path).landedLate || w.overtaken(g.base) && !g.base.kept)
}
