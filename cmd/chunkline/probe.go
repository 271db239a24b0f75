package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// probeExcerpt is how much of an unhealthy answer is shown.
const probeExcerpt = 1024

// probeCmd is the health check of an image that has no shell and no curl.
type probeCmd struct {
	URL string `arg:"" name:"url" help:"A health route, such as http://127.0.0.1:7400/readyz."`

	ProbeTimeout time.Duration `default:"5s" placeholder:"DURATION" help:"How long to wait for the answer (default: ${default})."`
}

func (c *probeCmd) Run(ctx context.Context) error {
	if c.ProbeTimeout <= 0 {
		return usagef("--probe-timeout: %s is not above 0", c.ProbeTimeout)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil || request.URL.Host == "" || (request.URL.Scheme != "http" && request.URL.Scheme != "https") {
		return usagef("probe: give an http or https URL, such as http://127.0.0.1:7400/readyz")
	}
	// No proxy and no redirect: only this very server can vouch for its health.
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       c.ProbeTimeout,
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return fmt.Errorf("%s did not answer: %w", request.URL.Redacted(), err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, probeExcerpt)) // the status is enough without it
	return fmt.Errorf("%s answered %s: %s", request.URL.Redacted(), response.Status, strings.TrimSpace(string(reason)))
}
