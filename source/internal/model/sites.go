package model

import (
	"maps"
	"slices"
	"strings"
	"time"

	"chunkline/source/roster"
)

// Sites is what a sender remembers of the roster.
type Sites struct {
	// Roster is the entries as they were when a site last joined, left, or changed its filters or its start.
	Roster []roster.Entry `json:"roster"`
	// Incarnations has the Incarnation of each of those entries, by site.
	Incarnations map[string]string `json:"incarnations,omitempty"`
	// Waivers are the last entries that sites wrote about an earlier chunk topic, in which they began with a waiver.
	Waivers []roster.Entry `json:"waivers,omitempty"`
	// WaivedBy is when the sender first saw each waiver, by waiverKey. No later generation came before the site began,
	// even if a truncation has given its records earlier offsets.
	WaivedBy map[string]time.Time `json:"waived_by,omitempty"`
	// Repaid has, by site, the last checkpoint at which none of the journal's files was owed to it.
	Repaid map[string]string `json:"repaid,omitempty"`

	// Earlier releases kept answers by group, and often only the first. Such an answer is presumed to hold for the
	// Founders, which are the sites on the first roster that the sender saw, and for its group's heir, which is the
	// first site that was seen with that group.
	Founders []string          `json:"founders"`
	Heirs    map[string]string `json:"heirs"`
}

// With returns what is to be remembered after a look at the roster, and whether that differs.
func (s Sites) With(entries []roster.Entry, now time.Time) (_ Sites, differs bool) {
	if slices.EqualFunc(s.Roster, entries, func(a, b roster.Entry) bool {
		return SameTerms(&a, &b) && a.Holder == b.Holder && s.Incarnations[a.Site] == b.Incarnation
	}) {
		return s, false
	}
	next := Sites{Roster: entries, Founders: s.Founders, Heirs: map[string]string{}}
	for _, site := range entries {
		if next.Heirs[site.Group] == "" {
			next.Heirs[site.Group] = site.Site
		}
		if len(s.Founders) == 0 {
			next.Founders = append(next.Founders, site.Site)
		}
		if site.Incarnation != "" {
			if next.Incarnations == nil {
				next.Incarnations = map[string]string{}
			}
			next.Incarnations[site.Site] = site.Incarnation
		}
		for _, old := range slices.Concat(s.Waivers, s.Roster) {
			if old.Site == site.Site && old.Holder == site.Holder && old.TopicID != site.TopicID && hasWaiver(&old) {
				next.Waivers = append(next.Waivers, old)
			}
		}
	}
	maps.Copy(next.Heirs, s.Heirs)
	next.WaivedBy = s.dateWaivers(slices.Concat(next.Waivers, entries), now)
	return next, true
}

func waiverKey(site *roster.Entry) string { return site.Site + "/" + site.TopicID }

// dateWaivers returns the WaivedBy for entries. A waiver keeps its time unless a new ledger has skipped further ahead.
func (s *Sites) dateWaivers(entries []roster.Entry, now time.Time) map[string]time.Time {
	times := map[string]time.Time{}
	for _, site := range entries {
		if !hasWaiver(&site) {
			continue
		}
		seen, known := s.WaivedBy[waiverKey(&site)]
		if !known || slices.ContainsFunc(s.Roster, func(old roster.Entry) bool { return skipsAhead(&old, &site) }) {
			seen = now.UTC()
		}
		times[waiverKey(&site)] = seen
	}
	return times
}

func skipsAhead(old, site *roster.Entry) bool {
	return waiverKey(old) == waiverKey(site) && old.Holder != site.Holder && slices.ContainsFunc(site.Partitions, func(p roster.Partition) bool {
		was, _ := old.Partition(p.Number)
		return p.Waived && p.Began > was.Began
	})
}

// Remembered returns the entries whose Incarnation is known.
func (s *Sites) Remembered() (entries []roster.Entry) {
	for _, e := range s.Roster {
		if e.Incarnation = s.Incarnations[e.Site]; e.Incarnation != "" {
			entries = append(entries, e)
		}
	}
	return entries
}

