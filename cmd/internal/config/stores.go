package config

import (
	"fmt"
	"path/filepath"
	"strings"

	"chunkline/storage"
)

// ParseDest parses --dest. The directory is nil for a bucket.
func ParseDest(url string) (storage.Location, *storage.Directory, error) {
	return parseStore("dest", url)
}

func parseStore(flag, url string) (at storage.Location, directory *storage.Directory, err error) {
	switch {
	case storage.IsDirectory(url):
		directory, err = storage.ParseDirectory(url)
	case filepath.IsAbs(url):
		err = fmt.Errorf("%q is no URL: for that directory write file://%s", url, filepath.ToSlash(url))
	default:
		at, err = storage.ParseLocation(url)
	}
	if err != nil {
		err = Usagef("--%s: %w", flag, err)
	}
	return at, directory, err
}

// ParseReceiveDest takes a directory's plain name as well as a URL. It returns the URL,
// and for a directory its absolute name.
func ParseReceiveDest(dest string) (url, dir string, err error) {
	switch {
	case dest == "":
		return "", "", Usagef("the destination is empty")
	case storage.IsDirectory(dest):
		if _, err := storage.ParseDirectory(dest); err != nil {
			return "", "", UsageError{Err: err}
		}
		dest = strings.TrimPrefix(dest, "file://")
	case strings.HasPrefix(strings.ToLower(dest), "s3:") || strings.Contains(dest, "://"):
		if _, err := storage.ParseLocation(dest); err != nil {
			return "", "", Usagef("the destination %w", err)
		}
		return strings.TrimRight(dest, "/"), "", nil
	}
	dir, err = filepath.Abs(dest)
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/"), dir, err
}

// ParseStaging parses --staging, which may be empty. The directory is nil for a bucket.
func ParseStaging(url string) (at storage.Location, directory *storage.Directory, err error) {
	if url == "" {
		return at, nil, nil
	}
	return parseStore("staging", url)
}
