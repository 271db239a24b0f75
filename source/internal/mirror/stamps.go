package mirror

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"chunkline/source/internal/model"
)

// The stamps are what a file's version has beyond its manifest's line: its inode and its time of change. They are
// this sender's alone, and so are not sent. The file has one for the manifest itself, and then one for each listed file.
// It is only a cache: without it the journal is asked about each file.

type stamp [16]byte

func stampOf(v model.Version) (s stamp) {
	binary.LittleEndian.PutUint64(s[:], v.Inode)
	binary.LittleEndian.PutUint64(s[8:], uint64(v.Changed))
	return s
}

// manifestStamp ties the stamps to one manifest.
func manifestStamp(name string) (stamp, error) {
	info, err := os.Stat(name)
	if err != nil {
		return stamp{}, err
	}
	return stampOf(model.Version{Inode: uint64(info.Size()), Changed: info.ModTime().UnixNano()}), nil
}

type stampReader struct {
	file *os.File // nil if there are none for the manifest
	in   *bufio.Reader
}

func openStamps(manifest string) *stampReader {
	file, err := os.Open(manifest + stampsSuffix)
	if err != nil {
		return &stampReader{}
	}
	r := &stampReader{file, bufio.NewReader(file)}
	first, _ := r.next()
	if want, err := manifestStamp(manifest); err != nil || first != want {
		r.close()
		return &stampReader{}
	}
	return r
}

func (r *stampReader) next() (s stamp, known bool) {
	if r.file == nil {
		return s, false
	}
	_, err := io.ReadFull(r.in, s[:])
	return s, err == nil
}

func (r *stampReader) close() {
	if r.file != nil {
		r.file.Close()
	}
}

// adoptStamps makes the draft of the stamps those of the manifest.
func adoptStamps(manifest string) error {
	first, err := manifestStamp(manifest)
	var file *os.File
	if err == nil {
		file, err = os.OpenFile(manifest+stampsSuffix+draftSuffix, os.O_WRONLY, 0)
	}
	if err == nil {
		_, err = file.Write(first[:])
		err = errors.Join(err, file.Close())
	}
	if err == nil {
		err = os.Rename(file.Name(), manifest+stampsSuffix)
	}
	if err != nil {
		return fmt.Errorf("keep the manifest: %w", err)
	}
	return nil
}