// SameTerms reports whether two entries are of one site that wants the same files.
func SameTerms(a, b *roster.Entry) bool {
	waivers := func(e *roster.Entry) (began [][2]int64) {
		for _, p := range e.Partitions {
			if p.Waived {
				began = append(began, [2]int64{int64(p.Number), p.Began})
			}
		}
		return began
	}
	return a.Site == b.Site && a.Group == b.Group && a.TopicID == b.TopicID &&
		slices.Equal(a.Include, b.Include) && slices.Equal(a.Exclude, b.Exclude) && slices.Equal(waivers(a), waivers(b))
}

// Standing is whether a site has a generation, or why not.
type Standing uint8

// The standings. Only the last two leave the site owed anything.
const (
	Has      Standing = iota // it has published or kept it
	HasNewer                 // it has superseded it
	LeavesOut
	Waives   // it began later, and does not want what came before
	Presumed // it is taken to have it, by an answer that names no site
	Refuses
	Lacks
)

// Standing returns how an entry's generation stands at a site.
func (s *Sites) Standing(e *Entry, site *roster.Entry) Standing {
	switch answer, heir := e.Receipt(site.Site).Answer, s.Heirs[site.Group] == site.Site; {
	case answer.Arrived():
		return Has
	case answer == Superseded:
		return HasNewer
	case answer == Skipped, len(site.Include)+len(site.Exclude) > 0 && !site.Admits(e.Path), heir && slices.Contains(e.Skipped, site.Group):
		return LeavesOut
	case answer == Refused:
		return Refuses
	case answer == Unconfirmed, e.Mirrored(): // a mirror is a tree as it is, so it does not matter when a site began
		return Lacks
	case s.waives(s.inTopicOf(e, site), e):
		return Waives
	case answer == Lost:
		return Lacks
	case heir && slices.Contains(e.Published, site.Group):
		return Presumed
	case (len(e.Published) > 0 || e.Superseded && len(e.Receipts) == 0) && slices.Contains(s.Founders, site.Site):
		return Presumed
	}
	return Lacks
}

// inTopicOf returns the entry that says where a site began in the topic that a generation was sent to.
func (s *Sites) inTopicOf(e *Entry, site *roster.Entry) *roster.Entry {
	for i := range s.Waivers {
		if old := &s.Waivers[i]; old.Site == site.Site && old.TopicID == e.TopicID {
			return old
		}
	}
	return site
}

func hasWaiver(site *roster.Entry) bool {
	return slices.ContainsFunc(site.Partitions, func(p roster.Partition) bool { return p.Waived })
}

// waives reports whether all of a generation was sent before a site began, and the site does not want such files.
func (s *Sites) waives(site *roster.Entry, e *Entry) bool {
	switch {
	case e.State != Sent, !hasWaiver(site):
		return false
	case !SameTopic(e.TopicID, site.TopicID):
		return e.Elsewhere // otherwise it is the site that has yet to move to the new topic
	}
	if seen, known := s.WaivedBy[waiverKey(site)]; known && e.Created.After(seen) {
		return false
	}
	return !slices.ContainsFunc(e.Span, func(x Extent) bool {
		p, _ := site.Partition(x.Partition)
		return !p.Waived || x.Last >= p.Began
	})
}

// SameTopic reports whether two topic ids may be those of one topic. A broker that has no ids gives zeros.
func SameTopic(a, b string) bool {
	return a == b || strings.Trim(a, "0") == "" || strings.Trim(b, "0") == ""
}

// MissedBy reports whether a site began after one of the records, or has a gap among them.
func (s Span) MissedBy(site *roster.Entry) bool {
	return slices.ContainsFunc(s, func(x Extent) bool {
		p, _ := site.Partition(x.Partition)
		return x.First < p.Began || slices.ContainsFunc(p.Gaps, func(g roster.Gap) bool { return g.First <= x.Last && x.First < g.End })
	})
}
