package plan_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"chunkline/source/roster"
)

// sites is the roster of a transcript. The topic has one partition, in which each transfer takes one offset. These
// commands change it:
//
//	site NAME [WORD...]       put a site on the roster, or renew it as live and caught up. NAME is its id, and up to
//	                          any "2" its group. The words are:
//	  down | behind           it is stopped, or has yet to catch up
//	  gap                     it has missed what was written since its last such line
//	  late | from-now         it begins at the log's end, without or with a waiver
//	  exclude=GLOB | asks     it gets a filter, or asks for what it has refused
//	  forget                  it leaves the roster
//	roster empty|none|denied  there is no site, no topic, or no permission
//	trust NAME...             the sender has a trust file
//	recreate                  the topic is a new one
//	truncate OFFSET           the log is cut there
//	beats                     show heartbeats
//
// An event names its site if that has ever been on the roster, or if it is "guest".
type sites struct {
	roster roster.Roster
	seen   []string
	end    int64
	beats  bool
}

// actOnSites reports whether words are one of those commands.
func (a *actor) actOnSites(words []string) bool {
	r := &a.sites.roster
	r.Sites = slices.Clone(r.Sites)
	switch words[0] {
	case "site":
		r.Access = roster.Read
		a.changeSite(words[1], words[2:])
	case "roster":
		r.Sites, r.Access = nil, map[string]roster.Access{"empty": roster.Read, "none": roster.NoTopic, "denied": roster.Denied}[words[1]]
	case "trust":
		r.Signed = true
		for _, name := range strings.Fields(strings.Join(words[1:], " ")) {
			r.Trusted, a.sites.seen = append(r.Trusted, roster.Trusted{Site: name, Name: name}), append(a.sites.seen, name)
		}
	case "recreate":
		a.sites.end = 0
		a.RecreateTopic(a.TopicID + "1")
	case "truncate":
		a.sites.end, _ = strconv.ParseInt(words[1], 10, 64) // the transcript shows a mistake
	case "beats":
		a.sites.beats = true
	default:
		return false
	}
	a.renewSites()
	return true
}

func (a *actor) changeSite(name string, words []string) {
	r, end := &a.sites.roster, a.sites.end
	if r.Site(name) == nil {
		r.Sites, a.sites.seen = append(r.Sites, roster.Entry{Site: name, Group: strings.TrimSuffix(name, "2")}), append(a.sites.seen, name)
	}
	e := r.Site(name)
	if e.Partitions == nil || e.TopicID != a.TopicID {
		e.Partitions, e.TopicID = []roster.Partition{{}}, a.TopicID
	}
	e.Partitions, e.Stopped, e.CaughtUp, e.Written = slices.Clone(e.Partitions), false, true, a.Now
	p := &e.Partitions[0]
	for _, word := range words {
		switch word, value, _ := strings.Cut(word, "="); word {
		case "down":
			e.Stopped = true
		case "behind":
			e.CaughtUp = false
		case "gap":
			p.Gaps, e.Checkpoint = append(slices.Clip(p.Gaps), roster.Gap{First: p.Read, End: end}), fmt.Sprint("gap", len(p.Gaps)+1)
		case "late", "from-now":
			p.Began, p.Waived, p.Gaps = end, word == "from-now", nil
		case "exclude":
			e.Exclude = []string{value}
		case "asks":
			e.Asks++
		case "forget":
			r.Sites = slices.DeleteFunc(r.Sites, func(e roster.Entry) bool { return e.Site == name })
			return
		}
	}
	if p.End = end; e.CaughtUp && !e.Stopped {
		p.Read = end
	} else {
		p.End++
	}
}

func (a *actor) renewSites() {
	r := &a.sites.roster
	r.Sites = slices.Clone(r.Sites)
	for i := range r.Sites {
		if !r.Sites[i].Stopped {
			r.Sites[i].Written = a.Now
		}
	}
	if !a.running {
		a.Planner = nil
	}
	if r.Access != roster.Unknown {
		a.SetRoster(*r)
	}
}
