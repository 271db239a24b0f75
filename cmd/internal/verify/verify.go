// Package verify reads published files back, and compares them with what their senders said.
package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
	"chunkline/storage"
)

// Outcome is what was found at a path.
type Outcome string

const (
	Intact      Outcome = "intact"
	Replaced    Outcome = "replaced" // by a newer generation, since the ledger was asked
	Unpublished Outcome = "unpublished"
	Unlisted    Outcome = "unlisted" // it is in a mirror's tree, and not in its manifest
	Damaged     Outcome = "damaged"
	Missing     Outcome = "missing"
	Unreadable  Outcome = "unreadable"
)

// Bad reports whether a file that was published could not be read back as it was sent.
func (o Outcome) Bad() bool { return o == Damaged || o == Missing || o == Unreadable }

// Result is the verdict on one path.
type Result struct {
	Path     string  `json:"path"`
	Outcome  Outcome `json:"outcome"`
	Reason   string  `json:"reason,omitempty"`
	ID       string  `json:"id,omitempty"` // of the generation that is expected
	Expected Sums    `json:"expected,omitzero"`
	Found    Sums    `json:"found,omitzero"`
}

// Ledger is what a Verifier needs of *api.Client.
type Ledger interface {
	File(ctx context.Context, path string) (api.File, error)
	Files(ctx context.Context, q api.Query) (api.Page, error)
}

// Verifier checks one pipeline's files. It changes nothing. Its methods fail
// only if the ledger or the destination as a whole does.
type Verifier struct {
	Ledger Ledger
	Dest   storage.Published
	// Mirrors are the pipeline's. Tree lists the destination if there are any.
	Mirrors []api.Mirror
	Tree    storage.Tree
}

// Path checks one path.
func (v Verifier) Path(ctx context.Context, path string) (Result, error) {
	for _, m := range v.mirrors(path, func(listed string) bool { return listed == path }) {
		var listed *api.Generation
		if err := m.eachFile(ctx, func(g api.Generation) { listed = &g }); err != nil {
			return Result{}, err
		} else if listed != nil {
			return v.check(ctx, *listed)
		}
	}
	return v.remembered(ctx, path)
}

// remembered checks a path against the ledger.
func (v Verifier) remembered(ctx context.Context, path string) (Result, error) {
	file, err := v.Ledger.File(ctx, path)
	switch {
	case err != nil:
		return Result{}, err
	case lastPublished(file) != nil:
		return v.check(ctx, *lastPublished(file))
	}
	reason := "its newest generation's state is " + string(file.State)
	if file.Reason != "" {
		reason += ": " + file.Reason
	}
	return Result{Path: path, Outcome: Unpublished, Reason: reason}, nil
}

// lastPublished returns what a path is checked against, whatever is in flight or has
// failed since. It is nil if the path was never published.
func lastPublished(file api.File) *api.Generation { return cmp.Or(file.Published, file.LastPublished) }

// Prefix checks every path that begins with prefix, several at once. It calls report for one
// result at a time. A page is requested only when it is needed, so that what it says is fresh.
func (v Verifier) Prefix(ctx context.Context, prefix string, parallel int, report func(Result) error) error {
	var reporting sync.Mutex
	tell := func(result Result) error {
		reporting.Lock()
		defer reporting.Unlock()
		return report(result)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	start := func(check func(context.Context, api.Generation) (Result, error), g api.Generation) {
		group.Go(func() error {
			if err := ctx.Err(); err != nil { // an earlier failure has ended the run
				return err
			}
			result, err := check(ctx, g)
			if err != nil {
				return err
			}
			return tell(result)
		})
	}
	mirrors := v.mirrors(prefix, func(path string) bool { return strings.HasPrefix(path, prefix) })
	for _, m := range mirrors {
		if err := m.eachFile(ctx, func(g api.Generation) { start(v.check, g) }); err != nil {
			return cmp.Or(group.Wait(), err)
		}
	}
	for _, m := range mirrors {
		if err := m.walk(ctx, mirrors, tell); err != nil {
			return cmp.Or(group.Wait(), err)
		}
	}
	for query := (api.Query{Prefix: prefix, Limit: 200}); ; {
		page, err := v.Ledger.Files(ctx, query)
		for _, newest := range page.Files {
			if !slices.ContainsFunc(mirrors, func(m *mirrorCheck) bool {
				return m.lists(newest.Path) || below(newest.Path, m.Prefix) && newest.State == api.Superseded // as a file is that it has removed
			}) {
				start(v.checkListed, newest)
			}
		}
		if query.After = page.Next; err != nil || page.Next == "" {
			return cmp.Or(group.Wait(), err)
		}
	}
}

func (v Verifier) checkListed(ctx context.Context, newest api.Generation) (Result, error) {
	if newest.State == api.Published {
		return v.check(ctx, newest)
	}
	// An earlier generation may be published.
	result, err := v.remembered(ctx, newest.Path)
	if notInLedger(err) {
		return Result{Path: newest.Path, Outcome: Unpublished, Reason: "the ledger has forgotten it"}, nil
	}
	return result, err
}

// reachable distinguishes a destination that is down from a file that cannot be read.
// A denied probe is no error, since a read-only user may lack that permission.
func (v Verifier) reachable(ctx context.Context) error {
	if err := v.Dest.Probe(ctx); err != nil && !storage.Denied(err) {
		return fmt.Errorf("the destination cannot be read: %w", err)
	}
	return nil
}

// Report prints results as they come, so that it need not keep them in memory.
type Report struct {
	w            io.Writer
	json         bool
	counts       map[Outcome]int
	total        int
	Checked, Bad int // the published files, and those of them with a bad outcome
}

// NewReport returns a report that writes lines of text to w, or one JSON document.
func NewReport(w io.Writer, asJSON bool) *Report {
	return &Report{w: w, json: asJSON, counts: map[Outcome]int{}}
}

// Add prints and counts one result.
func (r *Report) Add(result Result) error {
	r.counts[result.Outcome]++
	r.total++
	r.Checked = r.total - r.counts[Unpublished] - r.counts[Unlisted]
	if result.Outcome.Bad() {
		r.Bad++
	}
	if !r.json {
		line := fmt.Sprintf("%-11s %s", result.Outcome, result.Path)
		if result.Reason != "" {
			line += " (" + result.Reason + ")"
		}
		_, err := fmt.Fprintln(r.w, output.Safe(line))
		return err
	}
	item, err := json.Marshal(result)
	if err != nil {
		return err
	}
	before := ","
	if r.total == 1 {
		before = `{"files": [`
	}
	_, err = fmt.Fprintf(r.w, "%s\n  %s", before, item)
	return err
}

// End closes the JSON document, also after a failure.
func (r *Report) End(complete bool) error {
	if !r.json {
		return nil
	}
	counts, err := json.Marshal(r.counts)
	if err != nil {
		return err
	}
	before := "\n"
	if r.total == 0 {
		before = `{"files": [`
	}
	_, err = fmt.Fprintf(r.w, "%s], \"counts\": %s, \"complete\": %t}\n", before, counts, complete)
	return err
}
