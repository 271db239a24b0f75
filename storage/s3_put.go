package storage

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

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/minio/minio-go/v7"
)

const opPut = "write the object"

var errExpired = errors.New("the signature ran out")

// Expired reports whether a prepared write was refused for coming too late.
func Expired(err error) bool { return errors.Is(err, errExpired) }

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
	s3Destination
	file   File
	at     time.Time
	within time.Duration
}

// Prepare dates a conditional PUT by the store's own clock, so that it expires
// in time however wrong this machine's clock is.
func (d s3Destination) Prepare(ctx context.Context, w Write) (Put, error) {
	now, err := d.storeTime(ctx)
	if err != nil {
		return nil, err
	}
	put, m := signedPut{d, w.File, now, w.Within}, d.capabilitiesOf(d.Bucket)
	return func(ctx context.Context, body io.Reader) error {
		return m.put.write(opPut, Content{Reader: body, Size: w.Size, CRC: w.CRC}, func(p payload) error {
			return put.replace(ctx, p, w.Replace, m)
		})
	}, nil
}

// replace writes over old, which is nil for nothing. Unless the store is known
// to enforce the condition, the object is checked just before each request.
func (s signedPut) replace(ctx context.Context, p payload, old *Object, m capabilities) error {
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
func (s signedPut) checkUnchanged(ctx context.Context, old *Object) error {
	now, err := s.Look(ctx, s.file.Path)
	switch {
	case err != nil:
		return beforeWrite(err)
	case now == nil && old == nil:
		return nil
	case now != nil && old != nil && now.ETag == old.ETag &&
		(old.Generation == nil || now.Generation != nil && now.Generation.Compare(*old.Generation) == 0):
		return nil
	}
	return &Error{Op: opPut, Kind: Changed, Err: errors.New("the path does not hold what the write was to replace")}
}

func (d s3Destination) storeTime(ctx context.Context) (time.Time, error) {
	if now, ok := d.transport.clock.at(time.Now()); ok {
		return now, nil
	}
	err := d.Probe(ctx) // for the Date header of its response
	if now, ok := d.transport.clock.at(time.Now()); ok && err == nil {
		return now, nil
	}
	return time.Time{}, &Error{Op: opPut, Kind: Unavailable, Err: cmp.Or(err, errors.New("the store's answers have no Date header"))}
}

func (d s3Destination) presign(ctx context.Context, request *http.Request, at time.Time) (string, error) {
	region, err := d.core.GetBucketLocation(ctx, d.Bucket)
	if err != nil {
		return "", err
	}
	secret, err := d.credentials.GetWithContext(d.core.CredContext())
	if err != nil {
		return "", err
	}
	// The AWS SDK's signer, because minio-go's can only sign for the local time.
	// A new one, because it caches by access key and would miss a changed secret.
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableHeaderHoisting, o.DisableURIPathEscaping = true, true })
	signed, _, err := signer.PresignHTTP(ctx, aws.Credentials{
		AccessKeyID: secret.AccessKeyID, SecretAccessKey: secret.SecretAccessKey, SessionToken: secret.SessionToken,
	}, request, "UNSIGNED-PAYLOAD", "s3", region, at)
	return signed, err
}

func (s signedPut) send(ctx context.Context, p payload, c condition) error {
	header := s.options.publish(s.file.headers())
	for name, value := range map[string]string{headerCRC: p.crc, "Content-Md5": p.md5, c.name: c.value} {
		if value != "" {
			header.Set(name, value)
		}
	}
	err := s.sendPresigned(ctx, presigned{opPut, http.MethodPut, s.file.Path, url.Values{}, header, s.at, s.within}, p)
	if responseOf(err).Code == "NoSuchKey" { // If-Match, and the object is gone
		return &Error{Op: opPut, Kind: Changed, Err: responseOf(err)}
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

func (d s3Destination) sendPresigned(ctx context.Context, r presigned, p payload) error {
	target, err := d.core.Presign(ctx, http.MethodPut, d.Bucket, d.Prefix+r.path, time.Minute, nil) // only for its address
	if err != nil {
		return beforeWrite(classify(r.op, err))
	}
	at, within := r.at.Truncate(time.Second), r.within.Truncate(time.Second)
	expiry := at.Add(within)
	r.query.Set("X-Amz-Expires", strconv.Itoa(int(within/time.Second)))
	target.RawQuery = r.query.Encode()
	signed, err := d.presign(ctx, &http.Request{Method: r.method, URL: target, Header: r.header, ContentLength: p.size}, at)
	if err != nil {
		return &Error{Op: r.op, Kind: Unavailable, Err: err}
	}
	content := &detachableReader{reader: p.open()}
	defer content.detach()
	var body io.Reader = http.NoBody
	if p.size > 0 {
		body = content
	}
	request, err := http.NewRequestWithContext(ctx, r.method, signed, body)
	if err != nil {
		return classify(r.op, err)
	}
	request.Header, request.ContentLength = r.header, p.size
	response, err := d.transport.RoundTrip(request)
	if err != nil {
		return classify(r.op, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if response.StatusCode == http.StatusOK && (len(text) == 0 || r.method != http.MethodPut) {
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
		return &Error{Op: r.op, Kind: Unavailable, Err: fmt.Errorf("%w: %w", errExpired, answer)}
	}
	return err
}
