package versions

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime returns the last moment of the day, minute or second that text names, so that a date
// gives that day's version and a listed time the version that it was listed for. Without a zone, text is in now's.
func ParseTime(text string, now time.Time) (time.Time, error) {
	endOfDay := func(t time.Time) time.Time {
		return time.Date(t.Year(), t.Month(), t.Day()+1, 0, 0, 0, -1, t.Location())
	}
	written := strings.ToUpper(strings.TrimSpace(text))
	switch written {
	case "NOW":
		return now, nil
	case "TODAY":
		return endOfDay(now), nil
	case "YESTERDAY":
		return endOfDay(now.AddDate(0, 0, -1)), nil
	}
	if day, err := time.ParseInLocation(time.DateOnly, written, now.Location()); err == nil {
		return endOfDay(day), nil
	}
	written = strings.ReplaceAll(strings.Replace(strings.Replace(written, "UTC", "Z", 1), " ", "T", 1), " ", "")
	for layout, unit := range map[string]time.Duration{
		"2006-01-02T15:04": time.Minute, "2006-01-02T15:04:05": time.Second,
		"20060102T150405": time.Second, // as in a kept name
	} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			t, err := time.ParseInLocation(layout+zone, written, now.Location())
			if err == nil && strings.ContainsAny(written, ".,") { // a fraction names the very moment
				return t, nil
			} else if err == nil {
				return t.Add(unit - 1), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf(`%q is no time such as 2026-03-17, "2026-03-17 14:30", 2026-03-17T14:30:00Z, yesterday or now`, text)
}
