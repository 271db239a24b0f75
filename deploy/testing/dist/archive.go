package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"testing/fstest"
)

// archive returns a target's archive, in which everything is in a folder of the archive's name.
// It is packed from a file system in memory, so no owner, time or umask of the builder gets in.
func (r release) archive(t target, program []byte) (name string, data []byte, err error) {
	folder := fmt.Sprintf("chunkline_%s_%s_%s", r.version, t.os, t.arch)
	files := fstest.MapFS{}
	add := func(name string, mode fs.FileMode, data []byte) {
		name = path.Join(folder, name)
		files[name] = &fstest.MapFile{Mode: mode, ModTime: r.date, Data: data}
		files[path.Dir(name)] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: r.date}
	}
	for name, data := range r.manual {
		add(name, 0o644, data)
	}
	var packed bytes.Buffer
	if t.os == "windows" {
		add("chunkline.exe", 0o755, program)
		archive := zip.NewWriter(&packed)
		err = errors.Join(archive.AddFS(files), archive.Close())
		return folder + ".zip", packed.Bytes(), err
	}
	add("chunkline", 0o755, program)
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	err = errors.Join(archive.AddFS(files), archive.Close(), compressor.Close())
	return folder + ".tar.gz", packed.Bytes(), err
}
