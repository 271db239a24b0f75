package journal

import "time"

const (
	// maxClockStep is the largest backward step of the clock that is treated as an error of the clock, and not as
	// its correction. It is long because wrongly assuming a correction has new versions silently discarded as
	// older, while the opposite mistake shows up as dead letters.
	maxClockStep = 300 * 24 * time.Hour
	// firstYear is when the record format was defined. A clock that shows an earlier year has been reset.
	firstYear = 2026
)

// Misdated reports whether the generation was created by a clock that was far
// ahead and has been corrected. The coordinator has then refused it, and would
// refuse any that followed it in time.
func (e *Entry) Misdated(now time.Time) bool {
	return e.Created.Sub(now) > maxClockStep && now.Year() >= firstYear && !e.accepted()
}

// accepted reports whether a pipeline is known to have accepted this creation time as valid.
func (e *Entry) accepted() bool { return e.FollowsPublished || len(e.Published) > 0 }

// DateAfter sets e.Created later than the path's previous generation, even if the clock has stepped back, unless
// that generation is misdated.
func (e *Entry) DateAfter(previous *Entry, now time.Time) {
	e.Created = now
	if !now.After(previous.Created) && !previous.Misdated(now) {
		e.Created, e.FollowsPublished = previous.Created.Add(time.Nanosecond), previous.accepted()
	}
}
