package scan

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chunkline/source/internal/model"
)

// maxLooks bounds how often a directory is listed while a rotation is renaming its files.
const maxLooks = 5

// Search looks for a file that has had a name before the file which is to be sent next, and that no descriptor leads
// to. It was rotated while the watcher was down or between two of its looks, or it is the copy that logrotate's
// copytruncate makes. Run may be called on any goroutine.
type Search struct {
	Next model.File
	// Last is the entry of the name's last generation, whose path may have an earlier date than that of Next.
	Last model.Entry

	tree  Tree
	dirs  []string
	held  []uint64 // inodes
	found heldFile
}

// Listings are the sorted names in directories, which the searches of one batch share.
type Listings map[string][]string

// candidate is a file that may have had the name.
type candidate struct {
	local   string
	version model.Version
	rotated bool // it has a rotated name of the log
}

func (c candidate) gzipped() bool { return c.rotated && strings.HasSuffix(c.local, ".gz") }

// NewSearch prepares the search for what precedes next.
func (d *Directory) NewSearch(next model.File, last model.Entry) *Search {
	s := &Search{Next: next, Last: last, tree: d.Tree, dirs: []string{filepath.Dir(next.Local())}}
	if n := d.Logs.names[next.Name]; n != nil {
		for _, h := range n.departed {
			s.held = append(s.held, h.version.Inode)
		}
		if s.held = append(s.held, n.current.version.Inode); n.went != "" && !sameFile(os.Stat, n.went, s.dirs[0]) {
			s.dirs = append(s.dirs, n.went)
		}
	}
	return s
}

// Adopt makes what a search has found the first file of its name, and reports whether there is one.
func (l *Logs) Adopt(s *Search) bool {
	if s.found.File == nil {
		return false
	}
	n := l.of(s.Next.Name)
	l.makeRoom(time.Now().UnixNano())
	n.departed, l.names[s.Next.Name] = slices.Insert(n.departed, 0, s.found), n
	l.held++
	return true
}

// Run finds the oldest such file. One that is compressed is unpacked into an unlinked file in scratch. The error is
// about the files that could not be read, which are passed over.
func (s *Search) Run(ctx context.Context, listed Listings, scratch string) (passed error) {
	sent := s.Last.Whole()
	mayHaveGrown := sent != nil && s.Next.Version.Inode == s.Last.FileVersion.Inode && s.Next.Version.Size >= sent.Size
	found, related := s.candidates(listed)
	if !related || len(found) == 0 && mayHaveGrown {
		return nil
	}
	if mayHaveGrown && sent.Size > 0 {
		if same, _, _ := fileBeginsWith(ctx, s.Next, sent); same {
			return nil
		}
	}
	for look := 1; ; look++ {
		before := found
		if found, _ = s.candidates(Listings{}); !slices.Equal(found, before) && look < maxLooks {
			continue
		}
		passed = nil
		for _, c := range found {
			if err := s.take(ctx, c, scratch); err != nil {
				passed = errors.Join(passed, fmt.Errorf("%s: %w", c.local, Cause(err)))
			}
			if s.found.File != nil || errors.Is(passed, model.ErrChanged) && look < maxLooks {
				break
			}
		}
		if !errors.Is(passed, model.ErrChanged) || look >= maxLooks {
			return passed
		}
	}
}

