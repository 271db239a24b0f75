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
	dialer   net.Dialer
	// identify reads as much of a new connection as it needs to.
	identify func(io.Reader) (from origin, read []byte)
	// blocked may be called with mu held. Whoever changes its answer calls sever afterwards.
	blocked func(origin) bool
	// carry copies one direction of a connection, until its end or that of ctx.
	carry carrier

	life    context.Context // ends with close
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	links map[*link]struct{}
}

type carrier func(ctx context.Context, to io.Writer, from io.Reader, toServer bool) error

type link struct {
	from   origin
	cut    func()
	client *net.TCPConn
}

func startRelay(target string, identify func(io.Reader) (origin, []byte), blocked func(origin) bool) (*relay, error) {
	listener, err := listen()
	if err != nil {
		return nil, err
	}
	r := &relay{listener: listener, target: target, identify: identify, blocked: blocked}
	r.carry = func(_ context.Context, to io.Writer, from io.Reader, _ bool) error {
		_, err := io.Copy(to, from)
		return err
	}
	r.start()
	return r, nil
}

func anonymous(io.Reader) (origin, []byte) { return origin{}, nil }

func (r *relay) start() {
	r.links = map[*link]struct{}{}
	r.life, r.end = context.WithCancel(context.Background())
	r.running.Go(func() {
		for {
			client, err := r.listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client.(*net.TCPConn)) })
		}
	})
}

func (r *relay) serve(client *net.TCPConn) {
	defer client.Close()
	defer context.AfterFunc(r.life, func() { client.Close() })()

	from, read := r.identify(client)
	if r.blocked(from) {
		return
	}
	conn, err := r.dialer.DialContext(r.life, "tcp", r.target)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	open, end := context.WithCancel(r.life)
	l := &link{from: from, client: client, cut: func() {
		end()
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
	// The end of one direction is passed on and leaves the other open. A failure ends both.
	pipe := func(to, from *net.TCPConn) {
		if r.carry(open, to, from, to == server) != nil || to.CloseWrite() != nil {
			l.cut()
		}
	}
	var replies sync.WaitGroup
	replies.Go(func() { pipe(client, server) })
	pipe(server, client)
	replies.Wait()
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
