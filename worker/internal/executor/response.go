package executor

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// ResponseError is a webhook's answer other than a success.
type ResponseError struct {
	// RetryAfter is how long the endpoint asked to be left alone, or 0. It is
	// the endpoint's own figure, which whoever schedules the retry must bound.
	RetryAfter time.Duration
	// Gone is set for 410, by which an endpoint asks for no more posts.
	Gone bool

	message string
}

func (e *ResponseError) Error() string { return e.message }

func newResponseError(response *http.Response, body []byte) *ResponseError {
	return &ResponseError{
		RetryAfter: retryAfter(response.Header, time.Now()),
		Gone:       response.StatusCode == http.StatusGone,
		message:    fmt.Sprintf("the webhook answered %s: %s", response.Status, bytes.TrimSpace(body)),
	}
}

// retryAfter reads Retry-After, which is a number of seconds or a date. A date
// is by the endpoint's clock, so it is measured from the answer's own Date.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(math.MaxInt64/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return max(0, until.Sub(now))
}
