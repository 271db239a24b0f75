package config

import (
	"fmt"
	"strings"
	"time"
)

// ParsePeriod returns the first and the last moment of the day, minute or second that text names. Without a zone, text
// is in now's.
func ParsePeriod(text string, now time.Time) (first, last time.Time, _ error) {
	dayOf := func(t time.Time) (first, last time.Time, _ error) {
		return time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, t.Location()), time.Date(t.Year(), t.Month(), t.Day()+1, 0, 0, 0, -1, t.Location()), nil
	}
	written := strings.ToUpper(strings.TrimSpace(text))
	switch written {
	case "NOW":
		return now, now, nil
	case "TODAY":
		return dayOf(now)
	case "YESTERDAY":
		return dayOf(now.AddDate(0, 0, -1))
	}
	if day, err := time.ParseInLocation(time.DateOnly, written, now.Location()); err == nil {
		return dayOf(day)
	}
	written = strings.ReplaceAll(strings.Replace(strings.Replace(written, "UTC", "Z", 1), " ", "T", 1), " ", "")
	for layout, unit := range map[string]time.Duration{
		"2006-01-02T15:04": time.Minute, "2006-01-02T15:04:05": time.Second,
		"20060102T150405": time.Second, // as in a kept name
	} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			t, err := time.ParseInLocation(layout+zone, written, now.Location())
			if err == nil && strings.ContainsAny(written, ".,") { // a fraction names the very moment
				return t, t, nil
			} else if err == nil {
				return t, t.Add(unit - 1), nil
			}
		}
	}
	return first, last, fmt.Errorf(`%q is no time such as 2026-03-17, "2026-03-17 14:30", 2026-03-17T14:30:00Z, yesterday or now`, text)
}

// Since is a flag for a moment in the past: a duration before now, or the start of what ParsePeriod reads.
type Since struct{ time.Time }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Since) UnmarshalText(text []byte) (err error) {
	normalized, _ := normalizeDuration(strings.Join(strings.Fields(string(text)), " ")) // it is empty after an error
	if ago, err := time.ParseDuration(normalized); err == nil && ago >= 0 {
		s.Time = time.Now().Add(-ago)
		return nil
	}
	if s.Time, _, err = ParsePeriod(string(text), time.Now()); err != nil {
		return fmt.Errorf("%w, and no duration such as 90m or 7d", err)
	}
	return nil
}
