package ledger

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/google/btree"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/source/chunk"
)

// missingRuns bounds the missing ranges shown for one generation.
const missingRuns = 1000

// foreignShown is how long the status shows an offset of another cluster.
const foreignShown = 7 * 24 * time.Hour

var states = map[state.State]api.State{
	state.Receiving:  api.Receiving,
	state.Merging:    api.Merging,
	state.Published:  api.Published,
	state.Superseded: api.Superseded,
	state.Failed:     api.Failed,
}

// Status returns the part of the cluster's status that the ledger knows.
func (l *Ledger) Status() api.Status {
	counts := l.paths.counts
	s := api.Status{
		Files: api.Counts{
			Receiving: counts[state.Receiving], Merging: counts[state.Merging],
			Published: counts[state.Published], Failed: counts[state.Failed],
		},
		Epoch: l.head.Epoch, Segments: len(l.segments), DeadLetters: l.head.DeadLetters, Gaps: l.head.Gaps,
		Totals: showTotals(l.head.Totals), QueuedEvents: len(l.head.Events), Runs: l.showRuns(), Replacements: l.head.Replacements,
		Kept: l.showKept(), Mirrors: l.showMirrors(),
	}
	if p := l.head.Pipeline; p != nil {
		s.Pipeline = &api.Pipeline{
			Topics: slices.Clone(p.Topics), Group: p.Group, Staging: p.Staging, Dest: p.Dest,
			Guarantee: p.Guarantee.Name(), EventsTopic: p.EventsTopic, Executors: append([]string{}, p.Executors...),
		}
		if len(p.Include)+len(p.Exclude) > 0 {
			s.Pipeline.Filter = &api.Globs{Include: slices.Clone(p.Include), Exclude: slices.Clone(p.Exclude)}
		}
		if p.Signed {
			s.Pipeline.Signatures = wire.SignaturesRequired
		}
	}
	for _, timers := range []*btree.BTreeG[timer]{l.paths.idle, l.paths.stalled} {
		if t, ok := timers.Min(); ok {
			s.StalledSeconds = max(s.StalledSeconds, time.Duration(l.head.IdleClock-t.at).Seconds())
		}
	}
	if l.guarantee() == wire.Guarantee_GUARANTEE_AT_LEAST_ONCE {
		for _, f := range l.Watermarks() {
			s.Floors = append(s.Floors, api.Floor{Topic: f.Topic, Partition: f.Partition, Offset: f.Offset, Path: f.Path})
		}
	}
	for _, r := range slices.Backward(l.head.RecentReplacements) {
		s.RecentReplacements = append(s.RecentReplacements, api.Replacement{Time: instant(r.Time), Path: r.Path, Source: r.Source, Replaced: r.Replaced})
	}
	for _, d := range slices.Backward(l.head.RecentDeadLetters) {
		letter := d.Letter
		s.RecentDeadLetters = append(s.RecentDeadLetters, api.DeadLetter{
			Time: instant(d.Time), Topic: letter.Partition.Topic, Partition: letter.Partition.Number,
			Offset: letter.Offset, Reason: letter.Reason, Path: letter.Key.GetPath(),
		})
	}
	for _, g := range slices.Backward(l.head.RecentGaps) {
		gap := g.Gap
		s.RecentGaps = append(s.RecentGaps, api.Gap{
			Time: instant(g.Time), Topic: gap.Partition.Topic, Partition: gap.Partition.Number,
			From: gap.First, Records: gap.End - gap.First, Reason: gap.Reason,
		})
	}
	for _, p := range l.head.Partitions {
		if f := p.Foreign; f.GetTime() != 0 && f.Time > l.head.Time-int64(foreignShown) {
			s.ForeignOffsets = append(s.ForeignOffsets, api.ForeignOffset{
				Time: instant(f.Time), Topic: p.Partition.Topic, Partition: p.Partition.Number, Offset: f.Offset, Cluster: f.Cluster,
			})
		}
	}
	l.showSite(&s)
	s.Superseding = slices.Sorted(maps.Keys(l.paths.outrun))
	s.Superseding = s.Superseding[:min(len(s.Superseding), maxRecent)]
	markers := slices.Sorted(maps.Keys(l.paths.markers))
	s.MoreHeldMarkers = max(0, len(markers)-maxRecent)
	for _, name := range markers[:min(len(markers), maxRecent)] {
		why, failed := l.whyHeld(l.paths.active[name].Newest((*state.Generation).Held))
		s.HeldMarkers = append(s.HeldMarkers, api.HeldMarker{Path: name, Reason: why, Failed: failed})
	}
	return s
}

// Time returns the time of the last entry that was applied, or the zero time.
func (l *Ledger) Time() time.Time {
	if l.head.Time == 0 {
		return time.Time{}
	}
	return instant(l.head.Time)
}

// File describes a path, if the ledger remembers it.
func (l *Ledger) File(path string) (api.File, bool) {
	p := l.paths.peek(path)
	if p == nil {
		return api.File{}, false
	}
	f := api.File{Generation: l.describe(p, p.Generations[0]), History: []api.Generation{}, Cancelled: cancelled(p.Generations[0])}
	for _, g := range withShelf(p).Generations[1:] {
		f.History = append(f.History, l.describe(p, g))
	}
	if g := p.Current(); g != nil && p.Newest(removedFile).GetFile().GetKey().Compare(g.File.Key) > 0 {
		return f, true
	} else if g.GetState() == state.Published {
		f.Published = new(l.describe(p, g))
	} else if g != nil {
		f.LastPublished = new(l.describe(p, g))
	}
	return f, true
}

// Knows reports whether the ledger remembers a path.
func (l *Ledger) Knows(path string) bool { return l.paths.rows.Has(&row{name: path}) }

func (l *Ledger) describe(p *state.Path, g *state.Generation) api.Generation {
	f := g.File
	d := api.Generation{
		Path: p.Name, State: states[g.State], ID: f.Key.Id, Created: f.Key.Created.AsTime(), Updated: instant(g.Updated),
		Chunks: api.Chunks{Received: g.RecordedChunks().Count(), Missing: api.ShowRanges(missing(g).Head(missingRuns))},
		Source: f.Sender(), Meta: maps.Clone(f.Meta), Worker: g.Worker, Reason: g.Ending.GetReason(),
		Resendable: !g.Live() && g.Ending.GetResendable(), URL: l.head.Pipeline.GetDest() + "/" + cmp.Or(g.Kept, p.Name), Kept: g.Kept,
	}
	if f.Size != nil {
		d.Size, d.Chunks.Total = new(*f.Size), new(total(g))
	}
	if f.End != nil {
		d.CRC64, d.SHA256 = chunk.FormatCRC(f.End.Crc), hex.EncodeToString(f.End.Sha256)
	}
	if g.Live() {
		if g.Held() && g.State == state.Merging && !g.Behind && d.Reason == "" {
			d.Reason, _ = l.whyHeld(g)
		}
		d.Reason = cmp.Or(d.Reason, whyWaiting(g), p.LastError, g.StallReason)
		if p.IsMerging(g) {
			d.Worker = p.Lease.Worker
		}
	}
	return d
}

// cancelled reports whether g has failed because its sender gave it up.
func cancelled(g *state.Generation) bool { return g.State == state.Failed && g.Ending.GetCancelled() }

func instant(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }
