package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
	"chunkline/source/chunk"
	"chunkline/source/filter"
)

func (c *coordinator) replay(r *http.Request, request api.ReplayRequest) (api.ReplayPage, error) {
	page := api.ReplayPage{Paths: []api.Replayed{}}
	if request.Path != "" && (request.Prefix != "" || request.Failed) {
		return page, api.Errorf(http.StatusBadRequest, "path does not go with prefix or failed")
	}
	op := &wire.Replay{Path: request.Path, Prefix: request.Prefix, FailedOnly: request.Failed, After: request.After}
	result, err := c.commitAdminOp(r.Context(), "", &wire.Op{Kind: &wire.Op_Replay{Replay: op}})
	for _, p := range result.GetReplayed().GetPaths() {
		page.Paths = append(page.Paths, api.Replayed{Path: p.Path, Refusal: p.Refusal, Warning: c.replayWarning(p)})
	}
	page.Next = result.GetReplayed().GetNext()
	return page, err
}

// replayWarning says if a path that is being replayed lacks chunks that never reached a worker.
func (c *coordinator) replayWarning(p *wire.Replayed_Path) string {
	var f api.File
	c.replica.with(func(l *ledger.Ledger) { f, _ = l.File(p.Path) })
	if p.Refusal != "" || f.State != api.Receiving || len(f.Chunks.Missing) == 0 {
		return ""
	}
	return fmt.Sprintf("it still lacks %s, which a replay cannot supply: resume its sender, send it again, or end it with chunkline cancel", leader.MissingChunks(f.Generation))
}

// cancel fails a path's newest unfinished generation, and returns that generation. The op names
// it, so that one which is applied late cannot hit a newer generation.
func (c *coordinator) cancel(r *http.Request, request api.CancelRequest) (api.Generation, error) {
	if request.Path == "" {
		return api.Generation{}, api.Errorf(http.StatusBadRequest, "give a path")
	}
	var generations []api.Generation
	describe := func(l *ledger.Ledger) {
		if f, known := l.File(request.Path); known {
			generations = append([]api.Generation{f.Generation}, f.History...)
		}
	}
	if err := c.read(r.Context(), describe); err != nil {
		return api.Generation{}, err
	} else if generations == nil {
		return api.Generation{}, api.Errorf(http.StatusNotFound, "there is nothing to cancel: the ledger does not know the path %q", request.Path)
	}
	g := generations[max(0, slices.IndexFunc(generations, unfinished))]
	op := &wire.Cancel{Key: wire.NewKey(chunk.Generation{Path: g.Path, Created: g.Created, ID: g.ID})}
	if _, err := c.commitAdminOp(r.Context(), "", &wire.Op{Kind: &wire.Op_Cancel{Cancel: op}}); err != nil {
		return g, err
	}
	c.replica.with(describe)
	if i := slices.IndexFunc(generations, func(now api.Generation) bool { return now.ID == g.ID && now.Created.Equal(g.Created) }); i >= 0 {
		g = generations[i]
	}
	return g, nil
}

// commitAdminOp commits an operator's op. If epoch is not empty and has ended, the op
// does nothing, and both the result and the error are nil.
func (c *coordinator) commitAdminOp(ctx context.Context, epoch string, op *wire.Op) (*wire.Result, error) {
	t := c.replica.leading()
	if t == nil {
		return nil, errNoLeader
	}
	reply, err := c.commit(ctx, t, &wire.Submission{Version: wire.Version, Epoch: epoch, Ops: []*wire.Op{op}})
	if err != nil || len(reply.Results) == 0 {
		return nil, err
	}
	if refusal := reply.Results[0].Refusal; refusal != "" {
		return nil, api.Errorf(http.StatusConflict, "%s", refusal)
	}
	return reply.Results[0], nil
}

