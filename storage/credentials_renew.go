package storage

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// renewalBackoff keeps a source that fails from being asked for every request.
const renewalBackoff = time.Second

var errRenewal = errors.New("the credentials ran out and were not renewed")

// renewer is a provider that fetches again when four fifths of the keys' life
// have passed, or a file has changed. While its source fails, it gives the keys
// that it has for as long as they last. Credentials serialises the calls.
type renewer struct {
	fetch func() (credentials.Value, error)
	files []string

	value    credentials.Value
	failure  error     // of the latest fetch
	versions string    // of the files, before that fetch
	due      time.Time // zero if only a changed file calls for another
}

func newRenewer(fetch func() (credentials.Value, error), files ...string) (*credentials.Credentials, error) {
	r := &renewer{fetch: fetch, files: files}
	if r.renew(); r.failure != nil {
		return nil, r.failure
	}
	return credentials.New(r), nil
}

func (r *renewer) renew() {
	r.versions = fileVersions(r.files)
	value, err := r.fetch()
	switch r.failure = err; {
	case err != nil:
		r.due = time.Now().Add(renewalBackoff)
	case value.Expiration.IsZero():
		r.value, r.due = value, time.Time{}
	default:
		r.value, r.due = value, time.Now().Add(max(renewalBackoff, time.Until(value.Expiration)/5*4))
	}
}

// IsExpired has every use go through Retrieve, which does the caching.
func (r *renewer) IsExpired() bool { return true }

func (r *renewer) Retrieve() (credentials.Value, error) {
	if isPast(r.due) || fileVersions(r.files) != r.versions {
		r.renew()
	}
	if r.failure != nil && isPast(r.value.Expiration) {
		return credentials.Value{}, fmt.Errorf("%w: %w", errRenewal, r.failure)
	}
	return r.value, nil
}

func (r *renewer) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return r.Retrieve()
}

// isPast uses the wall clock, which runs on while the machine sleeps.
func isPast(t time.Time) bool { return !t.IsZero() && time.Now().Round(0).After(t) }

// fileVersions changes when one of the files does, and is empty if none exists.
func fileVersions(files []string) (text string) {
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			text += fmt.Sprintln(file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return text
}
