package storage

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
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

// Prepare signs a conditional PUT. The signature is dated by the store's own
// clock, so it expires in time however wrong this machine's clock is.
func (d s3Destination) Prepare(ctx context.Context, w Write) (Put, error) {
	target, err := d.core.Presign(ctx, http.MethodPut, d.Bucket, d.Prefix+w.Path, time.Minute, nil)
	if err != nil {
		return nil, classify(opPut, err)
	}
	seconds := int(w.Within / time.Second)
	target.RawQuery = "X-Amz-Expires=" + strconv.Itoa(seconds)
	request := &http.Request{Method: http.MethodPut, URL: target, Header: d.options.publish(w.headers()), ContentLength: w.Size}
	request.Header.Set(headerCRC, encodeCRC(w.CRC))
	if w.Replace == nil {
		request.Header.Set("If-None-Match", "*")
	} else {
		request.Header.Set("If-Match", `"`+w.Replace.ETag+`"`)
	}

	now, err := d.storeTime(ctx)
	if err != nil {
		return nil, err
	}
	now = now.Truncate(time.Second)
	signed, err := d.presign(ctx, request, now)
	if err != nil {
		return nil, &Error{Op: opPut, Kind: Unavailable, Err: err}
	}
	expiry := now.Add(time.Duration(seconds) * time.Second)
	return func(ctx context.Context, body io.Reader) error {
		return d.send(ctx, signed, request.Header, Content{Reader: body, Size: w.Size}, expiry)
	}, nil
}

func (d s3Destination) storeTime(ctx context.Context) (time.Time, error) {
	if now, ok := d.transport.clock.at(time.Now()); ok {
		return now, nil
	}
	if err := d.Probe(ctx); err != nil {
		return time.Time{}, &Error{Op: opPut, Kind: Unavailable, Err: err}
	}
	if now, ok := d.transport.clock.at(time.Now()); ok {
		return now, nil
	}
	return time.Time{}, &Error{Op: opPut, Kind: Unavailable, Err: errors.New("the store's answers have no Date header")}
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

func (d s3Destination) send(ctx context.Context, signed string, header http.Header, content Content, expiry time.Time) error {
	loan := lend(content)
	defer loan.takeBack()
	var body io.Reader = http.NoBody
	if content.Size > 0 {
		body = loan
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, signed, body)
	if err != nil {
		return classify(opPut, err)
	}
	request.Header, request.ContentLength = header, content.Size
	response, err := d.transport.RoundTrip(request)
	if err != nil {
		return classify(opPut, err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if response.StatusCode == http.StatusOK && len(text) == 0 {
		return classify(opPut, err)
	}

	answer := minio.ErrorResponse{StatusCode: response.StatusCode}
	if xml.Unmarshal(text, &answer) != nil || answer.Code == "" {
		answer.Code, answer.Message = strconv.Itoa(response.StatusCode), http.StatusText(response.StatusCode)
	}
	answered, _ := http.ParseTime(response.Header.Get("Date"))
	switch {
	case answer.Code == "NoSuchKey": // If-Match, and the object is gone
		return &Error{Op: opPut, Kind: Changed, Err: answer}
	case response.StatusCode == http.StatusForbidden && (!answered.Before(expiry) || strings.Contains(answer.Message, "expired")):
		return &Error{Op: opPut, Kind: Unavailable, Err: fmt.Errorf("%w: %w", errExpired, answer)}
	}
	return classify(opPut, answer)
}
