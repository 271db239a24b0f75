// Package doctor examines what a pipeline stands on, and says how to mend what
// it finds. It creates no topic, joins no group and leaves nothing in the store.
package doctor

import (
	"fmt"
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
	Mend    string `json:"mend,omitempty"`
}

// check names a check and what it looks at.
type check struct{ name, subject string }

func (c check) found(status Status, mend, format string, args ...any) Finding {
	return Finding{Check: c.name, Subject: c.subject, Status: status, Detail: fmt.Sprintf(format, args...), Mend: mend}
}

func (c check) ok(format string, args ...any) Finding { return c.found(OK, "", format, args...) }

// clock judges how far another machine's clock is ahead. S3 refuses requests
// that are 15 minutes off, and senders' clocks order the generations of a path.
func clock(subject string, skew time.Duration) Finding {
	const mend = "set the clocks of both machines by NTP"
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
	return c.found(status, mend, "%s %s this machine's", skew.Abs().Round(time.Second), side)
}
