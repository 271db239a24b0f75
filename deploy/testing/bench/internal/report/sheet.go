// Package report holds what the benchmark measured, and renders it.
package report

import (
	"slices"
	"time"
)

// Sheet is all runs of one measure.
type Sheet struct {
	Readings []Reading
	Costs    []Cost
}

// Target is a figure and the limit that it should keep. Without a Bound it is only shown.
type Target struct {
	What  string
	Unit  string // as it follows a number: "×", " s"
	Bound Bound
	Limit float64
}

// Bound is the side of its limit that a figure should be on.
type Bound string

const (
	AtLeast Bound = "≥"
	AtMost  Bound = "≤"
)

// Reading is one run's figure for a target.
type Reading struct {
	Target
	Value float64
}

// Cost is what one contestant took in one run.
type Cost struct {
	Trial     string
	Bytes     int64 // delivered
	Elapsed   time.Duration
	Processes []Use
	Store     Traffic
}

// Use is what one process took.
type Use struct {
	Name string
	CPU  time.Duration
	Peak int64 // resident bytes
}

// Traffic is what the store counted.
type Traffic struct {
	Requests int64
	Puts     int64 // of whole objects
	Gets     int64
	Written  int64
	Read     int64
}

// Sub returns the traffic since an earlier count.
func (t Traffic) Sub(earlier Traffic) Traffic {
	return Traffic{t.Requests - earlier.Requests, t.Puts - earlier.Puts, t.Gets - earlier.Gets, t.Written - earlier.Written, t.Read - earlier.Read}
}

// Rate is bytes a second.
func (c Cost) Rate() float64 { return float64(c.Bytes) / c.Elapsed.Seconds() }

// Read notes one run's figure.
func (s *Sheet) Read(t Target, value float64) { s.Readings = append(s.Readings, Reading{t, value}) }

// holds judges by the median.
func (t Target) holds(values series) bool {
	return t.Bound == AtLeast && values.median() >= t.Limit || t.Bound == AtMost && values.median() <= t.Limit
}

// series is one figure of each run. It is never empty.
type series []float64

func seriesOf[Run Reading | Cost | Use](runs []Run, figure func(Run) float64) (s series) {
	for _, run := range runs {
		s = append(s, figure(run))
	}
	return s
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// grouped gathers the runs that have one name, in the order of their first appearance.
func grouped[Run Reading | Cost | Use](runs []Run, name func(Run) string) (groups [][]Run) {
	for _, run := range runs {
		i := slices.IndexFunc(groups, func(group []Run) bool { return name(group[0]) == name(run) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], run)
	}
	return groups
}

func (s Sheet) targets() [][]Reading {
	return grouped(s.Readings, func(r Reading) string { return r.What })
}

func (s Sheet) trials() [][]Cost { return grouped(s.Costs, func(c Cost) string { return c.Trial }) }
