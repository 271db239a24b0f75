// Package mirror brings a site's tree into line with a manifest. It writes and removes no file itself: it finds out
// which are lacking, which the sender then sends, and which are no longer listed, which the ledger then has removed. It
// makes and removes the directories and links, and the snapshot.
//
// compare.go has the steps in order. A comparison reads the manifest into a table (table.go), walks the tree (walk.go),
// looks at the files that may have changed (files.go), applies the guard (guard.go), and changes the rest (shape.go).
// It keeps nothing between runs but a wire.Baseline, so it can be cut short and repeated at any point.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/minio/crc64nvme"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/filter"
	"chunkline/source/manifest"
	"chunkline/storage"
	"chunkline/worker/internal/job"
)

const (
	// maxWanted and maxRemovals bound what one comparison asks for. The next one asks for the rest.
	maxWanted, maxRemovals = 1 << 14, 1 << 14
	maxWantedRuns          = 2048
	removalsPerOp          = 512
	// clockGrain allows for stores that date changes in whole seconds.
	clockGrain = 2 * time.Second
)

// Config is a site's settings for its mirrors.
type Config struct {
	// Filter is the site's. What it leaves out is neither wanted nor removed.
	Filter filter.Filter
	// OutsideLinks allows links that are absolute or lead out of their mirror.
	OutsideLinks bool
	// Snapshots may be nil.
	Snapshots storage.Snapshots
	// Ends returns where each of the pipeline's partitions ends now.
	Ends func(context.Context) ([]*wire.Offset, error)
}

// errLost means that the manifest's own file is not what was sent.
var errLost = errors.New("its manifest is gone or was altered at the site")

// refusal is why a manifest cannot be applied until someone changes something.
type refusal struct{ error }

// comparison is one run over a mirror.
type comparison struct {
	*job.Env
	Config
	ctx    context.Context
	task   *wire.Task
	result *wire.Compared

	header  manifest.Header
	id      string // the mirror's
	created int64  // the manifest's time
	failed  int64  // names that the sender could not read
	table   table
	// baseline is the last one, if the manifest follows that and the settings are the same. Otherwise it has only its counts.
	baseline *wire.Baseline
	shape    storage.Shape // nil in a store without directories and links

	found
	listed    int64 // files and links that the site takes
	wanted    int   // files in result.Wanted
	overtaken bool
	// outside counts the links that are not made.
	outside      int
	firstOutside string
}

// Compare carries out a task of that kind.
func Compare(ctx context.Context, env *job.Env, cfg Config, task *wire.Task) (*wire.Compared, error) {
	c := &comparison{Env: env, Config: cfg, ctx: ctx, task: task, result: &wire.Compared{}, created: manifest.Nanos(task.File.Key.Created.AsTime())}
	err := c.run()
	_, invalid := errors.AsType[*manifest.Error](err)
	_, refused := errors.AsType[refusal](err)
	switch {
	case err == nil:
	case errors.Is(err, errLost):
		c.result = &wire.Compared{Standing: wire.Lost, Reason: errLost.Error()}
	case invalid, refused, storage.KindOf(err) == storage.Refused:
		c.result.Standing, c.result.Reason = wire.Refused, job.Reason(err)
	default:
		return nil, err
	}
	_, hasLinks := env.Dest.(storage.Shaper)
	c.result.Takes = &wire.Takes{Include: cfg.Filter.Include, Exclude: cfg.Filter.Exclude, HasLinks: hasLinks, OutsideLinks: cfg.OutsideLinks}
	return c.result, nil
}

func (c *comparison) run() error {
	began, err := c.Dest.Clock(c.ctx)
	if err != nil {
		return err
	}
	if shaper, ok := c.Dest.(storage.Shaper); ok {
		if c.shape, err = shaper.Shape(c.ctx, c.lease(), c.task.Path); err != nil {
			return err
		}
		defer c.shape.Close()
	}
	// A later holder of the lease may have begun before the shape did, and so not have revoked it.
	if result, err := c.Submit(c.ctx, &wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: c.task.Token}}}); !result.GetConfirmed() {
		return cmp.Or(err, errors.New("the lease has ended"))
	}
	for _, step := range []func() error{c.load, c.walk, c.checkFiles, c.guard, c.clearWay} {
		if err := step(); err != nil {
			return err
		}
	}
	if c.result.Lacks > 0 && c.task.Compare.Settled && len(c.task.Compare.Coming) == 0 {
		c.Log.Info("the mirror lacks files, and waits until its sender sends them again", "mirror", c.header.Prefix, "files", c.result.Lacks)
	}
	if c.result.Lacks > 0 || c.blocked > 0 || c.obstacle != nil {
		return c.obstacle
	}
	if err := c.makeShapes(); err != nil {
		return err
	}
	if len(c.extras) > 0 {
		return c.remove(c.extras)
	}
	if err := c.finishShapes(); err != nil {
		return err
	}
	return c.conclude(began)
}

func (c *comparison) lease() storage.Lease {
	return storage.Lease{Epoch: c.Terms().Epoch, Token: c.task.Token}
}

