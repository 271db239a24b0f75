package userfile

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// File is one of the files that a value is made from.
type File struct {
	Setting string // the flag or property that names it, for errors
	Name    string // if this is empty, so is the content
	Binary  bool
}

func (f File) read() (content []byte, err error) {
	switch {
	case f.Name == "":
	case f.Binary:
		content, err = Bytes(f.Name)
	default:
		content, err = Text(f.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Setting, err)
	}
	return content, nil
}

// Load reads the files, and has parse make a value of their contents, which are in the same order.
func Load[T any](parse func(contents [][]byte) (T, error), files ...File) (value T, err error) {
	contents := make([][]byte, len(files))
	for i, file := range files {
		if contents[i], err = file.read(); err != nil {
			return value, err
		}
	}
	return parse(contents)
}

// Reloading is like Load, but returns a function that gives the value of what the files hold at
// that moment. While they cannot be read or parsed it gives the last good value, since a certificate
// and its key are seldom replaced at the same instant. The log calls the value what.
func Reloading[T any](log *slog.Logger, what string, parse func(contents [][]byte) (T, error), files ...File) (latest func() T, err error) {
	var (
		mu        sync.Mutex
		current   T
		parsed    [][]byte // the contents that current was made from
		lastError string   // the last that was logged
	)
	update := func(contents [][]byte) (changed bool, err error) {
		if parsed != nil && slices.EqualFunc(contents, parsed, bytes.Equal) {
			return false, nil
		}
		value, err := parse(contents)
		if err == nil {
			current, parsed = value, contents
		}
		return err == nil, err
	}
	if _, err := Load(update, files...); err != nil {
		return nil, err
	}
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		switch changed, err := Load(update, files...); {
		case err == nil:
			if lastError = ""; changed {
				log.Info(what + " reloaded")
			}
		case err.Error() != lastError:
			lastError = err.Error()
			log.Warn("keeping the "+what+" loaded earlier", "error", err)
		}
		return current
	}, nil
}
