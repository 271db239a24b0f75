package trust

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"chunkline/source/retry"
)

const pollInterval = time.Second

// File is a trust file that is reloaded when it, or a key that it names, changes.
type File struct {
	// ReportOnly lets untrusted records through, and only tells of them.
	ReportOnly bool

	path      string
	log       *slog.Logger
	list      atomic.Pointer[List]
	untrusted atomic.Int64
	reporting rate.Sometimes

	reloading sync.Mutex
	broken    atomic.Pointer[string] // why the file cannot be loaded now
	latest    atomic.Pointer[string] // the last untrusted record that was logged
}

// Open loads a trust file.
func Open(path string, reportOnly bool, log *slog.Logger) (*File, error) {
	list, err := Load(path)
	if err != nil {
		return nil, err
	}
	f := &File{ReportOnly: reportOnly, path: path, log: log, reporting: rate.Sometimes{First: 10, Interval: time.Second}}
	f.list.Store(list)
	return f, nil
}

// List returns the last content that could be loaded.
func (f *File) List() *List { return f.list.Load() }

// Watch reloads the file until ctx ends. It polls, since a Kubernetes volume or a network
// mount gives no notice. A change must be seen twice, so that a half-written file is not used.
func (f *File) Watch(ctx context.Context) {
	var before *List
	for retry.Sleep(ctx, pollInterval) == nil {
		f.reload(func(list *List) bool {
			stable := reflect.DeepEqual(list, before)
			before = list
			return stable
		})
	}
}

// Reload takes in a change without waiting for the next polls.
func (f *File) Reload() {
	if before, err := Load(f.path); err == nil && !reflect.DeepEqual(before, f.List()) {
		time.Sleep(pollInterval / 4)
		f.reload(func(list *List) bool { return reflect.DeepEqual(list, before) })
	}
}

func (f *File) reload(stable func(*List) bool) {
	f.reloading.Lock()
	defer f.reloading.Unlock()
	list, err := Load(f.path)
	switch {
	case !stable(list):
	case err != nil:
		if before := f.broken.Swap(new(err.Error())); before == nil || *before != err.Error() {
			f.log.Error("the trust file cannot be loaded, so the last good one stays in force", "error", err)
		}
	case f.broken.Swap(nil) != nil || !reflect.DeepEqual(list, f.List()):
		f.list.Store(list)
		f.log.Info("the trust file is reloaded", "keys", len(list.senders))
	}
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
