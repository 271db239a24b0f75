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
	"chunkline/coordinator/internal/page"
)

const (
	maxSubmission = 16 << 20
	maxJSON       = 64 << 10
)

// route is a method and a path, as http.ServeMux writes them, and who may call it.
type route struct {
	method, path string
	access       access
	maxBody      int64
	handler      func(*coordinator) http.Handler
}

// routes is all that a coordinator serves.
var routes = []route{
	{"GET", "/healthz", accessOpen, 0, here((*coordinator).alive)},
	{"GET", "/readyz", accessOpen, 0, here((*coordinator).ready)},

	{"GET", "/{$}", accessRead, 0, func(*coordinator) http.Handler { return page.Handler() }},
	{"GET", "/assets/{name}", accessRead, 0, func(*coordinator) http.Handler { return page.Handler() }},
	{"GET", "/metrics", accessRead, 0, (*coordinator).metrics},
	{"GET", "/openapi.json", accessRead, 0, here((*coordinator).describe)},

	{"GET", "/v1/status", accessRead, 0, (*coordinator).statusHandler},
	{"GET", "/v1/files", accessRead, 0, led((*coordinator).files)},
	{"GET", "/v1/files/{path...}", accessRead, 0, led((*coordinator).file)},
	{"GET", "/v1/sources", accessRead, 0, led((*coordinator).sources)},

	{"POST", "/v1/replay", accessCluster, maxJSON, led((*coordinator).replay)},
	{"POST", "/v1/executors", accessCluster, maxJSON, led((*coordinator).intervene)},
	{"PATCH", "/v1/pipeline", accessCluster, maxJSON, led((*coordinator).setPipeline)},

	{"GET", "/v1/cluster", accessRead, 0, (*coordinator).membersHandler},
	{"POST", "/v1/cluster/members", accessCluster, maxJSON, led((*coordinator).addMember)},
	{"DELETE", "/v1/cluster/members/{id}", accessCluster, 0, led((*coordinator).removeMember)},
	{"POST", "/v1/cluster/leader", accessCluster, maxJSON, led((*coordinator).transferLeader)},
	{"GET", "/v1/cluster/backup", accessCluster, 0, slow(led((*coordinator).backup))},
	{"PUT", "/v1/cluster/backup", accessCluster, api.MaxBackup, slow(led((*coordinator).restore))},

	{"GET", cluster.Route, accessCluster, 0, (*coordinator).nodeHandler},
	{"GET", cluster.NodeRoute, accessCluster, 0, (*coordinator).nodeHandler},
	{"POST", cluster.NodeRoute, accessCluster, maxJSON, (*coordinator).nodeHandler},
	{"POST", "/" + wire.WorkerServiceName + "/", accessCluster, maxSubmission, (*coordinator).workerHandler},
}

type method func(*coordinator, http.ResponseWriter, *http.Request)

// here serves a route on the node that is asked.
func here(serve method) func(*coordinator) http.Handler {
	return func(c *coordinator) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(c, w, r) })
	}
}

// led serves a route on the leader.
func led(serve method) func(*coordinator) http.Handler {
	return func(c *coordinator) http.Handler { return c.onLeader(here(serve)(c), refuseUnavailable) }
}

func (c *coordinator) handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range routes {
		mux.Handle(r.method+" "+r.path, c.guard(r.access, http.MaxBytesHandler(r.handler(c), r.maxBody)))
	}
	return http.NewCrossOriginProtection().Handler(mux)
}

func (c *coordinator) statusHandler() http.Handler {
	return c.onLeader(http.HandlerFunc(c.status), c.statusWithoutLeader)
}

func (c *coordinator) nodeHandler() http.Handler { return c.node.Handler() }

func (c *coordinator) workerHandler() http.Handler {
	_, workers := wire.NewWorkerServiceHandler(workerService{c},
		connect.WithReadMaxBytes(maxSubmission), connect.WithCompression("gzip", nil, nil))
	rpcErrors := connect.NewErrorWriter()
	return c.onLeader(workers, func(w http.ResponseWriter, r *http.Request, err error) {
		_ = rpcErrors.Write(w, r, unavailable(err)) // the caller has gone
	})
}

func (c *coordinator) alive(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (c *coordinator) httpLog() *log.Logger {
	return slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug)
}

func (c *coordinator) ready(w http.ResponseWriter, r *http.Request) {
	leader, known := c.node.Leader()
	switch {
	case !known || leader.ID == c.Node.ID && c.replica.leading() == nil:
		refuseUnavailable(w, r, c.whyNoLeader())
	case !c.node.CaughtUp():
		refuseUnavailable(w, r, errors.New("catching up with the leader"))
	default:
		fmt.Fprintln(w, "ok")
	}
}

// answer is any body that the API answers with.
type answer interface {
	api.Status | api.Page | api.File | api.Sources | api.ReplayPage | api.Intervened | api.Pipeline | api.Cluster | api.Restored | api.Error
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
