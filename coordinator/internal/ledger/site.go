package ledger

import (
	"bytes"
	"fmt"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/source/roster"
)

// To senders a pipeline is a site, which is known by its destination's id. This file keeps what the site's roster
// entry says of the log: where it began in each partition, and which offsets it may have missed since.

// maxMissed bounds a partition's runs of missed offsets.
const maxMissed = 32

// site returns the site's state for changing, which only the rules of version 4 may do.
func (l *Ledger) site() *state.Site {
	if l.head.Site == nil {
		l.head.Site = &state.Site{}
	}
	return l.head.Site
}

// noteSite takes in the destination's id. Another id makes another site, which has none of what was read so far.
func (l *Ledger) noteSite() {
	id := l.head.Pipeline.GetDirectory()
	if !l.v4() || id == "" {
		return
	}
	s := l.site()
	if s.Id != "" && s.Id != id {
		s.FormerId, s.Since, s.Delivered = s.Id, l.head.Time, nil
		for _, p := range l.head.Partitions {
			addMissed(p, p.Began, heard(p))
		}
		l.wake(l.paths.markers)
	}
	s.Id = id
}

// endedElsewhere reports whether g ended before the destination was replaced.
func (l *Ledger) endedElsewhere(g *state.Generation) bool {
	return !g.Live() && g.Updated < l.head.Site.GetSince()
}

// siteOf returns the id of the site for which g's event speaks.
func (l *Ledger) siteOf(g *state.Generation) string {
	if l.endedElsewhere(g) {
		return l.head.Site.FormerId
	}
	return l.head.Site.GetId()
}

func addMissed(p *state.Partition, first, end int64) {
	if first = max(first, 0); first < end {
		p.Missed = coarsen(wire.Ranges(p.Missed).With(first, end), maxMissed)
	}
}

// noteTopic takes in which incarnation of a topic a worker has found, before the partition's state is changed to it.
func (l *Ledger) noteTopic(p *state.Partition, found *wire.Partition) {
	if !l.v4() || len(found.TopicId) == 0 {
		return
	}
	s := l.site()
	if !sameTopic(p.Partition, found) {
		p.Began, p.Waived, p.Missed, p.Inherited = 0, false, nil, 0
		if !bytes.Equal(s.TopicIds[found.Topic], found.TopicId) {
			l.holdMarkersOf(found.Topic)
		}
	}
	if s.TopicIds == nil {
		s.TopicIds = map[string][]byte{}
	}
	s.TopicIds[found.Topic] = found.TopicId
}

// ofLatestTopic reports whether p's offsets are those of its topic's latest incarnation.
func (l *Ledger) ofLatestTopic(p *state.Partition) bool {
	return sameTopic(p.Partition, &wire.Partition{TopicId: l.head.Site.GetTopicIds()[p.Partition.Topic]})
}

// noteStart takes in where the site begins a partition that is new to it, and that an operator has moved the group
// past records of any other. group is the group's offset, if that counts.
func (l *Ledger) noteStart(p *state.Partition, known bool, group *int64, op *wire.Position) {
	switch {
	case !l.v4():
	case !known && group != nil:
		p.Began = *group
	case !known:
		p.Began, p.Waived = p.Committed, op.GetFirstOffset() > 0
	case group != nil && op.CommittedBy == "":
		addMissed(p, heard(p), *group)
	}
}

// noteMissed records the offsets of a gap. It comes before the check for a repeat, since several workers may each
// know a part of one truncation.
func (l *Ledger) noteMissed(gap *wire.Gap) {
	if p := l.findPartition(gap.Partition.Topic, gap.Partition.Number); l.v4() && p != nil && sameTopic(p.Partition, gap.Partition) {
		addMissed(p, gap.First, gap.End)
		// After a truncation, new files take these offsets, and did not come before the site began.
		if gap.LeaderEpoch != nil || gap.Reason == wire.GapTruncated {
			p.Began, p.Inherited = min(p.Began, gap.First), min(p.Inherited, gap.First)
		}
	}
}

// noteAsk counts an operator's request for another try, which senders see in the roster.
func (l *Ledger) noteAsk() {
	if l.v4() {
		l.site().Asks++
	}
}

// Checkpoint returns a name for the gaps that the ledger knows so far.
func (l *Ledger) Checkpoint() string { return fmt.Sprintf("%s.%d", l.head.Epoch, l.head.Gaps) }

// Standing changes whenever senders should hear from the site soon.
type Standing struct {
	site, epoch         string
	gaps, openGaps      int64
	asks, senderChanges uint64
	mirrorChanges       uint64
	partitions          int
}

// Standing is cheap enough to be compared at every heartbeat.
func (l *Ledger) Standing() Standing {
	s := l.head.Site
	return Standing{s.GetId(), l.head.Epoch, l.head.Gaps, s.GetOpenGaps(), s.GetAsks(), s.GetSenderChanges(), s.GetMirrorChanges(), len(l.head.Partitions)}
}

// Roster returns the part of the site's entries that the ledger knows, one for each topic. It returns none until a
// worker has told the destination's id.
func (l *Ledger) Roster() (entries []roster.Entry) {
	pipeline, s := l.head.Pipeline, l.head.Site
	if s.GetId() == "" || s.Id != pipeline.GetDirectory() {
		return nil
	}
	senders := l.Senders()
	for _, topic := range pipeline.Topics {
		e := roster.Entry{
			Site: s.Id, Group: pipeline.Group, Holder: l.head.Cluster, Dest: pipeline.Dest, Topic: topic, Checkpoint: l.Checkpoint(),
			Unfinished: l.paths.unfinished, Asks: s.Asks, Mirrors: l.rosterMirrors(),
		}
		for _, p := range l.head.Partitions {
			if p.Partition.Topic == topic && l.ofLatestTopic(p) {
				e.TopicID, e.Partitions = roster.TopicID(p.Partition.TopicId), append(e.Partitions, showPartition(p))
			}
		}
		for _, sender := range senders {
			if sender.Topic == topic {
				e.Senders = append(e.Senders, roster.Sender{
					Name: sender.Name, ID: sender.ID, Heard: sender.LastHeartbeat, Backlog: sender.Backlog, BacklogBytes: sender.BacklogBytes,
					Owed: sender.Owed, Stopped: sender.Stopped, Silent: sender.Silent,
				})
			}
		}
		entries = append(entries, e)
	}
	return entries
}

func showPartition(p *state.Partition) roster.Partition {
	shown := roster.Partition{Number: p.Partition.Number, Began: p.Began, Waived: p.Waived, Read: heard(p), End: heard(p)}
	for first, end := range wire.Ranges(p.Missed).Runs() {
		shown.Gaps = append(shown.Gaps, roster.Gap{First: first, End: end})
	}
	return shown
}

// start is position, and also tells the worker of the gaps that this has found, for its log.
func (l *Ledger) start(op *wire.Position) *wire.Start {
	before := l.head.Gaps
	start := l.position(op)
	for _, found := range l.latestGaps(l.head.Gaps - before) {
		start.Gaps = append(start.Gaps, found.Gap)
	}
	return start
}

// latestGaps returns the last n gaps, or as many of them as are kept.
func (l *Ledger) latestGaps(n int64) []*state.Gap {
	kept := l.head.RecentGaps
	return slices.Clone(kept[len(kept)-int(min(n, int64(len(kept)))):])
}
