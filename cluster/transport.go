package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/raft"
)

// Route is where a node's Handler must be served. A Raft connection begins as
// an HTTP upgrade, so that it shares the port and the guards of all else.
const Route = "/raft"

const (
	protocol      = "chunkline-raft"
	headerNode    = "Chunkline-Node"
	headerCluster = "Chunkline-Cluster"
)

// streamLayer implements raft.StreamLayer over HTTP upgrades. It advertises the node's host name as given, where
// Raft's TCP layer would advertise an IP address.
type streamLayer struct {
	self     Peer
	cluster  func() string
	token    string
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
	accepted chan net.Conn
	closed   chan struct{}

	// closeAll ends open, which closes every connection and refuses new ones. A node that is stopping
	// therefore does not wait for a peer that has frozen.
	open     context.Context
	closeAll context.CancelFunc
}

func newStreamLayer(self Peer, c Config, cluster func() string) *streamLayer {
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	open, closeAll := context.WithCancel(context.Background())
	return &streamLayer{self: self, cluster: cluster, token: c.Token, dial: c.Dial, accepted: make(chan net.Conn), closed: make(chan struct{}), open: open, closeAll: closeAll}
}

func (s *streamLayer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != protocol {
		http.Error(w, "this route is for other coordinators", http.StatusUpgradeRequired)
		return
	}
	switch ours, theirs := s.cluster(), r.Header.Get(headerCluster); {
	case ours == "":
		http.Error(w, s.self.ID+" is empty, and has not joined a cluster", http.StatusConflict)
		return
	case ours != theirs:
		http.Error(w, s.self.ID+" belongs to another cluster, "+ours, http.StatusConflict)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n")
	if err != nil || conn.SetDeadline(time.Time{}) != nil {
		conn.Close()
		return
	}
	if c, err := s.track(conn, buffered.Reader); err == nil {
		select {
		case s.accepted <- c:
		case <-s.closed:
		}
	}
}

func (s *streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := s.dial(ctx, "tcp", string(address))
	if err != nil {
		return nil, err
	}
	c, err := s.track(conn, bufio.NewReader(conn))
	if err != nil {
		return nil, err
	}
	if err := s.upgrade(c, string(address), timeout); err != nil {
		c.Close()
		return nil, fmt.Errorf("open a Raft connection to %s: %w", address, err)
	}
	return c, nil
}

func (s *streamLayer) upgrade(c *streamConn, address string, timeout time.Duration) error {
	request, err := http.NewRequest(http.MethodGet, "http://"+address+Route, nil)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
	s.setHeaders(request)
	if err := errors.Join(c.SetDeadline(time.Now().Add(timeout)), request.Write(c)); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.reader, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return statusError(response)
	}
	return c.SetDeadline(time.Time{})
}

func (s *streamLayer) setHeaders(request *http.Request) {
	request.Header.Set(headerNode, s.self.ID)
	request.Header.Set(headerCluster, s.cluster())
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
}

func (s *streamLayer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.closed:
		// Raft's accept loop logs any error until its transport is shut down.
		return nil, net.ErrClosed
	}
}

func (s *streamLayer) Close() error {
	s.closeAll()
	close(s.closed)
	return nil
}

func (s *streamLayer) track(conn net.Conn, reader *bufio.Reader) (*streamConn, error) {
	if s.open.Err() != nil {
		conn.Close()
		return nil, net.ErrClosed
	}
	return &streamConn{Conn: conn, reader: reader, untrack: context.AfterFunc(s.open, func() { conn.Close() })}, nil
}

func (s *streamLayer) Addr() net.Addr { return address(s.self.Address) }

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

// streamConn reads through the buffer that read the HTTP upgrade, which may already hold Raft's first bytes.
type streamConn struct {
	net.Conn
	reader  *bufio.Reader
	untrack func() bool
}

func (c *streamConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *streamConn) Close() error {
	c.untrack()
	return c.Conn.Close()
}
