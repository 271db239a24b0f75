package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const mebibyte = 1 << 20

var targetsHead = row("Measure", "Target", "Median", "Least to most", "Runs", "Holds") + row("---", "---", "--:", "--:", "--:", "---")

// Targets is a Markdown table of every target and whether it holds.
func (s Sheet) Targets() string {
	table := targetsHead
	for _, runs := range s.targets() {
		table += targetRow(runs[0].What, runs)
	}
	return table
}

// Headline is a target that leads the report, and what it is called there.
type Headline struct{ Label, What string }

// TakeHeadlines removes some targets from the sheet, and returns their table.
func (s *Sheet) TakeHeadlines(headlines ...Headline) (string, error) {
	table := targetsHead
	for _, h := range headlines {
		targets := s.targets()
		i := slices.IndexFunc(targets, func(runs []Reading) bool { return runs[0].What == h.What })
		if i < 0 {
			return "", fmt.Errorf("there is no result for %q", h.What)
		}
		table += targetRow(h.Label, targets[i])
		s.Readings = slices.DeleteFunc(s.Readings, func(r Reading) bool { return r.What == h.What })
	}
	return table, nil
}

// UpdateHeadlines returns the table of some targets. One that has no result keeps the row that it has in page, if any.
func (s Sheet) UpdateHeadlines(page string, headlines ...Headline) string {
	table, targets := targetsHead, s.targets()
	for _, h := range headlines {
		if i := slices.IndexFunc(targets, func(runs []Reading) bool { return runs[0].What == h.What }); i >= 0 {
			table += targetRow(h.Label, targets[i])
			continue
		}
		for line := range strings.Lines(page) {
			if strings.HasPrefix(line, "| "+h.Label+" |") {
				table += line
			}
		}
	}
	return table
}

func targetRow(label string, runs []Reading) string {
	t, values := runs[0].Target, seriesOf(runs, func(r Reading) float64 { return r.Value })
	var limit, verdict string
	if t.Bound != "" {
		limit, verdict = fmt.Sprintf("%s %g%s", t.Bound, t.Limit, t.Unit), "**no**"
	}
	if t.holds(values) {
		verdict = "yes"
	}
	return row(label, limit, number(values.median())+t.Unit, spread(values), strconv.Itoa(len(runs)), verdict)
}

// Trials is a Markdown table of what each contestant took, in medians.
func (s Sheet) Trials() string {
	table := row("Trial", "Seconds", "Least to most", "Requests", "MiB written", "MiB read", "CPU seconds and peak MiB of each process") +
		row("---", "--:", "--:", "--:", "--:", "--:", "---")
	for _, runs := range s.trials() {
		count := func(figure func(Traffic) int64, unit float64) string {
			return whole(seriesOf(runs, func(c Cost) float64 { return float64(figure(c.Store)) / unit }).median())
		}
		seconds := seriesOf(runs, func(c Cost) float64 { return c.Elapsed.Seconds() })
		table += row(runs[0].Trial, number(seconds.median()), spread(seconds),
			count(func(t Traffic) int64 { return t.Requests }, 1),
			count(func(t Traffic) int64 { return t.Written }, mebibyte),
			count(func(t Traffic) int64 { return t.Read }, mebibyte), processes(runs))
	}
	return table
}

func processes(runs []Cost) string {
	var all []Use
	for _, c := range runs {
		all = append(all, c.Processes...)
	}
	var cells []string
	for _, uses := range grouped(all, func(u Use) string { return u.Name }) {
		cpu := seriesOf(uses, func(u Use) float64 { return u.CPU.Seconds() })
		peak := seriesOf(uses, func(u Use) float64 { return float64(u.Peak) / mebibyte })
		cell := fmt.Sprintf("%s %.1f", uses[0].Name, cpu.median())
		if peak.median() > 0 {
			cell += " / " + whole(peak.median())
		}
		cells = append(cells, cell)
	}
	return strings.Join(cells, ", ")
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func spread(s series) string { return number(slices.Min(s)) + " to " + number(slices.Max(s)) }

// number gives three significant digits, or all that are before the point.
func number(v float64) string {
	switch {
	case v >= 100 || v == math.Trunc(v):
		return whole(v)
	case v >= 10:
		return fmt.Sprintf("%.1f", v)
	case v >= 1:
		return fmt.Sprintf("%.2f", v)
	}
	return fmt.Sprintf("%.3f", v)
}

func whole(v float64) string {
	digits := fmt.Sprintf("%.0f", v)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
