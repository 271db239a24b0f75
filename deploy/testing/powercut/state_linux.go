package powercut

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/pkg/xattr"
)

// state is a directory's names, or a file's bytes and attributes, at one moment.
type state struct {
	read    time.Time
	entries map[string]*node

	info       fs.FileInfo
	data       []byte
	attributes map[string][]byte
}

// read returns the state that a node has now. The caller holds d.mu.
func (d *Disk) read(n *node) (s *state, err error) {
	s = &state{read: time.Now(), attributes: map[string][]byte{}}
	if n.IsDir {
		s.entries, err = d.list(n)
		return s, err
	}
	if s.info, err = n.pinned.Stat(); err != nil {
		return nil, err
	}
	names, _ := xattr.FList(n.pinned) // the file system beneath may have none
	for _, name := range names {
		if value, err := xattr.FGet(n.pinned, name); err == nil && strings.HasPrefix(name, "user.") {
			s.attributes[name] = value
		}
	}
	s.data, err = io.ReadAll(io.NewSectionReader(n.pinned, 0, s.info.Size()))
	return s, err
}

// writeFile writes an empty file for one that was never synced.
func (s *state) writeFile(name string) error {
	if s == nil {
		return os.WriteFile(name, nil, 0o600)
	}
	err := os.WriteFile(name, s.data, 0o600)
	for attribute, value := range s.attributes {
		err = errors.Join(err, xattr.Set(name, attribute, value))
	}
	return errors.Join(err, os.Chmod(name, s.info.Mode()), os.Chtimes(name, time.Time{}, s.info.ModTime()))
}
