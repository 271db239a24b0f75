package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Two senders under --after delete send different files by the same few names. A file that one of them has removed
// exists only at the destination, which must therefore have it for good: at its path, or kept beside that.
const (
	reusedFolder = "reused"
	reusedNames  = 4
	reusedEvery  = 100 * time.Millisecond // the mean time between attempts to use a name again
)

// reused knows which of those files must be found. They are numbered from 1, whatever their names.
type reused struct {
	mu          sync.Mutex
	written     uint64
	overwritten map[uint64]bool // at the sender, which then need not have sent them
}

// put gives a name its next file if the name is free. If it is not, that takes overwrite.
func (u *reused) put(name, scratch string, size int, overwrite bool) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err := os.WriteFile(scratch, content(reusedFolder, u.written+1, size), 0o644); err != nil {
		return err
	}
	switch err := os.Link(scratch, name); {
	case err == nil:
		u.written++
		return os.Remove(scratch)
	case !errors.Is(err, fs.ErrExist):
		return err
	case !overwrite:
		return nil
	}
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the sender has just taken it
	} else if err != nil {
		return err
	}
	old, err := identify(reusedFolder, data)
	if err != nil {
		return err
	}
	if u.overwritten == nil {
		u.overwritten = map[uint64]bool{}
	}
	u.written, u.overwritten[old] = u.written+1, true
	return os.Rename(scratch, name)
}

// check is given the numbers of the files at a destination, by their names. It returns how many of those that a
// sender has removed are only there because they were kept.
func (u *reused) check(found map[string]uint64) (kept int, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	present, atPath := map[uint64]bool{}, map[uint64]bool{}
	for name, n := range found {
		present[n], atPath[n] = true, atPath[n] || !strings.Contains(name, "~")
	}
	var lost []uint64
	for n := uint64(1); n <= u.written; n++ {
		switch {
		case u.overwritten[n]:
		case !present[n]:
			lost = append(lost, n)
		case !atPath[n]:
			kept++
		}
	}
	switch {
	case len(lost) > 0:
		return kept, fmt.Errorf("%d of the %d files that the senders removed are lost, such as the numbers %v", len(lost), u.removed(), lost[:min(len(lost), 10)])
	case kept == 0:
		return 0, errors.New("no removed file was replaced at the destination, so the run proves nothing about keeping")
	}
	return kept, nil
}

func (u *reused) removed() int { return int(u.written) - len(u.overwritten) }

// reuseNames writes such files until calm ends.
func (r *run) reuseNames(calm context.Context) error {
	random := rand.New(rand.NewPCG(r.seed, 100))
	for pause(calm, time.Duration(random.Int64N(int64(2*reusedEvery)))) {
		folder := filepath.Join(r.outbox(firstDeleting+random.IntN(2)), reusedFolder)
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
		name := filepath.Join(folder, fmt.Sprintf("%d.bin", random.IntN(reusedNames)))
		if err := r.reused.put(name, filepath.Join(r.dir, dataFolder, "next"), anySize(random), random.IntN(20) == 0); err != nil {
			return err
		}
	}
	return nil
}

// anySize is mostly less than a chunk, sometimes several, and seldom more than a stripe.
func anySize(random *rand.Rand) int {
	switch n := random.IntN(400); {
	case n == 0:
		return 17<<20 + random.IntN(1<<20)
	case n < 10:
		return 1<<20 + random.IntN(1<<20)
	}
	return headerSize + random.IntN(32<<10)
}

// allRemoved fails while a deleting sender still has a file.
func (r *run) allRemoved() error {
	for i := firstDeleting; i < len(r.senders); i++ {
		if left, err := fs.Glob(os.DirFS(r.outbox(i)), reusedFolder+"/*"); err != nil || len(left) > 0 {
			return errors.Join(err, fmt.Errorf("%s still has %q", senderName(i), left))
		}
	}
	return nil
}

// checkReused looks once, and does not wait: a sender may remove a file only when every destination has it.
func (r *run) checkReused(ctx context.Context, d *destination) error {
	names, err := r.list(ctx, d, reusedFolder)
	if err != nil {
		return err
	}
	found := map[string]uint64{}
	for _, name := range names {
		data, err := r.fetch(ctx, d, name)
		if err == nil {
			found[name], err = identify(reusedFolder, data)
		}
		if err != nil {
			return fmt.Errorf("%s at %s: %w", name, d.name, err)
		}
	}
	kept, err := r.reused.check(found)
	if err != nil {
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(found)) {
			lines = append(lines, fmt.Sprint(name, " ", found[name]))
		}
		return errors.Join(fmt.Errorf("%s: %w", d.name, err), r.save("reused.txt", lines))
	}
	fmt.Printf("%s has all %d files that the senders removed, %d of them as kept files\n", d.name, r.reused.removed(), kept)
	return nil
}
