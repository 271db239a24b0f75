package dir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// errInTheWay marks something in the directory that keeps a file from its path.
var errInTheWay = errors.New("is in the way")

// errIrregular marks a link, a FIFO or the like where a file is to be read.
var errIrregular = errors.New("it is no regular file")

func unavailable(op string, err error) error {
	return &storage.Error{Op: op, Kind: storage.Unavailable, Err: err}
}

// ofPath classifies a failure at a file's own path that took no effect. What
// would hit every path alike pauses the work, and fails no file.
func ofPath(op string, err error) error {
	particular := append([]error{
		errInTheWay, errExposed, fs.ErrPermission, fs.ErrExist, syscall.ENOTDIR, syscall.EISDIR, syscall.EXDEV,
		syscall.ENAMETOOLONG, syscall.EILSEQ, syscall.EINVAL, syscall.EFBIG, syscall.EMLINK,
	}, systemRefusals...)
	if errors.As(err, new(storage.UnknownFormat)) || slices.ContainsFunc(particular, func(cause error) bool { return errors.Is(err, cause) }) {
		return &storage.Error{Op: op, Kind: storage.Refused, Err: err}
	}
	return unavailable(op, err)
}

// checkName does not count on its callers, or on the file system to tell upper
// case from lower.
func checkName(op, name string) error {
	err := cmp.Or(chunk.CheckPath(name), checkStorable(name))
	if first, _, _ := strings.Cut(name, "/"); err == nil && fold(first) == ownFolder && !chunk.IsManifest(name) {
		err = fmt.Errorf("is under the reserved name %s", ownFolder)
	}
	if err != nil {
		return &storage.Error{Op: op, Kind: storage.Refused, Err: fmt.Errorf("the path %w", err)}
	}
	return nil
}

// checkStoredName is checkName that also admits a file among the versions.
func checkStoredName(op, name string) error {
	if _, ok := storage.ParseVersion(name); ok {
		return nil
	}
	return checkName(op, name)
}

// checkFile checks both the path of a file and the name at which it is written.
func checkFile(f storage.File) error {
	return cmp.Or(checkName(opWrite, f.Path), f.CheckNames(opWrite), checkStoredName(opWrite, f.Name()))
}

// inspect is Lstat through no link. A directory at name is in the way.
func inspect(root *os.Root, name string) (fs.FileInfo, error) {
	info, err := lstatInside(root, name)
	if err == nil && info.IsDir() {
		return nil, fmt.Errorf("the directory %q %w", name, errInTheWay)
	}
	return info, err
}

// openRegular takes a link, a FIFO and the like for no file.
func openRegular(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	seen, err := inspect(root, name)
	if err != nil {
		return nil, nil, err
	}
	if !seen.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%q: %w: %w", name, errIrregular, fs.ErrNotExist)
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !os.SameFile(seen, info) {
		err = fmt.Errorf("%q was replaced while it was being opened", name)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

// listFolder returns the paths of a folder's entries that have the prefix, in no order.
// A consumer that prunes empty folders may have taken the folder, which is no error.
func listFolder(root *os.Root, name, prefix string) (paths []string, err error) {
	folder, err := root.Open(name + "/")
	if err != nil {
		return nil, unlessAbsent(err)
	}
	defer folder.Close()
	bases, err := folder.Readdirnames(0)
	for _, base := range bases {
		if strings.HasPrefix(base, prefix) {
			paths = append(paths, name+"/"+base)
		}
	}
	return paths, unlessAbsent(err)
}

// createSynced creates one of chunkline's own files, and makes the bytes that fill gives it durable.
func createSynced(root *os.Root, name string, fill func(*os.File) error) error {
	if err := makePrivate(root, name); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = root.Remove(name) // so that a full disk gets the space back
	}
	return err
}

// writeJSON writes one of chunkline's own files, and makes both its bytes and its name durable.
func writeJSON[T sidecar | uploadHeader](root *os.Root, name string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := createSynced(root, name, func(file *os.File) error {
		_, err := file.Write(text)
		return err
	}); err != nil {
		return err
	}
	return syncFolder(root, path.Dir(name))
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
