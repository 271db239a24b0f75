package trust

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"chunkline/source/retry"
)

const pollInterval = time.Second

// content is what a trust file lists.
type content interface {
	List | Sites
	keys() int
}

// reloader holds a trust file's content, and loads it again when the file, or a key that it names, changes.
type reloader[L content] struct {
	load func() (*L, error)
	log  *slog.Logger
	list atomic.Pointer[L]

	reloading sync.Mutex
	broken    atomic.Pointer[string] // why the file cannot be loaded now
}

func (r *reloader[L]) open(path string, load func(path string) (*L, error), log *slog.Logger) error {
	r.load, r.log = func() (*L, error) { return load(path) }, log
	list, err := r.load()
	r.list.Store(list)
	return err
}

// List returns the last content that could be loaded. It is the same pointer until that changes.
func (r *reloader[L]) List() *L { return r.list.Load() }

// Watch reloads the file until ctx ends. It polls, since a Kubernetes volume or a network
// mount gives no notice. A change must be seen twice, so that a half-written file is not used.
func (r *reloader[L]) Watch(ctx context.Context) {
	var before *L
	for retry.Sleep(ctx, pollInterval) == nil {
		r.reload(func(list *L) bool {
			stable := reflect.DeepEqual(list, before)
			before = list
			return stable
		})
	}
}

// Reload takes in a change without waiting for the next polls.
func (r *reloader[L]) Reload() {
	if before, err := r.load(); err == nil && !reflect.DeepEqual(before, r.List()) {
		time.Sleep(pollInterval / 4)
		r.reload(func(list *L) bool { return reflect.DeepEqual(list, before) })
	}
}

func (r *reloader[L]) reload(stable func(*L) bool) {
	r.reloading.Lock()
	defer r.reloading.Unlock()
	list, err := r.load()
	switch {
	case !stable(list):
	case err != nil:
		if before := r.broken.Swap(new(err.Error())); before == nil || *before != err.Error() {
			r.log.Error("the trust file cannot be loaded, so the last good one stays in force", "error", err)
		}
	case r.broken.Swap(nil) != nil || !reflect.DeepEqual(list, r.List()):
		r.list.Store(list)
		r.log.Info("the trust file is reloaded", "keys", (*list).keys())
	}
}
