package s3

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

const opPut = "write the object"

// condition is the header that makes a PUT conditional. The zero value is none.
type condition struct{ name, value string }

var ifAbsent = condition{"If-None-Match", "*"}

func ifMatch(etag string, form support) condition {
	if form != unquoted {
		etag = `"` + etag + `"`
	}
	return condition{"If-Match", etag}
}

// signedPut is a PUT whose time is fixed. However late and however often it is
// signed, its signature expires at the same moment.
type signedPut struct {
	Store
	want storage.Write
	at   time.Time
}

func (s signedPut) put(ctx context.Context, body io.Reader) error {
	m := s.known.get()
	return m.put.write(opPut, storage.Content{Reader: body, Size: s.want.Size, CRC: s.want.CRC}, func(p payload) error {
		return s.replace(ctx, p, s.want.Replace, m)
	})
}

// replace writes over old, which is nil for nothing. Unless the store is known
// to enforce the condition, the object is checked just before each request.
func (s signedPut) replace(ctx context.Context, p payload, old *storage.Object, m capabilities) error {
	c, known := ifAbsent, m.create
	if old != nil {
		c, known = ifMatch(old.ETag, m.replace), m.replace
	}
	checked := func(c condition) error {
		if err := s.checkUnchanged(ctx, old); err != nil {
			return err
		}
		return s.send(ctx, p, c)
	}
	switch {
	case known.enforced():
		return s.send(ctx, p, c)
	case known == refused:
		return checked(condition{})
	}
	err := checked(c)
	switch {
	case known != untried || !p.rewinds:
	case notImplemented(err):
		return checked(condition{})
	case old != nil && failedCondition(err):
		return checked(ifMatch(old.ETag, unquoted))
	}
	return err
}

// checkUnchanged compares generations too, since two of them with the same bytes share an ETag.
func (s signedPut) checkUnchanged(ctx context.Context, old *storage.Object) error {
	now, err := s.Stat(ctx, s.want.Name())
	switch {
	case err != nil:
		return beforeWrite(err)
	case now == nil && old == nil:
		return nil
	case old != nil && old.Same(now):
		return nil
	}
	return &storage.Error{Op: opPut, Kind: storage.Changed, Err: errors.New("the path does not hold what the write was to replace")}
}

func (s Store) storeTime(ctx context.Context) (time.Time, error) {
	if now, ok := s.transport.clock.At(time.Now()); ok {
		return now, nil
	}
	err := s.Probe(ctx) // for the Date header of its response
	if now, ok := s.transport.clock.At(time.Now()); ok && err == nil {
		return now, nil
	}
	return time.Time{}, &storage.Error{Op: opPut, Kind: storage.Unavailable, Err: cmp.Or(err, errors.New("the store's answers have no Date header"))}
}

func (s signedPut) send(ctx context.Context, p payload, c condition) error {
	header := s.options.publish(objectHeaders(s.want.File))
	setContent(header, s.want.Size, s.want.CRC)
	for name, value := range map[string]string{headerCRC: p.crc, "Content-Md5": p.md5, c.name: c.value} {
		if value != "" {
			header.Set(name, value)
		}
	}
	err := s.sendPresigned(ctx, presigned{opPut, http.MethodPut, s.want.Name(), url.Values{}, header, s.at, s.want.Within}, p)
	if responseOf(err).Code == "NoSuchKey" { // If-Match, and the object is gone
		return &storage.Error{Op: opPut, Kind: storage.Changed, Err: responseOf(err)}
	}
	return err
}

// presigned is a request that the store takes only for a time, by its own clock.
type presigned struct {
	op, method, path string
	query            url.Values
	header           http.Header
	at               time.Time
	within           time.Duration
}

func (s Store) sendPresigned(ctx context.Context, r presigned, p payload) error {
	signer, err := s.currentPresigner(ctx)
	if err != nil {
		return beforeWrite(classify(r.op, err))
	}
	r.at, r.within = r.at.Truncate(time.Second), r.within.Truncate(time.Second)
	expiry := r.at.Add(r.within)
	r.query.Set("X-Amz-Expires", strconv.Itoa(int(r.within/time.Second)))
	signed, err := signer.sign(ctx, s.Prefix+r.path, r, p.size)
	if err != nil {
		return &storage.Error{Op: r.op, Kind: storage.Unavailable, Err: err}
	}
	content := remote.NewBody(p.open())
	defer content.Detach()
	var body io.Reader = http.NoBody
	if p.size > 0 {
		body = content
	}
	request, err := http.NewRequestWithContext(ctx, r.method, signed, body)
	if err != nil {
		return classify(r.op, err)
	}
	request.Header, request.ContentLength = r.header, p.size
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return classify(r.op, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if response.StatusCode == http.StatusOK && (len(text) == 0 || r.method != http.MethodPut) || response.StatusCode == http.StatusNoContent {
		return classify(r.op, err)
	}

	answer := minio.ErrorResponse{StatusCode: response.StatusCode}
	if xml.Unmarshal(text, &answer) != nil || answer.Code == "" {
		answer.Code, answer.Message = strconv.Itoa(response.StatusCode), http.StatusText(response.StatusCode)
	}
	answered, _ := http.ParseTime(response.Header.Get("Date"))
	switch err = classify(r.op, answer); {
	case response.StatusCode == http.StatusForbidden && (!answered.Before(expiry) || strings.Contains(answer.Message, "expired")),
		badRequest(err) && !answered.Before(expiry): // as Garage answers
		return &storage.Error{Op: r.op, Kind: storage.Unavailable, Err: fmt.Errorf("%w: %w", storage.ErrExpired, answer)}
	}
	return err
}
