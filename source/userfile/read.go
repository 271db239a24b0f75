// Package userfile reads the small files that a user names in a setting: keys, passwords,
// certificates, trust files and configuration. All of them are read here, so that all have
// the same size limit and accept the same encodings.
package userfile

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most bytes that a file may have. A bundle of all public CAs has about 250 KB.
const MaxSize = 4 << 20

// writerWait is how long a named pipe may be without a writer. Once it has one, that may take any time.
const writerWait = 3 * time.Second

// Text returns a file's text. A byte-order mark selects UTF-8 or UTF-16, and is dropped.
// A file without one is returned as it is.
func Text(name string) ([]byte, error) { return TextIn(name, encoding.Nop) }

// TextIn is like Text, for a format whose files have the given encoding if they have no mark.
func TextIn(name string, unmarked encoding.Encoding) ([]byte, error) {
	data, err := Bytes(name)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

// Bytes returns the content of a binary file, such as a Java key store.
func Bytes(name string) ([]byte, error) {
	if info, err := os.Stat(name); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return readPipe(name, info)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return readAll(file)
}

// readAll closes the file.
func readAll(file *os.File) ([]byte, error) {
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, the limit for a file of settings, keys or certificates", file.Name(), MaxSize>>20)
	}
	return data, err
}

// drained holds what each pipe gave, by its name. A pipe, such as the shell's <(command),
// gives its content only once, but many files are read again in case they have changed.
var drained sync.Map

type pipeContent struct {
	pipe fs.FileInfo
	data []byte
}

func readPipe(name string, info fs.FileInfo) ([]byte, error) {
	if earlier, ok := drained.Load(name); ok && os.SameFile(earlier.(pipeContent).pipe, info) {
		return bytes.Clone(earlier.(pipeContent).data), nil
	}
	file, err := openPipe(name)
	if err != nil {
		return nil, err
	}
	data, err := readAll(file)
	if err == nil {
		drained.Store(name, pipeContent{info, bytes.Clone(data)})
	}
	return data, err
}

// openPipe bounds the wait for a writer. The system call cannot be interrupted, so it is left behind.
func openPipe(name string) (*os.File, error) {
	type result struct {
		file *os.File
		err  error
	}
	opened := make(chan result, 1)
	go func() {
		file, err := os.Open(name)
		opened <- result{file, err}
	}()
	select {
	case r := <-opened:
		return r.file, r.err
	case <-time.After(writerWait):
		return nil, fmt.Errorf("%s is a pipe that no program has opened for writing within %s", name, writerWait)
	}
}
