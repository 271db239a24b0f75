package faults

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"time"
)

var errCut = errors.New("connection cut by the proxy")

// call carries out an action on one request. An error from any step closes the client's connection.
type call struct {
	proxy  *S3Proxy
	w      http.ResponseWriter
	r      *http.Request
	action Action
	entry  *Exchange // changed only through the proxy's log
}

func (c call) run() error {
	switch c.action.fault {
	case FaultCut:
		return errCut
	case FaultRefuse, FaultErrorIn200:
		return c.refuse()
	case FaultHold:
		return c.hold()
	case FaultDropReply:
		return c.forward(c.proxy.life, c.r.Body)
	case FaultDelay:
		select {
		case <-time.After(c.action.delay):
		case <-c.proxy.life.Done():
			return errCut
		}
	case FaultTruncateRequest, FaultFlipRequest:
		truncate := c.action.fault == FaultTruncateRequest
		return c.forward(c.r.Context(), damaged(c.r.Body, c.r.ContentLength, c.action.offset, truncate))
	}
	return c.forward(c.r.Context(), c.r.Body)
}

// drain reads the rest of the request. A client that is answered while it is still sending may
// see a broken connection instead of the answer.
func (c call) drain() error {
	_, err := io.Copy(io.Discard, c.r.Body)
	return err
}

func (c call) refuse() error {
	if err := c.drain(); err != nil {
		return err
	}
	body, err := xml.Marshal(struct {
		XMLName                        xml.Name `xml:"Error"`
		Code, Message, BucketName, Key string
	}{Code: c.action.code, Message: "Refused by the proxy.", BucketName: c.entry.Bucket, Key: c.entry.Key})
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/xml")
	c.w.WriteHeader(c.action.status)
	_, err = c.w.Write(append([]byte(xml.Header), body...))
	return err
}

func (c call) hold() error {
	body, err := io.ReadAll(c.r.Body)
	if err != nil {
		return err
	}
	c.action.gate.arrive()
	select {
	case <-c.action.gate.released:
		return c.forward(c.proxy.life, bytes.NewReader(body))
	case <-c.proxy.life.Done():
		return errCut
	}
}

func (c call) forward(ctx context.Context, body io.Reader) error {
	log := &c.proxy.log
	loan := &lent{body: counted{body, func(n int64) { log.change(func() { c.entry.RequestBytes += n }) }}}
	defer loan.reclaim()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { log.change(func() { c.entry.Reached = true }) },
	})
	response, err := c.proxy.transport.RoundTrip(c.outgoing(loan).WithContext(ctx))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	log.change(func() { c.entry.Reached, c.entry.Status = true, response.StatusCode })

	reply := io.Reader(response.Body)
	if c.r.ContentLength != 0 {
		// The store may have answered before the end of the body. Such a reply is short, and is
		// read first because taking the body from the transport breaks the store's connection.
		whole, err := io.ReadAll(reply)
		if err != nil {
			return err
		}
		reply = bytes.NewReader(whole)
		loan.reclaim()
		if err := c.drain(); err != nil {
			return err
		}
	}
	return c.relay(response, reply)
}

func (c call) outgoing(body io.Reader) *http.Request {
	// An opaque URL is sent as it stands, whereas a path would be escaped afresh.
	path, query, _ := strings.Cut(c.r.RequestURI, "?")
	out := &http.Request{
		Method:        c.r.Method,
		URL:           &url.URL{Scheme: "http", Host: c.proxy.store, Opaque: path, RawQuery: query},
		Host:          c.r.Host,
		Header:        c.r.Header.Clone(),
		ContentLength: c.r.ContentLength,
	}
	if c.r.ContentLength != 0 {
		out.Body = io.NopCloser(body)
	}
	return out
}

func (c call) relay(response *http.Response, body io.Reader) error {
	fault := c.action.fault
	if fault == FaultTruncateResponse || fault == FaultFlipResponse {
		body = damaged(body, response.ContentLength, c.action.offset, fault == FaultTruncateResponse)
	}
	body = counted{body, func(n int64) { c.proxy.log.change(func() { c.entry.ResponseBytes += n }) }}
	if fault == FaultDropReply {
		_, err := io.Copy(io.Discard, body)
		return errors.Join(errCut, err)
	}

	maps.Copy(c.w.Header(), response.Header)
	c.w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(c.w, body); err != nil {
		// Closing the connection would lose what is buffered, and so move the place of a truncation.
		return errors.Join(err, http.NewResponseController(c.w).Flush())
	}
	return nil
}