// candidates returns the files that may lie between the last generation and the next file, the oldest first, and
// whether there is any file with a related name.
func (s *Search) candidates(listed Listings) (found []candidate, related bool) {
	base, last := filepath.Base(s.Next.Name), s.Last.FileVersion
	stem := cmp.Or(strings.TrimSuffix(base, filepath.Ext(base)), base)
	for _, dir := range s.dirs {
		if _, is := listed[dir]; !is {
			listed[dir], _ = list(dir) // the scan reports a directory that cannot be read
		}
		names := listed[dir]
		for i, _ := slices.BinarySearch(names, stem); i < len(names) && strings.HasPrefix(names[i], stem); i++ {
			log, is := model.Unrotated(names[i])
			c := candidate{local: filepath.Join(dir, names[i]), rotated: is && log == base}
			if !c.rotated && (last.Inode == s.Next.Version.Inode || s.tree.selects(filepath.Join(filepath.Dir(s.Next.Name), names[i]))) {
				continue
			}
			related = true
			info, err := os.Lstat(c.local)
			if err != nil || !info.Mode().IsRegular() {
				continue
			}
			c.version = versionOf(info)
			_, unfinished := slices.BinarySearch(names, strings.TrimSuffix(names[i], ".gz"))
			modified, sameInode := info.ModTime(), c.version.Inode == last.Inode && !c.gzipped()
			switch {
			case c.gzipped() && unfinished, !c.rotated && !sameInode, slices.Contains(s.held, c.version.Inode):
			case modified.Before(last.ModTime()), modified.UnixNano() <= max(s.Last.Rotated, s.Next.Rotated):
			case !sameInode && !modified.Before(s.Next.Version.ModTime()) && s.nextHasLeft():
			default:
				found = append(found, c)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return a.version.ModTime().Compare(b.version.ModTime()) })
	return found, related
}

// nextHasLeft reports whether the next file has left its name too, so that there may be rotated files that follow it.
func (s *Search) nextHasLeft() bool {
	info, err := os.Lstat(s.Next.Local())
	return s.Next.Via != "" || err != nil || versionOf(info).Inode != s.Next.Version.Inode
}

// take holds a candidate if it has had the name. It fails with ErrChanged if the candidate has been renamed.
func (s *Search) take(ctx context.Context, c candidate, scratch string) error {
	file, err := os.OpenFile(c.local, openFlags, 0)
	if model.IsNotExist(err) {
		return model.ErrChanged
	} else if err != nil {
		return err
	}
	defer func() {
		if s.found.File != file {
			file.Close()
		}
	}()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || versionOf(info).Inode != c.version.Inode {
		return cmp.Or(err, model.ErrChanged)
	}
	if had, err := s.hadName(c, file); !had {
		return err
	}
	if !c.gzipped() {
		s.found = heldFile{file, c.version, true}
		return nil
	}
	s.found, err = unpack(c, file, scratch)
	return err
}

// hadName reports whether a candidate is what was last sent, or follows that. A name is not proof enough unless the
// path is known to hold a log, since "db" and "db.1" may be two files that have nothing to do with each other.
func (s *Search) hadName(c candidate, file *os.File) (bool, error) {
	sent, sameInode := s.Last.Whole(), c.version.Inode == s.Last.FileVersion.Inode && !c.gzipped()
	if c.rotated && s.Last.Log || sent == nil {
		return c.rotated && (s.Last.Log || sameInode), nil
	}
	content, err := contentOf(c, file)
	if err != nil {
		return false, err
	}
	same, text, err := beginsWith(content, sent)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return same && (sent.Size > 0 || c.rotated && (text || sameInode)), err
}

func contentOf(c candidate, file *os.File) (io.Reader, error) {
	whole := io.NewSectionReader(file, 0, c.version.Size)
	if c.gzipped() {
		return gzip.NewReader(whole)
	}
	return whole, nil
}

// unpack returns an unlinked file with the content, the permissions and the modification time of a compressed one.
func unpack(c candidate, file *os.File, scratch string) (heldFile, error) {
	content, err := contentOf(c, file)
	if err != nil {
		return heldFile{}, err
	}
	plain, err := os.CreateTemp(scratch, "rotated-")
	if err != nil {
		return heldFile{}, err
	}
	defer plain.Close()
	if err := os.Remove(plain.Name()); err != nil {
		return heldFile{}, err
	}
	via := heldFile{File: plain}.via()
	_, err = io.Copy(plain, content)
	if err = errors.Join(err, plain.Chmod(c.version.PermBits|0o400), os.Chtimes(via, time.Time{}, c.version.ModTime())); err != nil {
		return heldFile{}, err
	}
	info, err := plain.Stat()
	if err != nil {
		return heldFile{}, err
	}
	reopened, err := os.Open(via) // the first descriptor would count as a writer
	return heldFile{reopened, versionOf(info), true}, err
}
