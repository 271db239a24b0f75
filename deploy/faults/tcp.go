package faults

import (
	"fmt"
	"sync/atomic"
)

// TCPProxy stands before any server, and can be cut and healed.
type TCPProxy struct {
	relay *relay
	cut   atomic.Bool
}

// NewTCPProxy starts a proxy for the server at a host and port, which need not be up yet.
func NewTCPProxy(target string) (*TCPProxy, error) {
	var p TCPProxy
	relay, err := startRelay(target, anonymous, func(origin) bool { return p.cut.Load() })
	if err != nil {
		return nil, fmt.Errorf("start TCP proxy: %w", err)
	}
	p.relay = relay
	return &p, nil
}

// Addr is the host and port to give to clients in place of the server's.
func (p *TCPProxy) Addr() string { return p.relay.listener.Addr().String() }

// Cut closes every connection before it returns. Until Heal, new ones are closed as soon as they
// are accepted: the proxy keeps its port, which another program could otherwise take.
func (p *TCPProxy) Cut() {
	p.cut.Store(true)
	p.relay.sever()
}

// Heal lets new connections through again.
func (p *TCPProxy) Heal() { p.cut.Store(false) }

// Close drops every connection and waits for the proxy's goroutines.
func (p *TCPProxy) Close() { p.relay.close() }
