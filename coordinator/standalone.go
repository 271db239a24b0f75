package coordinator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"chunkline/cluster"
	"chunkline/coordinator/api"
)

// Standalone is a cluster of one node, for a worker in the same process. The two talk
// through memory, so it needs no port.
type Standalone struct {
	// Socket, if it is set before Run, is a Unix socket to serve the API on as well. Its callers need no token, so only
	// the receiver's own user may be able to open it.
	Socket net.Listener

	pipes  pipeListener
	worker LocalWorker
}

// LocalWorker is what a Standalone serves of its worker, beside its own health and metrics.
type LocalWorker interface {
	Problems() []string
	Metrics() prometheus.Collector
}

// standaloneNode is the node's id and host name. It is never resolved.
const standaloneNode = "receiver"

// NewStandalone returns a coordinator and a client of it. The client's calls wait for Run.
func NewStandalone() (*Standalone, *api.Client) {
	s := &Standalone{}
	s.pipes.conns = make(chan net.Conn)
	s.pipes.ctx, s.pipes.cancel = context.WithCancel(context.Background())
	return s, api.NewLocalClient(standaloneNode, s.pipes.dial)
}

// Run works until ctx ends. Of config.Node it takes only Dir. If listener is not nil, it
// serves the status page, the API and the metrics there.
func (s *Standalone) Run(ctx context.Context, config Config, worker LocalWorker, listener net.Listener) error {
	defer s.pipes.Close()
	s.worker = worker
	listeners, err := []net.Listener{&s.pipes}, config.Settings.Check()
	if s.Socket != nil {
		defer s.Socket.Close()
		listeners = append(listeners, s.Socket)
	}
	if listener != nil {
		defer listener.Close()
		listeners, err = append(listeners, config.Security.TLS.Listen(listener)), errors.Join(err, config.Security.Check(listener.Addr()))
	}
	if err != nil {
		return err
	}
	config.Node = cluster.Config{
		ID: standaloneNode, Dir: config.Node.Dir, Peers: []cluster.Peer{{ID: standaloneNode, Address: standaloneNode + ":1"}},
		ElectionTimeout: 200 * time.Millisecond, // with no one to wait for, it only paces retries and snapshots
		SnapshotEntries: 1024,                   // the log is mapped into memory
		Dial:            s.pipes.dial, Alone: true,
	}
	config.Log = slog.New(quietHandler{config.Log.Handler()})
	return run(ctx, config, s, listeners...)
}

// whyNotReady explains why the worker sends no heartbeats.
func (s *Standalone) whyNotReady() string {
	return "the receiver is not ready: " + cmp.Or(strings.Join(s.worker.Problems(), "; "), "starting")
}

// quietHandler logs at the info level only when debugging. Elections and terms are no news
// to the user of a cluster of one.
type quietHandler struct{ slog.Handler }

func (h quietHandler) Enabled(ctx context.Context, level slog.Level) bool {
	if level == slog.LevelInfo {
		level = slog.LevelDebug
	}
	return h.Handler.Enabled(ctx, level)
}

// restrict keeps other workers and nodes out, since the worker counts on being the only
// one. It also makes /readyz speak for the worker.
func (s *Standalone) restrict(next http.Handler, diskProblem func() string) http.Handler {
	public := http.NewServeMux()
	for _, pattern := range []string{"GET /", "POST /v1/replay", "POST /v1/cancel", "POST /v1/acknowledge", "POST /v1/executors", "POST /v1/dead-letters/retry"} {
		public.Handle(pattern, next)
	}
	refused := func(w http.ResponseWriter, r *http.Request) {
		writeError(w, r, api.Errorf(http.StatusForbidden, "this is `chunkline receive`, which takes no other workers or coordinators; its own flags set its pipeline"))
	}
	public.HandleFunc("/", refused)
	public.HandleFunc("GET "+cluster.Route, refused)
	public.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if problems := s.worker.Problems(); len(problems) > 0 {
			if cause := diskProblem(); cause != "" {
				problems = append([]string{cause}, problems...)
			}
			writeError(w, r, api.Errorf(http.StatusServiceUnavailable, "%s", strings.Join(problems, "; ")))
			return
		}
		next.ServeHTTP(w, r)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if inProcess(r) {
			next.ServeHTTP(w, r)
		} else {
			public.ServeHTTP(w, r)
		}
	})
}

// inProcess reports whether a request came through a pipeListener.
func inProcess(r *http.Request) bool { return cameThrough(r, "pipe") }

// overSocket reports whether a request came through a Standalone's Socket.
func overSocket(r *http.Request) bool { return cameThrough(r, "unix") }

func cameThrough(r *http.Request, network string) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return ok && local.Network() == network
}

// pipeListener accepts the connections that its own dial makes.
type pipeListener struct {
	conns  chan net.Conn
	ctx    context.Context // ends with Close
	cancel func()
}

func (l *pipeListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.cancel()
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: standaloneNode} }
