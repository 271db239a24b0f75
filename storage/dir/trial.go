package dir

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// findings hold on any file system, since they rest only on removing and renaming.
var findings = storage.Findings{
	P1: storage.Finding{Sentence: "Each file's checksum is verified before it is renamed into the directory, so a damaged file is never published."},
	P2: storage.Finding{Sentence: "A stale worker's draft is removed before it can be renamed, so an older file never replaces a newer one."},
}

// Try has nothing to find out.
func (*Directory) Try(context.Context, storage.Use) (storage.Findings, error) { return findings, nil }

// Check tests that files can be published and kept in the directory, and says what they lose there.
func (d *Directory) Check(ctx context.Context, use storage.Use) []storage.Check {
	c := storage.Check{Name: "staging", Subject: d.String()}
	if use.Publishes {
		c.Name = "directory"
	}
	var limits []string
	switch err := d.tryFiles(ctx, func(limit error) { limits = append(limits, limit.Error()) }); {
	case err != nil:
		c = c.Found(storage.Fail, "mount or create it, and let the workers' user write to it", "%v", err)
	case limits != nil:
		c = c.Found(storage.Warn, "mount it with the workers' user as its owner, and with modes that admit only those who may read every file", "%s", strings.Join(limits, "; "))
	default:
		c = c.OK("may be written to")
	}
	if use.Stages || c.Status != storage.OK {
		return []storage.Check{c}
	}
	// The other store's checks follow, and might seem to decide the guarantees.
	return []storage.Check{
		c,
		storage.Check{Name: "checksums", Subject: d.String()}.Guarantee("P1", findings.P1, ""),
		storage.Check{Name: "stale writes", Subject: d.String()}.Guarantee("P2", findings.P2, ""),
	}
}

// tryFiles publishes and keeps files as a worker does, but in a hidden folder, and leaves nothing behind.
// What the file system does not keep of them goes to warn.
func (d *Directory) tryFiles(ctx context.Context, warn func(error)) error {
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
	if _, err := root.Lstat(storage.VersionsFolder); err == nil {
		probe := storage.VersionsFolder + "/" + path.Base(folder)
		if err := cmp.Or(root.Mkdir(probe, ownerAccess), root.Remove(probe)); err != nil {
			return unavailable(storage.OpKeep, err)
		}
	}
	trial := &Directory{path: filepath.Join(d.path, folder), Warn: warn}
	if err = trial.mark(); err == nil {
		err = trial.tryFile(ctx, "folder/shared", 0o644)
	}
	if err == nil {
		err = trial.tryFile(ctx, "folder/private", 0o600)
	}
	if errors.Is(err, errExposed) {
		warn(err)
		return nil
	}
	return err
}

func (d *Directory) tryFile(ctx context.Context, name string, mode fs.FileMode) error {
	data := []byte("Written by chunkline doctor. Safe to remove.\n")
	file := storage.File{Generation: chunk.Generation{Path: name, Created: time.Now(), ID: "trial"}, ModTime: time.Now().Add(-time.Hour), Mode: &mode}
	w := storage.Write{File: file, Size: int64(len(data)), CRC: chunk.Checksum(data)}
	draft, err := d.Begin(ctx, storage.Lease{Epoch: "trial"}, w)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := draft.Append(ctx, storage.Content{Reader: bytes.NewReader(data), Size: w.Size, CRC: w.CRC}); err != nil {
		return err
	}
	if err := draft.Publish(ctx); err != nil {
		return err
	}
	found, err := d.Stat(ctx, name)
	if err == nil && (found == nil || found.Size != w.Size) {
		return unavailable(opStatFile, errors.New("a file that was just published is missing, or lacks its bytes"))
	}
	if err == nil {
		_, err = d.Target(false).Keep(ctx, storage.Lease{Epoch: "trial"}, name, found, storage.ForAWhile)
	}
	return err
}
