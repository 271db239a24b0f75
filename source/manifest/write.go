package manifest

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"strconv"
)

const (
	magic   = "chunkline-manifest"
	version = "1"

	keyPrefix    = "prefix"
	keyFollows   = "follows"
	keyMaxDelete = "max-delete"
	keyInclude   = "include"
	keyExclude   = "exclude"
	keyEnd       = "end"

	noMode     = "-"
	bufferSize = 64 << 10
)

// Writer writes a manifest. Its caller gives it valid entries, in order.
type Writer struct {
	out  *bufio.Writer
	size size
}

// size counts what the format limits.
type size struct{ entries, linkBytes int64 }

func (s *size) add(e *Entry) error {
	if s.entries++; e.Kind == Link {
		s.linkBytes += int64(len(e.Name) + len(e.Target))
	}
	switch {
	case s.entries > MaxEntries:
		return fmt.Errorf("the tree has more than %d entries, which is the limit for one mirror", MaxEntries)
	case s.linkBytes > MaxLinkBytes:
		return fmt.Errorf("the names and targets of the tree's links take more than %d MiB, which is the limit for one mirror", MaxLinkBytes>>20)
	}
	return nil
}

// NewWriter begins a manifest. An error of out is returned by a later call.
func NewWriter(out io.Writer, h Header) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, bufferSize)}
	fmt.Fprintf(w.out, "%s\t%s\n%s\t%s\n", magic, version, keyPrefix, h.Prefix)
	for _, created := range h.Follows {
		fmt.Fprintf(w.out, "%s\t%d\n", keyFollows, created)
	}
	if h.MaxDelete.Given {
		fmt.Fprintf(w.out, "%s\t%s\n", keyMaxDelete, h.MaxDelete)
	}
	for _, glob := range h.Filter.Include {
		fmt.Fprintf(w.out, "%s\t%s\n", keyInclude, glob)
	}
	for _, glob := range h.Filter.Exclude {
		fmt.Fprintf(w.out, "%s\t%s\n", keyExclude, glob)
	}
	fmt.Fprintln(w.out)
	return w
}

// Add writes an entry.
func (w *Writer) Add(e *Entry) error {
	if err := w.size.add(e); err != nil {
		return err
	}
	b := append(w.out.AvailableBuffer(), byte(e.Kind), '\t')
	b = append(b, e.Name...)
	switch e.Kind {
	case Directory:
		b = appendNumber(appendMode(b, e.Mode), e.ModTime)
	case Link:
		b = append(append(appendNumber(b, e.ModTime), '\t'), e.Target...)
	case File:
		b = appendNumber(appendNumber(appendMode(b, e.Mode), e.ModTime), e.Size)
		b = hex.AppendEncode(append(b, '\t'), binary.BigEndian.AppendUint64(make([]byte, 0, 8), e.CRC))
		b = hex.AppendEncode(append(b, '\t'), e.SHA256[:])
		b = append(append(appendNumber(b, e.Created), '\t'), e.ID...)
	}
	_, err := w.out.Write(append(b, '\n'))
	return err
}

// Close ends the manifest. failed is how many of the tree's names could not be read, with or without an Unknown entry.
func (w *Writer) Close(failed int64) error {
	fmt.Fprintf(w.out, "%s\t%d\n", keyEnd, failed)
	return w.out.Flush()
}

func appendNumber(b []byte, n int64) []byte { return strconv.AppendInt(append(b, '\t'), n, 10) }

func appendMode(b []byte, mode fs.FileMode) []byte {
	if mode == NoMode {
		return append(b, "\t"+noMode...)
	}
	return append(b, '\t', '0'+byte(mode>>6&7), '0'+byte(mode>>3&7), '0'+byte(mode&7))
}
