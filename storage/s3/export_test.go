package s3

import (
	"context"
	"io"
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
)

// These let the tests reach single requests, whatever a trial has found.

func (s Store) Close()                               { s.transport.base.CloseIdleConnections() }
func (s Store) UsesPut() bool                        { return s.known.get().fencesPut(1) }
func (s Store) TryOptions(ctx context.Context) error { return s.tryOptions(ctx) }

// CopyInPartsOf makes s copy any object that is larger than size in parts.
func (s Store) CopyInPartsOf(size int64) {
	s.copies = copyLimits{inMemory: 1000, whole: size, part: size}
}
func (s Store) UsesCopyObject() bool { return s.known.get().copying == honoured }

func CopyHeaders(options ObjectOptions, source minio.ObjectInfo) http.Header {
	return Store{client: &client{options: options}}.copyHeaders("a", &storage.Object{}, source)
}

func Advice(err error) string { return adviceOn(err) }

func Misconfigured(err error) bool {
	_, permanent := diagnose(err)
	return permanent
}

// Put is a conditional PUT that has been dated.
type Put func(context.Context, io.Reader) error

func (s Store) Prepare(ctx context.Context, w storage.Write) (Put, error) {
	now, err := s.storeTime(ctx)
	return signedPut{s, w, now}.put, err
}

// Complete commits an upload without an expiry.
func (s Store) Complete(ctx context.Context, upload storage.Upload, parts []storage.Part, crc uint64) error {
	if err := s.checkParts(ctx, upload, parts); err != nil {
		return err
	}
	return s.complete(ctx, upload, parts, crc)
}

// Backdate calls prepare while the store's answers bear dates that are earlier by age. It may be called once.
func (s Store) Backdate(t *testing.T, age time.Duration, prepare func()) {
	lagging := &laggingClock{RoundTripper: s.transport.base.Clone(), age: age}
	s.transport.base.RegisterProtocol("http", lagging)
	if err := s.Probe(t.Context()); err != nil {
		t.Fatal(err)
	}
	prepare()
	lagging.age = 0
}

type laggingClock struct {
	http.RoundTripper
	age time.Duration
}

func (c *laggingClock) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.RoundTripper.RoundTrip(request)
	if err == nil {
		date, _ := http.ParseTime(response.Header.Get("Date")) // every store sends one
		response.Header.Set("Date", date.Add(-c.age).Format(http.TimeFormat))
	}
	return response, err
}

// AgeKeys makes the keys of c, which Ambient has returned, older by age.
func AgeKeys(c Config, age time.Duration) {
	r := (*renewer)(reflect.ValueOf(c.Credentials).Elem().FieldByName("provider").Elem().UnsafePointer())
	c.Credentials.Lock()
	defer c.Credentials.Unlock()
	r.loaded, r.keys.Expires = r.loaded.Add(-age), r.keys.Expires.Add(-age)
}
