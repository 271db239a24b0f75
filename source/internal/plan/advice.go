package plan

import (
	"log/slog"
	"strings"
	"time"

	"chunkline/source/event"
	"chunkline/source/roster"
)

// skipWarningEvery is the least time between two warnings that one group leaves files out.
const skipWarningEvery = time.Minute

// advisor is the state of the warnings that a sender's settings may not do what its user wants.
type advisor struct {
	given map[string]bool // the warnings about the roster that still hold

	first  string // the first group that was heard
	warned bool   // of a second group
	skips  map[string]skips
}

// skips is what has been said about the files that a group leaves out.
type skips struct {
	warned   time.Time
	unlogged int
}

// adviseOfRoster warns if no site reads the topic, or if a group that must answer is not among those that do.
func (p *Planner) adviseOfRoster() {
	was, topic := p.advisor.given, p.opts.Topic
	p.advisor.given = map[string]bool{}
	advise := func(key string, level slog.Level, message string, args ...any) {
		if p.advisor.given[key] = true; !was[key] {
			p.log(level, message, args...)
		}
	}
	if p.access == roster.Denied {
		if p.repays {
			advise("denied", slog.LevelWarn, "the roster may not be read, so sites are not sent the files that they have missed; allow this client Read on its topic",
				"topic", roster.Topic(topic))
		}
		return
	}
	var groups []string
	for _, s := range p.sites {
		if groups = with(groups, s.Group); s.Written.IsZero() {
			advise("unsigned "+s.Site, slog.LevelWarn, "a site in the trust file has no signed entry on the roster", "site", s.Group, "id", s.Site)
		}
	}
	if len(groups) == 0 {
		message := "no site is on the roster, so nobody may be reading the topic; check --topic, and that a receiver has been started"
		if p.opts.Remove && p.removal.all && p.access == roster.Read {
			message += "; --after keeps the files until then"
		}
		advise("empty", slog.LevelWarn, message, "topic", topic)
		return
	}
	for _, group := range p.strangers {
		advise("unknown "+group, slog.LevelWarn, "--wait-for names a group that is not on the roster, so its answers may never come",
			"group", group, "sites", strings.Join(groups, ","))
	}
}

// adviseOfGroup warns once if events, about anyone's files, come from a second group while there is no roster.
func (p *Planner) adviseOfGroup(ev *event.Event) {
	switch a := &p.advisor; {
	case len(p.opts.Groups) > 0 || len(p.sites) > 0 || p.access == roster.Read || a.warned:
	case a.first == "":
		a.first = ev.Group()
	case a.first != ev.Group():
		a.warned = true
		effect := "the first receipt counts for all"
		if p.opts.Remove {
			effect = "the first receipt removes the file, even if the others do not have it yet"
		}
		p.log(slog.LevelWarn, "several consumer groups answer on this topic, and "+effect+"; name those that must answer with --wait-for",
			"groups", a.first+","+ev.Group())
	}
}

// adviseOfSkip warns that a group leaves out a file whose receipt is awaited. A filter may leave out thousands, so
// those that follow closely are only counted, for the group's next warning.
func (p *Planner) adviseOfSkip(ev *event.Event) {
	s := p.advisor.skips[ev.Group()]
	if s.unlogged++; p.wait.takesFirst() && (s.warned.IsZero() || p.now.Sub(s.warned) >= skipWarningEvery) {
		var args []any
		if s.unlogged > 1 {
			args = []any{"others_since_last_warning", s.unlogged - 1}
		}
		p.log(slog.LevelWarn, "a group leaves the file out, so the sender waits for another pipeline; with --wait-for this would count as the group's answer",
			append(args, "group", ev.Group(), "path", ev.Data.Path, "reason", ev.Data.Reason)...)
		s = skips{warned: p.now}
	}
	p.advisor.skips[ev.Group()] = s
}
