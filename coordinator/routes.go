package coordinator

import (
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
)

const (
	maxSubmission = 16 << 20
	maxJSON       = 64 << 10
)

func (c *coordinator) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+cluster.Route, c.node.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", c.ready)

	mux.Handle("GET /v1/status", c.onLeader(http.HandlerFunc(c.status), c.statusWithoutLeader))
	mux.Handle("GET /v1/files", c.onLeader(http.HandlerFunc(c.files), refuseUnavailable))
	mux.Handle("GET /v1/files/{path...}", c.onLeader(http.HandlerFunc(c.file), refuseUnavailable))
	mux.Handle("GET /v1/sources", c.onLeader(http.HandlerFunc(c.sources), refuseUnavailable))
	mux.Handle("POST /v1/replay", c.onLeader(http.HandlerFunc(c.replay), refuseUnavailable))
	mux.Handle("POST /v1/executors", c.onLeader(http.HandlerFunc(c.intervene), refuseUnavailable))
	mux.Handle("PATCH /v1/pipeline", c.onLeader(http.HandlerFunc(c.setPipeline), refuseUnavailable))

	route, workers := wire.NewWorkerServiceHandler(workerService{c},
		connect.WithReadMaxBytes(maxSubmission), connect.WithCompression("gzip", nil, nil))
	rpcErrors := connect.NewErrorWriter()
	mux.Handle("POST "+route, c.onLeader(workers, func(w http.ResponseWriter, r *http.Request, err error) {
		_ = rpcErrors.Write(w, r, unavailable(err)) // the caller has gone
	}))
	return http.NewCrossOriginProtection().Handler(mux)
}

func (c *coordinator) httpLog() *log.Logger {
	return slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug)
}

func (c *coordinator) ready(w http.ResponseWriter, r *http.Request) {
	leader, known := c.node.Leader()
	switch {
	case !known || leader.ID == c.Node.ID && c.replica.leading() == nil:
		refuseUnavailable(w, r, errNoLeader)
	case !c.node.CaughtUp():
		refuseUnavailable(w, r, errors.New("catching up with the leader"))
	default:
		fmt.Fprintln(w, "ok")
	}
}

// answer is any body that the API answers with.
type answer interface {
	api.Status | api.Page | api.File | api.Sources | api.ReplayPage | api.Intervened | api.Pipeline | api.Error
}

func respond[T answer](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}

func refuse(w http.ResponseWriter, status int, err error) {
	respond(w, status, api.Error{Message: err.Error()})
}

func refuseUnavailable(w http.ResponseWriter, _ *http.Request, err error) {
	refuse(w, http.StatusServiceUnavailable, err)
}