func (c *coordinator) intervene(r *http.Request, request api.Intervention) (api.Intervened, error) {
	if request.Action != api.Retry && request.Action != api.Drop || request.All == (request.EventID != "") {
		return api.Intervened{}, api.Errorf(http.StatusBadRequest, `give an action, "retry" or "drop", and either event_id or all`)
	}
	op := &wire.Intervene{EventId: request.EventID, Drop: request.Action == api.Drop}
	result, err := c.commitAdminOp(r.Context(), "", &wire.Op{Kind: &wire.Op_Intervene{Intervene: op}})
	return api.Intervened{Runs: result.GetRuns()}, err
}

// setPipeline changes the fields that the request gives. It is a compare-and-swap: the op
// holds the whole pipeline, and applies only in the epoch that the pipeline was read in.
// A concurrent change begins a new epoch, and this change is then retried on top of it.
func (c *coordinator) setPipeline(r *http.Request, change api.Pipeline) (api.Pipeline, error) {
	var now api.Status
	readStatus := func(l *ledger.Ledger) { now = l.Status() }
	for {
		if err := c.read(r.Context(), readStatus); err != nil {
			return change, err
		}
		if now.Pipeline == nil {
			return change, api.Errorf(http.StatusConflict, "there is no pipeline yet: the first worker to join sets it")
		}
		pipeline, err := patchPipeline(*now.Pipeline, change)
		if err != nil {
			return change, api.Errorf(http.StatusBadRequest, "%v", err)
		}
		op := &wire.SetPipeline{Pipeline: pipeline, Epoch: cluster.RandomID(), NewDirectory: change.NewDirectory}
		result, err := c.commitAdminOp(r.Context(), now.Epoch, &wire.Op{Kind: &wire.Op_SetPipeline{SetPipeline: op}})
		if err != nil {
			return change, err
		} else if result != nil {
			c.replica.with(readStatus)
			return *now.Pipeline, nil
		}
	}
}

func patchPipeline(now, change api.Pipeline) (*wire.Pipeline, error) {
	guarantee, err := wire.ParseGuarantee(cmp.Or(change.Guarantee, now.Guarantee))
	p := &wire.Pipeline{
		Topics: now.Topics, Group: cmp.Or(change.Group, now.Group), EventsTopic: cmp.Or(change.EventsTopic, now.EventsTopic),
		Dest: strings.TrimRight(cmp.Or(change.Dest, now.Dest), "/"), Staging: strings.TrimRight(cmp.Or(change.Staging, now.Staging), "/"),
		Guarantee: guarantee, Executors: now.Executors, Signed: cmp.Or(change.Signatures, now.Signatures) == wire.SignaturesRequired,
	}
	if change.Signatures != "" && change.Signatures != p.Signatures() {
		return nil, fmt.Errorf("signatures are required or optional, not %q", change.Signatures)
	}
	// Staging that was left to its default follows the destination, except from a bucket to a directory.
	directory := isDirectory(p.Dest)
	if change.Staging == "" && now.Staging == defaultStaging(now.Dest) && (!directory || isDirectory(now.Dest)) {
		p.Staging = defaultStaging(p.Dest)
	}
	if len(change.Topics) > 0 {
		p.Topics = change.Topics
	}
	if change.Executors != nil {
		p.Executors = change.Executors
	}
	for _, name := range p.Executors {
		if err := wire.CheckExecutor(name); err != nil {
			return nil, err
		}
	}
	if f := cmp.Or(change.Filter, now.Filter); f != nil {
		p.Include, p.Exclude = f.Include, f.Exclude
	}
	if err := filter.Globs(slices.Concat(p.Include, p.Exclude)).Check(); err != nil {
		return nil, fmt.Errorf("the filter: %w", err)
	}
	return p, err
}

func isDirectory(url string) bool { return strings.HasPrefix(url, "file:") }

// defaultStaging is where a worker stages without --staging.
func defaultStaging(dest string) string {
	if isDirectory(dest) {
		return dest + "/" + chunk.Reserved + "/staging"
	}
	return dest + "/" + chunk.Reserved
}
