package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"chunkline/storage/azure"
	"chunkline/storage/dir"
	"chunkline/storage/s3"
)

// StoreURL checks the value of --dest or --staging, and returns it in the form that workers compare. It may be empty.
func StoreURL(flag, url string) (string, error) {
	var parsed fmt.Stringer
	var err error
	switch {
	case url == "":
		return "", nil
	case IsDirectory(url):
		parsed, err = dir.Open(url)
	case filepath.IsAbs(url):
		err = fmt.Errorf("%q is no URL: for that directory write %s", url, dir.URL(url))
	case !strings.HasPrefix(strings.ToLower(url), "s3:") && !IsAzure(url):
		err = errors.New("is not of the form s3://BUCKET[/PREFIX], az://CONTAINER[/PREFIX] or file:///DIR")
	default:
		parsed, err = parseRemote(url)
	}
	if err != nil {
		return "", Usagef("--%s: %w", flag, err)
	}
	return parsed.String(), nil
}

func parseRemote(url string) (fmt.Stringer, error) {
	if IsAzure(url) {
		return azure.ParseLocation(url)
	}
	return s3.ParseLocation(url)
}

// IsAzure reports whether a store's URL is meant to name a container of Azure Blob Storage, though perhaps in another tool's way.
func IsAzure(url string) bool { return azureURL.MatchString(url) }

var azureURL = regexp.MustCompile(`(?i)^(az:|(azure|azblob|abfss?|wasbs?)://|https?://[^/]*\.core\.windows\.net)`)

// IsDirectory reports whether a store's URL is meant to name a directory.
func IsDirectory(url string) bool { return strings.HasPrefix(url, "file:") }

// ParseReceiveDest takes a directory's plain name as well as a URL. It returns the URL,
// and for a directory its absolute name.
func ParseReceiveDest(dest string) (url, folder string, err error) {
	switch {
	case dest == "":
		return "", "", Usagef("the destination is empty")
	case IsDirectory(dest):
		if dest, err = dir.ParseURL(dest); err != nil {
			return "", "", UsageError{Err: err}
		}
	case strings.HasPrefix(strings.ToLower(dest), "s3:") || IsAzure(dest) || strings.Contains(dest, "://"):
		if _, err := parseRemote(dest); err != nil {
			return "", "", Usagef("the destination %w", err)
		}
		return strings.TrimRight(dest, "/"), "", nil
	}
	folder, err = filepath.Abs(dest)
	return dir.URL(folder), folder, err
}
