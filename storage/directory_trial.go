package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"time"

	"chunkline/source/chunk"
)

// Try publishes files as a worker does, but in a hidden folder, and leaves nothing behind.
// What the file system does not keep of them goes to Warn.
func (d *Directory) Try() error {
	root, err := d.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := readMarker(root); unlessAbsent(err) != nil {
		return unavailable(opReach, err)
	}
	// Workers write to the drafts folder, which another user may have created.
	folder := nearestFolder(root, draftFolder+"/_") + "/" + ownFolder + "-trial-" + rand.Text()
	if err := root.Mkdir(folder, fs.ModePerm); err != nil {
		return unavailable("write to "+d.String(), err)
	}
	defer root.RemoveAll(folder) //nolint:errcheck // it is a few bytes in a hidden folder
	trial, err := (&Directory{path: path.Join(d.path, folder), Warn: d.Warn}).Mark()
	if err == nil {
		err = trial.tryFile("folder/shared", 0o644)
	}
	if err == nil {
		err = trial.tryFile("folder/private", 0o600)
	}
	if errors.Is(err, errExposed) && d.Warn != nil {
		d.Warn(err)
		return nil
	}
	return err
}

func (d *Directory) tryFile(name string, mode fs.FileMode) error {
	ctx, data := context.Background(), []byte("Written by chunkline doctor. Safe to remove.\n")
	file := File{Generation: chunk.Generation{Path: name, Created: time.Now(), ID: "trial"}, ModTime: time.Now().Add(-time.Hour), Mode: &mode}
	w := Write{File: file, Size: int64(len(data)), CRC: chunk.Checksum(data)}
	draft, err := d.Begin(ctx, Lease{Epoch: "trial"}, w)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := draft.Append(ctx, Content{bytes.NewReader(data), w.Size, w.CRC}); err != nil {
		return err
	}
	if err := draft.Publish(ctx); err != nil {
		return err
	}
	found, err := d.Look(ctx, name)
	if err == nil && (found == nil || found.Size != w.Size) {
		return unavailable(opStatFile, errors.New("a file that was just published is missing, or lacks its bytes"))
	}
	return err
}
