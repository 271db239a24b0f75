package faults

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// How a coordinator opens a Raft connection.
const (
	raftPath     = "/raft"
	raftProtocol = "chunkline-raft"
	nodeHeader   = "Chunkline-Node"
)

// Peers is the network between coordinators: a proxy before each, to be used as its peer address.
// It can take a node out of Raft while all other HTTP traffic, to that node too, still passes.
// The zero value has no nodes and is ready for use.
type Peers struct {
	mu       sync.Mutex // a relay takes it while holding its own, so never call one with it held
	relays   []*relay
	isolated map[string]bool
}

// Add starts a proxy for the node that listens, or will, on target. It returns the host and port
// to put in the list of peers.
func (p *Peers) Add(id, target string) (addr string, err error) {
	relay, err := startRelay(target, identifyPeer, func(from origin) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return from.raft && (p.isolated[id] || p.isolated[from.node])
	})
	if err != nil {
		return "", fmt.Errorf("start proxy for node %s: %w", id, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.relays = append(p.relays, relay)
	return relay.listener.Addr().String(), nil
}

// Isolate closes all Raft connections to and from a node before it returns, and refuses new ones
// until Heal.
func (p *Peers) Isolate(id string) {
	p.mu.Lock()
	if p.isolated == nil {
		p.isolated = map[string]bool{}
	}
	p.isolated[id] = true
	relays := p.relays
	p.mu.Unlock()
	for _, relay := range relays {
		relay.sever()
	}
}

// Heal ends a node's isolation.
func (p *Peers) Heal(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.isolated, id)
}

// Close stops every proxy and waits for their goroutines.
func (p *Peers) Close() {
	p.mu.Lock()
	relays := p.relays
	p.relays = nil
	p.mu.Unlock()
	for _, relay := range relays {
		relay.close()
	}
}

// identifyPeer looks at a connection's first request, as Raft never takes over a used connection.
func identifyPeer(conn io.Reader) (origin, []byte) {
	var read bytes.Buffer
	reader := bufio.NewReader(io.TeeReader(conn, &read))
	// What is not HTTP, such as a TLS handshake, may never send the line that ReadRequest waits for.
	if first, err := reader.Peek(1); err != nil || first[0] != http.MethodGet[0] {
		return origin{}, read.Bytes()
	}
	request, err := http.ReadRequest(reader)
	if err != nil || request.URL.Path != raftPath || !strings.EqualFold(request.Header.Get("Upgrade"), raftProtocol) {
		return origin{}, read.Bytes()
	}
	return origin{raft: true, node: request.Header.Get(nodeHeader)}, read.Bytes()
}