// conclude ends a comparison that has left the tree as the manifest lists it.
func (c *comparison) conclude(began time.Time) error {
	r := c.result
	if r.Baseline = c.nextBaseline(); c.overtaken { // what has overtaken it must be looked at again
		r.Standing = wire.Overtaken
		return nil
	}
	if !began.IsZero() {
		r.Baseline.Since = began.Add(-clockGrain).UnixNano()
	}
	if c.failed > 0 {
		return refusal{fmt.Errorf("its sender could not send %d of its names; all the rest is in place", c.failed)}
	}
	if err := c.snapshot(); errors.Is(err, storage.ErrNotListed) {
		r.Baseline.Since = 0
		return nil
	} else if err != nil {
		return err
	}
	if r.Standing = wire.Applied; c.outside > 0 {
		r.Reason = job.Reason(fmt.Errorf("%d links are absolute or lead out of the mirror, and are made only with --outside-links; the first is %q", c.outside, c.firstOutside))
	}
	return nil
}

func (c *comparison) nextBaseline() *wire.Baseline {
	settings := storage.PathKey(fmt.Sprintf("%q %q %t", c.Filter, c.header.Filter, c.OutsideLinks))
	return &wire.Baseline{Settings: settings, Created: c.created, Files: c.listed, Since: c.baseline.GetSince()}
}

// remove has the ledger remove files, after their directories have been claimed so that those go too.
func (c *comparison) remove(paths []string) error {
	if err := c.claimFolders(paths); err != nil {
		return err
	}
	c.Log.Info("removing files that the mirror no longer lists", "mirror", c.header.Prefix, "files", len(paths), "first", paths[0])
	for page := range slices.Chunk(paths, removalsPerOp) {
		op := &wire.Remove{Token: c.task.Token, Manifest: c.task.File.Key, Paths: page}
		if _, err := c.Submit(c.ctx, &wire.Op{Kind: &wire.Op_Remove{Remove: op}}); err != nil {
			return err
		}
	}
	return nil
}

// eachEntry reads the manifest from the destination. begin, if set, is called once the header is known.
func (c *comparison) eachEntry(begin func(*manifest.Reader) error, visit func(number int64, e *manifest.Entry) error) error {
	f := c.task.File
	body, err := io.NopCloser(io.MultiReader()), error(nil)
	if f.GetSize() > 0 {
		body, err = c.Dest.ReadRange(c.ctx, c.task.Path, 0, f.GetSize())
	}
	if storage.KindOf(err) == storage.Missing {
		return errLost
	} else if err != nil {
		return err
	}
	defer body.Close()
	crc := crc64nvme.New()
	in := io.TeeReader(body, crc)
	r, err := manifest.NewReader(in)
	if err == nil && begin != nil {
		err = begin(r)
	}
	if err == nil {
		for number, e := range r.Entries() {
			if err := cmp.Or(visit(number, e), c.ctx.Err()); err != nil {
				return err
			}
		}
		err, c.failed = r.Err(), r.Failed
	}
	if _, invalid := errors.AsType[*manifest.Error](err); err != nil && !invalid && !errors.As(err, new(refusal)) {
		return err
	}
	// Only a manifest that is as it was sent can be blamed on its sender.
	if _, readErr := io.Copy(io.Discard, in); readErr != nil {
		return readErr
	} else if crc.Sum64() != f.End.Crc && f.End.Crc != 0 { // which it is if the file was found at a store that tells no CRC
		return errLost
	}
	return err
}

// load reads the whole manifest before anything is changed, so that one which is invalid has no effect.
func (c *comparison) load() error {
	links := manifest.Links{}
	err := c.eachEntry(func(r *manifest.Reader) error {
		if c.header, c.id = r.Header, chunk.MirrorID(r.Prefix); chunk.ManifestPath(r.Prefix) != c.task.Path {
			return refusal{fmt.Errorf("the manifest is that of another prefix, %q", r.Prefix)}
		}
		last := c.task.Compare.Baseline
		if c.baseline = last; last.GetSettings() != c.nextBaseline().Settings || last.Created != c.created && !slices.Contains(r.Follows, last.Created) {
			c.baseline = &wire.Baseline{Created: last.GetCreated(), Files: last.GetFiles()}
		}
		return nil
	}, func(_ int64, e *manifest.Entry) error {
		if e.Kind == manifest.File && e.Created >= c.created {
			return refusal{fmt.Errorf("the manifest is no later than its file %q", e.Name)}
		} else if e.Kind == manifest.Link {
			links[e.Name] = e.Target
		}
		c.table.add(e.Name, slot{kind: e.Kind, taken: c.takes(e), look: c.lookOf(entryOf(&c.header, e)), old: e.Kind != manifest.File || e.Created < c.baseline.Created})
		return nil
	})
	if err != nil {
		return err
	}
	c.table.seal()
	for name := range links {
		if s := c.table.find(name); s.taken && c.shape != nil && !c.OutsideLinks && links.LeadsOutside(name) {
			if s.taken, s.kind = false, outsideLink; c.outside == 0 || name < c.firstOutside {
				c.firstOutside = name
			}
			c.outside++
		}
	}
	return nil
}

// takes reports whether the site's filter admits an entry.
func (c *comparison) takes(e *manifest.Entry) bool {
	if e.Kind == manifest.Directory {
		return c.Filter.AdmitsAllIn(c.header.Path(e.Name))
	}
	return c.Filter.Admits(c.header.Path(e.Name))
}
