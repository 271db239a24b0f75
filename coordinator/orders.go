package coordinator

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger"
	"chunkline/source/chunk"
)

// request is any body that the API takes.
type request interface {
	api.ReplayRequest | api.Intervention | api.Pipeline | api.NewMember | api.NewLeader
}

// readRequest decodes a request's body, or else refuses the request.
func readRequest[T request](w http.ResponseWriter, r *http.Request) (body T, ok bool) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&body)
	if err != nil {
		refuse(w, http.StatusBadRequest, fmt.Errorf("read the request: %w", err))
	}
	return body, err == nil
}

func (c *coordinator) replay(w http.ResponseWriter, r *http.Request) {
	request, ok := readRequest[api.ReplayRequest](w, r)
	if !ok {
		return
	}
	if request.Path != "" && (request.Prefix != "" || request.Failed) {
		refuse(w, http.StatusBadRequest, errors.New("path does not go with prefix or failed"))
		return
	}
	result, ok := c.order(w, r, &wire.Op{Kind: &wire.Op_Replay{Replay: &wire.Replay{
		Path: request.Path, Prefix: request.Prefix, FailedOnly: request.Failed, After: request.After,
	}}})
	if !ok {
		return
	}
	page := api.ReplayPage{Paths: []api.Replayed{}, Next: result.Replayed.Next}
	for _, p := range result.Replayed.Paths {
		page.Paths = append(page.Paths, api.Replayed{Path: p.Path, Refusal: p.Refusal})
	}
	respond(w, http.StatusOK, page)
}

// order commits an operator's op, or else refuses the request.
func (c *coordinator) order(w http.ResponseWriter, r *http.Request, op *wire.Op) (*wire.Result, bool) {
	return c.orderIn(w, r, "", op)
}

// orderIn is order for an op that holds only in the given epoch. If that has
// ended, the op does nothing and its result is nil.
func (c *coordinator) orderIn(w http.ResponseWriter, r *http.Request, epoch string, op *wire.Op) (*wire.Result, bool) {
	t := c.replica.leading()
	if t == nil {
		refuseUnavailable(w, r, errNoLeader)
		return nil, false
	}
	reply, err := c.commit(r.Context(), t, &wire.Submission{Epoch: epoch, Ops: []*wire.Op{op}})
	if err != nil {
		refuseUnavailable(w, r, err)
		return nil, false
	}
	if len(reply.Results) == 0 {
		return nil, true
	}
	result := reply.Results[0]
	if result.Refusal != "" {
		refuse(w, http.StatusConflict, errors.New(result.Refusal))
	}
	return result, result.Refusal == ""
}

func (c *coordinator) intervene(w http.ResponseWriter, r *http.Request) {
	request, ok := readRequest[api.Intervention](w, r)
	if !ok {
		return
	}
	if request.Action != api.Retry && request.Action != api.Drop || request.All == (request.EventID != "") {
		refuse(w, http.StatusBadRequest, errors.New(`give an action, "retry" or "drop", and either event_id or all`))
		return
	}
	op := &wire.Intervene{EventId: request.EventID, Drop: request.Action == api.Drop}
	if result, ok := c.order(w, r, &wire.Op{Kind: &wire.Op_Intervene{Intervene: op}}); ok {
		respond(w, http.StatusOK, api.Intervened{Runs: result.Runs})
	}
}

// setPipeline changes the fields that the request gives.
func (c *coordinator) setPipeline(w http.ResponseWriter, r *http.Request) {
	change, ok := readRequest[api.Pipeline](w, r)
	var now api.Status
	show := func(l *ledger.Ledger) { now = l.Status() }
	// The op holds the whole pipeline, so it is bound to the epoch that it was
	// made from. Any other change begins a new epoch, and this one is then made afresh.
	for ok && c.read(w, r, show) {
		if now.Pipeline == nil {
			refuse(w, http.StatusConflict, errors.New("there is no pipeline yet: the first worker to join sets it"))
			return
		}
		pipeline, err := changed(*now.Pipeline, change)
		if err != nil {
			refuse(w, http.StatusBadRequest, err)
			return
		}
		op := &wire.SetPipeline{Pipeline: pipeline, Epoch: randomName(), NewDirectory: change.NewDirectory}
		var result *wire.Result
		if result, ok = c.orderIn(w, r, now.Epoch, &wire.Op{Kind: &wire.Op_SetPipeline{SetPipeline: op}}); ok && result != nil {
			c.replica.with(show)
			respond(w, http.StatusOK, *now.Pipeline)
			return
		}
	}
}

func changed(now, change api.Pipeline) (*wire.Pipeline, error) {
	guarantee, err := wire.ParseGuarantee(cmp.Or(change.Guarantee, now.Guarantee))
	p := &wire.Pipeline{
		Topics: now.Topics, Group: cmp.Or(change.Group, now.Group), EventsTopic: cmp.Or(change.EventsTopic, now.EventsTopic),
		Dest: strings.TrimRight(cmp.Or(change.Dest, now.Dest), "/"), Staging: strings.TrimRight(cmp.Or(change.Staging, now.Staging), "/"),
		Guarantee: guarantee, Executors: now.Executors,
	}
	// Staging that was left to its default follows the destination, if that is a bucket.
	directory := strings.HasPrefix(p.Dest, "file:")
	if reserved := "/" + chunk.Reserved; change.Staging == "" && now.Staging == now.Dest+reserved && !directory {
		p.Staging = p.Dest + reserved
	}
	if change.NewDirectory && !directory {
		return nil, fmt.Errorf("there is no directory to replace: the destination is %s", p.Dest)
	}
	if len(change.Topics) > 0 {
		p.Topics = change.Topics
	}
	if change.Executors != nil {
		p.Executors = change.Executors
	}
	for _, name := range p.Executors {
		if name != "exec" && name != "webhook" {
			return nil, fmt.Errorf("the executor %q is neither exec nor webhook", name)
		}
	}
	return p, err
}

// randomName names a cluster or an epoch.
func randomName() string { return strings.ToLower(rand.Text()[:12]) }
