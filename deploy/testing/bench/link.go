package main

import (
	"context"
	"io"
	"net"
	"sync"

	"golang.org/x/time/rate"
)

// link is a proxy on loopback. What all its connections send towards the target shares one rate.
type link struct {
	net.Listener
	cancel  func()
	running sync.WaitGroup
}

// linkStep is how much passes at a time.
const linkStep = 128 * kib

func newLink(ctx context.Context, target string, bytesPerSecond float64) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &link{Listener: listener}
	ctx, l.cancel = context.WithCancel(ctx)
	limiter := rate.NewLimiter(rate.Limit(bytesPerSecond), 2*linkStep)
	l.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.relay(ctx, client, target, limiter) })
		}
	})
	return l, nil
}

func (l *link) relay(ctx context.Context, client net.Conn, target string, limiter *rate.Limiter) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	l.running.Go(func() {
		_, _ = io.Copy(client, server) // either end may hang up
		client.Close()
	})
	buffer := make([]byte, linkStep)
	for {
		n, err := client.Read(buffer)
		if err != nil || limiter.WaitN(ctx, n) != nil {
			return
		}
		if _, err := server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (l *link) close() {
	l.Close()
	l.cancel()
	l.running.Wait()
}
