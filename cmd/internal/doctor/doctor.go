// Package doctor checks the services that a pipeline depends on, and says how to fix what
// it finds. It creates no topic, joins no group and leaves nothing in the store.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Status is the outcome of a check.
type Status string

// The outcomes.
const (
	OK      Status = "ok"
	Warn    Status = "warn" // files arrive, but something is at risk
	Fail    Status = "fail" // files do not arrive, or a guarantee does not hold
	Skipped Status = "skipped"
)

// Finding is the outcome of one check of one thing.
type Finding struct {
	Check   string `json:"check"`
	Subject string `json:"subject"`
	Status  Status `json:"status"`
	Detail  string `json:"detail"`
	Fix     string `json:"mend,omitempty"` // the suggested fix, whose released JSON name is mend
}

// check names a check and its subject.
type check struct{ name, subject string }

func (c check) found(status Status, fix, format string, args ...any) Finding {
	return Finding{Check: c.name, Subject: c.subject, Status: status, Detail: fmt.Sprintf(format, args...), Fix: fix}
}

func (c check) ok(format string, args ...any) Finding { return c.found(OK, "", format, args...) }

// clock checks the skew of another machine's clock. S3 refuses requests
// that are 15 minutes off, and senders' clocks order the generations of a path.
func clock(subject string, skew time.Duration) Finding {
	const fix = "set the clocks of both machines by NTP"
	c, status, side := check{"clock", subject}, Warn, "ahead of"
	switch {
	case skew.Abs() < 30*time.Second:
		return c.ok("within 30s of this machine's")
	case skew.Abs() >= 15*time.Minute:
		status = Fail
	}
	if skew < 0 {
		side = "behind"
	}
	return c.found(status, fix, "%s %s this machine's", skew.Abs().Round(time.Second), side)
}

// Report is the outcome of all checks, and what --json prints.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// Suite is the checks of one service.
type Suite func(context.Context) []Finding

// Known returns a suite whose only finding is known without running anything.
func Known(f Finding) Suite {
	return func(context.Context) []Finding { return []Finding{f} }
}

// Run runs the suites in parallel, and returns their findings in order. The error counts the failures.
func Run(ctx context.Context, suites ...Suite) (Report, error) {
	results := make([][]Finding, len(suites))
	var running sync.WaitGroup
	for i, suite := range suites {
		running.Go(func() { results[i] = suite(ctx) })
	}
	running.Wait()
	findings := slices.Concat(results...)
	failed := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Status != Fail })
	if len(failed) > 0 {
		return Report{Findings: findings}, fmt.Errorf("%d of %d checks failed", len(failed), len(findings))
	}
	return Report{OK: true, Findings: findings}, nil
}
