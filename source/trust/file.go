package trust

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// File is a worker's trust file.
type File struct {
	reloader[List]
	// ReportOnly lets untrusted records through, and only tells of them.
	ReportOnly bool

	untrusted atomic.Int64
	reporting rate.Sometimes
	latest    atomic.Pointer[string] // the last untrusted record that was logged
}

// Open loads a worker's trust file. Watch then keeps it up to date.
func Open(path string, reportOnly bool, log *slog.Logger) (*File, error) {
	f := &File{ReportOnly: reportOnly, reporting: rate.Sometimes{First: 10, Interval: time.Second}}
	if err := f.open(path, Load, log); err != nil {
		return nil, err
	}
	return f, nil
}

// Note counts an untrusted record.
func (f *File) Note(path string, why error) {
	f.untrusted.Add(1)
	if !f.ReportOnly {
		return // its dead letter tells of it
	}
	f.reporting.Do(func() {
		f.latest.Store(new(fmt.Sprintf("%q: %v", path, why)))
		f.log.Warn("an untrusted record is accepted, since --trust-mode is report", "path", path, "reason", why)
	})
}

// Untrusted returns how many records Note has counted.
func (f *File) Untrusted() int64 { return f.untrusted.Load() }

// Warnings returns what the status should say.
func (f *File) Warnings() (warnings []string) {
	if why := f.broken.Load(); why != nil {
		warnings = append(warnings, "the trust file cannot be loaded, so the last good one stays in force: "+*why)
	}
	if latest := f.latest.Load(); latest != nil {
		return append(warnings, fmt.Sprintf("--trust-mode is report, and %d untrusted records were accepted, such as one of %s", f.Untrusted(), *latest))
	}
	if f.ReportOnly {
		warnings = append(warnings, "--trust-mode is report, so untrusted records would be accepted; there has been none")
	}
	return warnings
}
