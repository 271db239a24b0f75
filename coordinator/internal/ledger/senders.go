package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// Nobody here knows which files a gap held, but their senders do. So a gap stays open until each sender that the
// site knows of has said in a heartbeat that it has seen the gap in the roster, and owes the site nothing. A sender
// that sends no heartbeats cannot say so, and leaves it to an operator to acknowledge the gap.

const (
	// silentAfter is how many heartbeats in a row must fail to come for their sender to be silent.
	silentAfter = 5
	// sendersShown bounds the senders in the status.
	sendersShown = 100
)

// openGap counts a new gap as one that has yet to be made good.
func (l *Ledger) openGap() {
	if l.v4() {
		s := l.site()
		s.OpenGaps, s.MadeGood = s.OpenGaps+1, 0
	}
}

func (l *Ledger) senderBeat(op *wire.SenderBeat) {
	if !l.v4() || op.Time.AsTime().After(instant(l.head.Time).Add(time.Duration(l.head.Settings.MaxClockAhead))) {
		return // one that is dated too far ahead would hide all that follow it
	}
	s, key := l.site(), op.Topic+"/"+op.Id+"/"+op.Signer
	before := s.Senders[key]
	if before != nil && !op.Time.AsTime().After(before.Beat.Time.AsTime()) {
		return
	}
	if before == nil {
		l.makeRoomForSender()
	}
	if before == nil || l.silent(before) || before.Beat.Interval == 0 || op.Interval == 0 {
		s.SenderChanges++
	}
	s.Senders[key] = &state.Sender{Beat: op, Read: l.head.Time, IdleClock: l.head.IdleClock}
	switch {
	case s.OpenGaps > 0 && l.settled(op) && len(l.awaitedSenders()) == 0:
		s.OpenGaps, s.MadeGood = 0, s.OpenGaps
	case op.Owed > 0 && op.Checkpoint == l.Checkpoint() && before.GetBeat().GetCheckpoint() != op.Checkpoint:
		s.OpenGaps, s.MadeGood = s.OpenGaps+s.MadeGood, 0 // all of its earlier records were in the gaps
	}
}

// makeRoomForSender forgets the tenth of the senders that was heard longest ago.
func (l *Ledger) makeRoomForSender() {
	s := l.site()
	if s.Senders == nil {
		s.Senders = map[string]*state.Sender{}
	}
	if len(s.Senders) < maxSources {
		return
	}
	keys := slices.SortedFunc(maps.Keys(s.Senders), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Senders[a].Read, s.Senders[b].Read), cmp.Compare(a, b))
	})
	for _, key := range keys[:maxSources/10] {
		delete(s.Senders, key)
	}
}

func senderName(beat *wire.SenderBeat) string { return cmp.Or(beat.Signer, beat.Source) }

// settled reports whether a sender knows of every gap, and owes the site nothing.
func (l *Ledger) settled(beat *wire.SenderBeat) bool {
	return beat.Owed == 0 && beat.Checkpoint == l.Checkpoint()
}

// silent counts only the time in which the group had caught up, since otherwise the heartbeats may be in Kafka.
func (l *Ledger) silent(s *state.Sender) bool {
	return s.Beat.Interval > 0 && l.head.IdleClock-s.IdleClock > silentAfter*s.Beat.Interval
}

// awaitedSenders returns the names of the senders that keep the gaps open, in order.
func (l *Ledger) awaitedSenders() []string {
	awaited := map[string]bool{}
	for _, s := range l.head.Site.GetSenders() {
		name := senderName(s.Beat)
		awaited[name] = awaited[name] || !l.settled(s.Beat)
	}
	for _, latest := range l.latestGaps(1) {
		for name, source := range l.head.Sources {
			if _, beats := awaited[name]; !beats && !source.Excused && !source.FirstCreated.AsTime().After(instant(latest.Time)) {
				awaited[name] = true
			}
		}
	}
	maps.DeleteFunc(awaited, func(_ string, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(awaited))
}

// acknowledge closes the gaps, or forgets a silent sender, or says why it does not.
func (l *Ledger) acknowledge(op *wire.Acknowledge) (refusal string) {
	if !l.v4() {
		return reason.NothingToAcknowledge
	}
	s := l.site()
	if op.Sender != nil {
		known := len(s.Senders)
		maps.DeleteFunc(s.Senders, func(_ string, sender *state.Sender) bool {
			return senderName(sender.Beat) == *op.Sender && l.silent(sender)
		})
		if len(s.Senders) == known {
			return reason.NotSilent(*op.Sender)
		}
		s.SenderChanges++
		return ""
	}
	if op.Checkpoint != l.Checkpoint() {
		return reason.NewerGap
	}
	if s.MadeGood = 0; s.OpenGaps == 0 {
		return ""
	}
	// Those that never answered for these gaps are not awaited after the next one, unless they are heard again.
	maps.DeleteFunc(s.Senders, func(_ string, sender *state.Sender) bool { return sender.Beat.Interval == 0 && !l.settled(sender.Beat) })
	for _, name := range l.awaitedSenders() {
		if source := l.head.Sources[name]; source != nil {
			source.Excused = true
		}
	}
	s.OpenGaps = 0
	return ""
}

// Senders describes the senders whose heartbeats have been read: the silent ones, and then the others, each by name.
func (l *Ledger) Senders() (list []api.Sender) {
	var others []api.Sender
	senders := l.head.Site.GetSenders()
	for _, key := range slices.SortedFunc(maps.Keys(senders), func(a, b string) int {
		return cmp.Or(cmp.Compare(senderName(senders[a].Beat), senderName(senders[b].Beat)), cmp.Compare(a, b))
	}) {
		s, beat := senders[key], senders[key].Beat
		shown := api.Sender{
			Name: senderName(beat), ID: beat.Id, Topic: beat.Topic, LastHeartbeat: beat.Time.AsTime(),
			Backlog: beat.Backlog, BacklogBytes: beat.BacklogBytes, Owed: beat.Owed, Stopped: beat.Interval == 0, Silent: l.silent(s),
		}
		if read := instant(s.Read); read.Before(shown.LastHeartbeat) {
			shown.LastHeartbeat = read
		}
		if shown.Silent {
			list = append(list, shown)
		} else {
			others = append(others, shown)
		}
	}
	return append(list, others...)
}

// showSite adds the site's id, its senders and the open gaps to a status.
func (l *Ledger) showSite(s *api.Status) {
	s.Site, s.Senders = l.head.Site.GetId(), l.Senders()
	s.MoreSenders = max(0, len(s.Senders)-sendersShown)
	s.Senders = s.Senders[:min(len(s.Senders), sendersShown)]
	if s.OpenGaps = l.head.Site.GetOpenGaps(); s.OpenGaps > 0 {
		s.AwaitedSenders = l.awaitedSenders()
		s.MoreAwaitedSenders = max(0, len(s.AwaitedSenders)-sendersShown)
		s.AwaitedSenders = s.AwaitedSenders[:min(len(s.AwaitedSenders), sendersShown)]
	}
}
