// Package timetable is a rate limit that changes through the week.
package timetable

import (
	"fmt"
	"time"
)

// EveryDay is the Day of an entry that comes round daily.
const EveryDay time.Weekday = -1

const (
	day  = 24 * 60 // minutes
	week = 7 * day
)

// Entry sets the limit from a time on, until the time of another entry comes.
type Entry struct {
	Day          time.Weekday
	Hour, Minute int
	// Limit is in bytes a second, and 0 is none.
	Limit int64
}

// Table is entries in any order. Of two that have the same time, the later counts. An empty table sets no limit.
type Table []Entry

// Constant returns the table that has one limit at all times.
func Constant(limit int64) Table { return Table{{Day: EveryDay, Limit: limit}} }

// Check says why an entry has no time, or returns nil.
func (t Table) Check() error {
	for _, e := range t {
		if e.Day < EveryDay || e.Day > time.Saturday {
			return fmt.Errorf("%d is no weekday", e.Day)
		} else if e.Hour < 0 || e.Hour > 23 || e.Minute < 0 || e.Minute > 59 {
			return fmt.Errorf("%02d:%02d is no time from 00:00 to 23:59", e.Hour, e.Minute)
		}
	}
	return nil
}

// LimitAt returns the limit at a time, by the clock of that time's location.
func (t Table) LimitAt(now time.Time) (limit int64) {
	hour, minute, _ := now.Clock()
	youngest := week
	for _, e := range t {
		age := (hour-e.Hour)*60 + minute - e.Minute
		if e.Day == EveryDay {
			age = (age + day) % day
		} else {
			age = (age + int(now.Weekday()-e.Day)*day + week) % week
		}
		if age <= youngest {
			youngest, limit = age, e.Limit
		}
	}
	return limit
}
