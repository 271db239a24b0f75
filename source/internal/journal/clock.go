package journal

import "time"

const (
	// longestStep is the most that a clock is believed to have stepped back
	// wrongly. It is long, since to take a step back for a correction has new
	// versions discarded as older, while the opposite shows as dead letters.
	longestStep = 300 * 24 * time.Hour
	// firstYear is the record format's. A clock before it has been reset.
	firstYear = 2026
)

// Misdated reports whether the generation was created by a clock that was far
// ahead and has been corrected. The coordinator has then refused it, and would
// refuse any that followed it in time.
func (e *Entry) Misdated(now time.Time) bool {
	return e.Created.Sub(now) > longestStep && now.Year() >= firstYear && !e.accepted()
}

// accepted reports whether a pipeline is known to have taken this time for good.
func (e *Entry) accepted() bool { return e.Vouched || len(e.Published) > 0 }

// Follow dates e after the path's previous generation, whatever the clock says,
// unless that one is misdated.
func (e *Entry) Follow(previous *Entry, now time.Time) {
	e.Created = now
	if !now.After(previous.Created) && !previous.Misdated(now) {
		e.Created, e.Vouched = previous.Created.Add(time.Nanosecond), previous.accepted()
	}
}
