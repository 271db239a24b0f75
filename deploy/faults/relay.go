package faults

import (
	"context"
	"io"
	"net"
	"sync"
)

func listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

// origin says which node opened a Raft connection. It is zero for any other connection.
type origin struct {
	raft bool
	node string
}

// relay copies bytes between its clients and a target, for as long as blocked allows.
type relay struct {
	listener net.Listener
	target   string
	// identify reads as much of a new connection as it needs to.
	identify func(io.Reader) (from origin, read []byte)
	// blocked may be called with mu held. Whoever changes its answer calls sever afterwards.
	blocked func(origin) bool

	life    context.Context // ends with close
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	links map[*link]struct{}
}

type link struct {
	from origin
	cut  func()
}

func startRelay(target string, identify func(io.Reader) (origin, []byte), blocked func(origin) bool) (*relay, error) {
	listener, err := listen()
	if err != nil {
		return nil, err
	}
	r := &relay{listener: listener, target: target, identify: identify, blocked: blocked, links: map[*link]struct{}{}}
	r.life, r.end = context.WithCancel(context.Background())
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client.(*net.TCPConn)) })
		}
	})
	return r, nil
}

func (r *relay) serve(client *net.TCPConn) {
	defer client.Close()
	defer context.AfterFunc(r.life, func() { client.Close() })()

	from, read := r.identify(client)
	if r.blocked(from) {
		return
	}
	conn, err := new(net.Dialer).DialContext(r.life, "tcp", r.target)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	l := &link{from: from, cut: func() {
		client.Close()
		server.Close()
	}}
	defer l.cut()
	defer context.AfterFunc(r.life, l.cut)()
	if !r.admit(l) {
		return
	}
	defer r.forget(l)

	if _, err := server.Write(read); err != nil {
		return
	}
	var replies sync.WaitGroup
	replies.Go(func() { l.pipe(client, server) })
	l.pipe(server, client)
	replies.Wait()
}

// pipe passes on the end of one direction and leaves the other open. A failure ends both.
func (l *link) pipe(to, from *net.TCPConn) {
	if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
		l.cut()
	}
}

// admit asks again under the lock, so that no link slips in between a change and its sever.
func (r *relay) admit(l *link) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.blocked(l.from) {
		return false
	}
	r.links[l] = struct{}{}
	return true
}

func (r *relay) forget(l *link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, l)
}

// sever closes the links that are now blocked.
func (r *relay) sever() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for l := range r.links {
		if r.blocked(l.from) {
			l.cut()
		}
	}
}

func (r *relay) close() {
	r.listener.Close()
	r.end()
	r.running.Wait()
}
