package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

// tree is a directory of files, with the length and the checksum of each.
type tree struct {
	dir   string
	sums  map[string]chunk.Sum
	bytes int64
}

// readTree reads every file, which also brings it into the page cache. It leaves out chunkline's own folder.
func readTree(dir string) (tree, error) {
	t := tree{dir: dir, sums: map[string]chunk.Sum{}}
	err := filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == chunk.Reserved:
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		sum, err := sumOf(name)
		t.sums[strings.TrimPrefix(name, dir)], t.bytes = sum, t.bytes+sum.Size
		return err
	})
	return t, err
}

func (t tree) warm() error {
	syscall.Sync()
	_, err := readTree(t.dir)
	return err
}

// checkCopy fails unless a directory has just the tree's files.
func (t tree) checkCopy(dir string) error {
	copied, err := readTree(dir)
	if err != nil {
		return err
	}
	for name, sum := range t.sums {
		if got, ok := copied.sums[name]; !ok || got != sum {
			return fmt.Errorf("%s is missing or differs", filepath.Join(dir, name))
		}
	}
	if len(copied.sums) != len(t.sums) {
		return fmt.Errorf("%s has %d files, not %d", dir, len(copied.sums), len(t.sums))
	}
	return nil
}

// goSource is the source of the Go release that runs the benchmark.
func (s *site) goSource(ctx context.Context) (tree, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return tree{}, fmt.Errorf("find Go's source: %w", err)
	}
	dir := filepath.Join(strings.TrimSpace(string(root)), "src")
	if s.smoke {
		dir = filepath.Join(dir, "net")
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return tree{}, err
	}
	return readTree(dir)
}

// lasting returns a new directory that stays until the whole benchmark ends. After many files have been
// removed, ext4 without a journal is slow to create others for a minute, whichever tool does that.
func (s *site) lasting() (string, error) { return os.MkdirTemp(filepath.Dir(s.dir), "tree-") }

// writeTree writes n files of random bytes, and gives each the name that place returns for its number.
func (s *site) writeTree(n int, size int64, place func(i int) string) (tree, error) {
	dir, err := s.lasting()
	buffer := make([]byte, chunkSize)
	for i, f := range newFiles(n, size, chunkSize) {
		if err == nil {
			err = f.write(filepath.Join(dir, place(i)), buffer)
		}
	}
	if err != nil {
		return tree{}, err
	}
	return readTree(dir)
}

// treeSite is a receiver with the default settings.
type treeSite struct {
	*rig.Process
	dir, group string
}

// startSites starts new receivers, and returns once they are ready for files.
func (r *round) startSites(ctx context.Context, n int) (sites []treeSite, err error) {
	for i := range n {
		s := treeSite{group: fmt.Sprint(r.Topic, "-site-", i)}
		if s.dir, err = r.lasting(); err != nil {
			return nil, err
		}
		s.Process, err = r.Spawn("receiver", r.chunkline, r.kafka.Env(), "receive", s.dir, "--topic", r.Topic, "--group", s.group, "--state-dir", filepath.Join(r.Dir, s.group))
		if err != nil {
			return nil, err
		}
		sites = append(sites, s)
	}
	for _, s := range sites {
		if r.Group = s.group; err == nil {
			err = r.awaitMember(ctx)
		}
	}
	return sites, err
}

// sendTree times a sender from before its start until it has every site's receipts and has ended.
func (r *round) sendTree(ctx context.Context, name string, from tree, to []treeSite, flags ...string) (report.Cost, error) {
	var groups []string
	for _, s := range to {
		groups = append(groups, s.group)
	}
	return r.trial(ctx, name, withKafka, from.bytes, func(m *meter) error {
		for _, s := range to {
			if err := m.join("receiver", s.Process); err != nil {
				return err
			}
		}
		args := slices.Concat([]string{"send", "--topic", r.Topic, "--wait-for", strings.Join(groups, ",")}, flags, []string{from.dir})
		sender, err := r.spawn("sender", r.chunkline, r.kafka.Env(), args...)
		return m.finish("sender", sender, err)
	})
}

// rsyncTree times runs of rsync side by side, one for each destination, and then a sync.
func (r *round) rsyncTree(ctx context.Context, name string, from tree, to []string, flags ...string) (report.Cost, error) {
	return r.trial(ctx, name, storeOnly, from.bytes, func(m *meter) (err error) {
		var runs []*rig.Process
		for _, dest := range to {
			process, err := r.spawn("rsync", "rsync", nil, append(flags, from.dir+"/", dest)...)
			if err != nil {
				return err
			}
			m.watch("rsync", process)
			runs = append(runs, process)
		}
		for _, process := range runs {
			err = errors.Join(err, process.Succeed(ctx))
		}
		syscall.Sync()
		return err
	})
}
