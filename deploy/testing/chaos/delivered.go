package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"chunkline/source/chunk"
)

// fileIdentities tells when a version is written to a directory twice, which
// not even a receiver that has lost its state may do. It then is another file.
type fileIdentities struct {
	mu   sync.Mutex
	last map[string]identity
}

type identity struct {
	header []byte
	info   fs.FileInfo
}

var errWrittenTwice = errors.New("written twice")

func (ids *fileIdentities) read(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	now := identity{bytes.Clone(data[:min(headerSize, len(data))]), info}
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if before, seen := ids.last[name]; seen && bytes.Equal(before.header, now.header) && !os.SameFile(before.info, info) {
		return nil, fmt.Errorf("%s: %w", name, errWrittenTwice)
	}
	if ids.last == nil {
		ids.last = map[string]identity{}
	}
	ids.last[name] = now
	return data, nil
}

// leftovers lists the files that a receiver keeps in a directory only while something is on its way.
func leftovers(dir string) (names []string, err error) {
	for _, folder := range []string{"drafts", "uploads", "staging"} {
		err = errors.Join(err, fs.WalkDir(os.DirFS(filepath.Join(dir, chunk.Reserved)), folder, func(name string, entry fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err == nil && !entry.IsDir() {
				names = append(names, name)
			}
			return err
		}))
	}
	return names, err
}
