package receipt

import (
	"log/slog"
	"time"

	"chunkline/source/event"
)

// skipWarningEvery is the least time between two warnings that one group leaves files out.
const skipWarningEvery = time.Minute

// Advisor warns a sender that names no groups, and so takes the first pipeline's answer, when that may not be what
// its user wants. It is for one goroutine.
type Advisor struct {
	groups  Groups
	removes bool
	log     *slog.Logger

	first  string // the first group that was heard
	warned bool   // of a second group
	skips  map[string]skips
}

// skips is what has been said about the files that a group leaves out.
type skips struct {
	warned   time.Time
	unlogged int
}

// NewAdvisor returns an advisor, which is silent if groups are named. removes says that the sender moves or
// deletes a file once it is published.
func NewAdvisor(groups Groups, removes bool, log *slog.Logger) *Advisor {
	return &Advisor{groups: groups, removes: removes, log: log, skips: map[string]skips{}}
}

// Heard takes note of an event about anyone's file, and warns once if it is from a second group.
func (a *Advisor) Heard(e *event.Event) {
	switch {
	case len(a.groups) > 0 || a.warned:
	case a.first == "":
		a.first = e.Group()
	case a.first != e.Group():
		a.warned = true
		effect := "the first receipt counts for all"
		if a.removes {
			effect = "the first receipt removes the file, even if the others do not have it yet"
		}
		a.log.Warn("several consumer groups answer on this topic, and "+effect+"; name those that must answer with --wait-for",
			"groups", a.first+","+e.Group())
	}
}

// Skipped warns that a group leaves out a file whose receipt is awaited. A filter may leave out thousands, so
// those that follow closely are only counted, for the group's next warning.
func (a *Advisor) Skipped(e *event.Event) {
	if len(a.groups) > 0 {
		return
	}
	s := a.skips[e.Group()]
	if s.warned.IsZero() || time.Since(s.warned) >= skipWarningEvery {
		log := a.log
		if s.unlogged > 0 {
			log = log.With("others_since_last_warning", s.unlogged)
		}
		log.Warn("a group leaves the file out, so the sender waits for another pipeline; with --wait-for this would count as the group's answer",
			"group", e.Group(), "path", e.Data.Path, "reason", e.Data.Reason)
		s = skips{warned: time.Now()}
	} else {
		s.unlogged++
	}
	a.skips[e.Group()] = s
}
