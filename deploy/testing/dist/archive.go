package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"
)

// entry is a file in an archive. It has no owner and no time of its own, which would differ
// between builders.
type entry struct {
	name string
	mode fs.FileMode
	data []byte
}

// archive returns a target's archive, in which everything is in a folder of the archive's name.
func (r release) archive(t target, program []byte) (name string, data []byte, err error) {
	command, extension, pack := "chunkline", ".tar.gz", packTar
	if t.os == "windows" {
		command, extension, pack = "chunkline.exe", ".zip", packZip
	}
	folder := fmt.Sprintf("chunkline_%s_%s_%s", r.version, t.os, t.arch)
	entries := append([]entry{{command, 0o755, program}}, r.manual...)
	for i := range entries {
		entries[i].name = folder + "/" + entries[i].name
	}
	var packed bytes.Buffer
	err = pack(&packed, entries, r.date)
	return folder + extension, packed.Bytes(), err
}

func packTar(w io.Writer, entries []entry, date time.Time) error {
	compressor := gzip.NewWriter(w)
	archive := tar.NewWriter(compressor)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: int64(e.mode), Size: int64(len(e.data)), ModTime: date}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressor.Close())
}

func packZip(w io.Writer, entries []entry, date time.Time) error {
	archive := zip.NewWriter(w)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate, Modified: date}
		header.SetMode(e.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
