package coordinator

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"

	"connectrpc.com/connect"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/page"
)

const (
	maxSubmission = 16 << 20
	maxJSON       = 64 << 10
	maxRetry      = 1 << 20
)

// route is a method and a path, as http.ServeMux writes them, and who may call it.
type route struct {
	method, path string
	access       access
	maxBody      int64
	handler      http.Handler
}

// routes returns all that a coordinator serves. A follower forwards the routes that
// are marked leader, and serves the others itself.
func (c *coordinator) routes() []route {
	leader := func(next http.HandlerFunc) http.Handler { return c.onLeader(next, writeError) }
	// The status and the members are also served without a leader, since that is
	// when an operator needs them most, for example to choose a node to recover.
	status := c.memory.record(c.onLeader(http.HandlerFunc(c.status), c.statusWithoutLeader))
	members := c.onLeader(serveJSON(c.members), func(w http.ResponseWriter, r *http.Request, _ error) { serveJSON(c.members)(w, r) })
	return []route{
		{"GET", "/healthz", accessOpen, 0, http.HandlerFunc(healthy)},
		{"GET", "/readyz", accessOpen, 0, http.HandlerFunc(c.ready)},

		{"GET", "/{$}", accessRead, 0, page.Handler()},
		{"GET", "/assets/{name}", accessRead, 0, page.Handler()},
		{"GET", "/metrics", accessRead, 0, c.metrics()},
		{"GET", "/openapi.json", accessRead, 0, http.HandlerFunc(serveOpenAPI)},

		{"GET", "/v1/status", accessRead, 0, status},
		{"GET", "/v1/files", accessRead, 0, c.readRoute(serveJSON(c.files))},
		{"GET", "/v1/files/{path...}", accessRead, 0, c.readRoute(serveJSON(c.file))},
		{"GET", "/v1/sources", accessRead, 0, c.readRoute(serveJSON(c.sources))},
		{"GET", "/v1/dead-letters", accessRead, 0, leader(serveJSON(c.deadLetters))},

		{"POST", "/v1/replay", accessCluster, maxJSON, leader(acceptJSON(c.replay))},
		{"POST", "/v1/cancel", accessCluster, maxJSON, leader(acceptJSON(c.cancel))},
		{"POST", "/v1/acknowledge", accessCluster, maxJSON, leader(acceptJSON(c.acknowledge))},
		{"POST", "/v1/executors", accessCluster, maxJSON, leader(acceptJSON(c.intervene))},
		{"POST", "/v1/dead-letters/retry", accessCluster, maxRetry, leader(acceptJSON(c.retryDeadLetters))},
		{"PATCH", "/v1/pipeline", accessCluster, maxJSON, leader(acceptJSON(c.setPipeline))},

		{"GET", "/v1/cluster", accessRead, 0, members},
		{"POST", "/v1/cluster/members", accessCluster, maxJSON, leader(acceptJSON(c.addMember))},
		{"DELETE", "/v1/cluster/members/{id}", accessCluster, 0, leader(serveJSON(c.removeMember))},
		{"POST", "/v1/cluster/leader", accessCluster, maxJSON, leader(acceptJSON(c.transferLeader))},
		{"GET", "/v1/cluster/backup", accessCluster, 0, withBackupTimeout(leader(c.backup))},
		{"PUT", "/v1/cluster/backup", accessCluster, api.MaxBackup, withBackupTimeout(leader(serveJSON(c.restore)))},

		{"GET", cluster.Route, accessCluster, 0, c.node.Handler()},
		{"GET", cluster.NodeRoute, accessCluster, 0, c.node.Handler()},
		{"POST", cluster.NodeRoute, accessCluster, maxJSON, c.node.Handler()},
		{"POST", "/" + wire.WorkerServiceName + "/", accessCluster, maxSubmission, c.workerHandler()},
	}
}

func (c *coordinator) handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range c.routes() {
		mux.Handle(r.method+" "+r.path, c.authorize(r.access, http.MaxBytesHandler(r.handler, r.maxBody)))
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

func (c *coordinator) workerHandler() http.Handler {
	_, workers := wire.NewWorkerServiceHandler(workerService{c},
		connect.WithReadMaxBytes(maxSubmission), connect.WithCompression("gzip", nil, nil))
	rpcErrors := connect.NewErrorWriter()
	return c.onLeader(workers, func(w http.ResponseWriter, r *http.Request, err error) {
		_ = rpcErrors.Write(w, r, unavailable(err)) // fails only if the caller has gone
	})
}

func (c *coordinator) httpLog() *log.Logger {
	return slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug)
}

func healthy(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (c *coordinator) ready(w http.ResponseWriter, r *http.Request) {
	leader, known := c.node.Leader()
	switch disk := c.diskProblem(); {
	case disk != "":
		writeError(w, r, errors.New(disk))
	case !known || leader.ID == c.Node.ID && c.replica.leading() == nil:
		writeError(w, r, c.whyNoLeader())
	case !c.node.CaughtUp():
		writeError(w, r, errors.New("catching up with the leader"))
	default:
		fmt.Fprintln(w, "ok")
	}
}

// openAPI is written by TestOpenAPIIsCurrent, from the routes and the API's types.
//
//go:embed openapi.json
var openAPI []byte

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(openAPI) // fails only if the caller has gone
}

// serveJSON answers a request with the value or the error that serve returns.
func serveJSON[T api.Answer](serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := serve(r); err != nil {
			writeError(w, r, err)
		} else {
			writeJSON(w, http.StatusOK, body)
		}
	}
}

// acceptJSON is serveJSON for a request that has a JSON body.
func acceptJSON[R api.Request, T api.Answer](serve func(*http.Request, R) (T, error)) http.HandlerFunc {
	return serveJSON(func(r *http.Request) (none T, _ error) {
		var body R
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			return none, api.Errorf(http.StatusBadRequest, "read the request: %v", err)
		}
		return serve(r, body)
	})
}

func writeJSON[T api.Answer](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

// writeError answers an error from api.Errorf with its status. Any other error means that
// this node cannot serve the request now, and gets 503 so that the client tries another.
func writeError(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusServiceUnavailable
	if known, ok := errors.AsType[*api.Error](err); ok {
		status = known.Status
	}
	writeJSON(w, status, api.Error{Message: err.Error()})
}
