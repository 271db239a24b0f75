package storage

import (
	"fmt"
	"time"
)

// Findings say how the guarantees stand on a destination, as far as its trial has shown.
type Findings struct {
	P1 Finding // a visible file is whole
	P2 Finding // a path never returns to an older generation
	P6 Finding // nothing is left behind
	// Advice says how to fix what kept the trial from its end, or else what is weaker.
	Advice string
}

// Finding says in one sentence how a guarantee is upheld, or why it is weaker.
type Finding struct {
	Sentence string
	Weaker   bool
	// Refusal is set if the guarantee cannot be had however the store is used, and
	// the operator has not accepted that. It says how to go on.
	Refusal string
}

// Weaker reports whether P1 or P2 is weaker.
func (f Findings) Weaker() bool { return f.P1.Weaker || f.P2.Weaker }

// Refusal returns an ErrUnsafe if the store must not be used.
func (f Findings) Refusal() error {
	for _, p := range []Finding{f.P1, f.P2} {
		if p.Refusal != "" {
			return fmt.Errorf("%w. %s To go on, %s", ErrUnsafe, p.Sentence, p.Refusal)
		}
	}
	return nil
}

// Check is the outcome of one of the doctor's checks.
type Check struct {
	Name, Subject string
	Status        Status
	Detail, Fix   string
	// Skew, if it is set, is all that the check found: how far the store's clock is ahead of this machine's.
	Skew *time.Duration
}

// Status is how a check ended, in the doctor's word for it.
type Status string

// The outcomes of a check.
const (
	OK   Status = "ok"
	Warn Status = "warn" // files arrive, but something is at risk
	Fail Status = "fail" // files do not arrive, or a guarantee does not hold
)

// Found returns c with an outcome.
func (c Check) Found(status Status, fix, format string, args ...any) Check {
	c.Status, c.Fix, c.Detail = status, fix, fmt.Sprintf(format, args...)
	return c
}

// OK returns c as a check that has passed.
func (c Check) OK(format string, args ...any) Check { return c.Found(OK, "", format, args...) }

// Guarantee returns c with the outcome for a guarantee. The fix is for one that is weaker.
func (c Check) Guarantee(name string, f Finding, fix string) Check {
	switch {
	case f.Refusal != "":
		return c.Found(Fail, f.Refusal, "%s cannot be had, so workers refuse this store. %s", name, f.Sentence)
	case f.Weaker:
		return c.Found(Warn, fix, "%s is weaker. %s", name, f.Sentence)
	}
	return c.OK("%s holds. %s", name, f.Sentence)
}
