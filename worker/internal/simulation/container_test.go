package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// container is a process's storage.Target in Azure. An upload there is only a header, and aborting it stops no commit.
// All blocks on a name are discarded when the blob there is written or deleted.
type container struct{ bucket }

// drawContainer has some of the seeds with a bucket use a container instead. It makes no random choice.
func (w *world) drawContainer() {
	if w.container = w.seed%17 < 4 && !w.directory; w.container {
		w.unsigned, w.landing = w.seed%17 < 2, min(w.landing, slowly)
	}
}

// blockSpace is the uncommitted blocks on a name.
type blockSpace struct {
	over   *storage.Object // what was at the name as they were written
	blocks map[string]looseBlock
}

type looseBlock struct {
	upload string
	number int32
	sum    chunk.Sum
	of     *generation
}

func (container) DropsParts() bool { return true }

func (d container) blocksOn(name string) map[string]looseBlock {
	s := d.store
	if space, ok := s.blocks[name]; ok && space.over != d.objectAt(name) {
		d.discardBlocks(name, nil)
	}
	if _, ok := s.blocks[name]; !ok {
		s.blocks[name] = blockSpace{d.objectAt(name), map[string]looseBlock{}}
	}
	return s.blocks[name].blocks
}

// discardBlocks follows the commit of a generation, or with nil what a consumer or a user has done.
func (d container) discardBlocks(name string, by *generation) {
	space := d.store.blocks[name]
	for _, b := range space.blocks {
		if b.upload != "" && !b.of.partsDropped && (by == nil || by.Compare(b.of.Generation) < 0) {
			b.of.partsDropped = true
			d.seen[map[bool]string{true: "parts dropped by a consumer", false: "parts dropped by an older file"}[by == nil]]++
		}
	}
	if space.over = d.objectAt(name); !d.keepsBlocks {
		clear(space.blocks)
	}
	d.store.blocks[name] = space
}

func (d container) putBlock(ctx context.Context, name string, b looseBlock) (id string, _ error) {
	d.store.created++
	id = fmt.Sprint("b", d.store.created)
	return id, d.askStore(ctx, func() error {
		if d.pathOf(name).refused {
			return errRefused
		}
		d.logf("%s writes block %s, part %d of %s", d.name, id, b.number, b.of.ID)
		d.blocksOn(name)[id] = b
		return nil
	})
}

// blockCommit is a request that publishes blocks. An expiry of 0 is none.
type blockCommit struct {
	storage.File
	upload  storage.Upload
	blocks  []string
	replace *storage.Object
	expiry  time.Duration
}

// commit may be held up on its way for longer than any lease, as when its worker is frozen.
func (d container) commit(ctx context.Context, c blockCommit) error {
	p := d.path(c.Path)
	token := p.token
	arrive := func(done answer) {
		switch {
		case c.expiry != 0 && d.now > c.expiry:
			d.saw("stale commit expired")
			done(0, &storage.Error{Op: "store", Kind: storage.Unavailable, Err: storage.ErrExpired})
		case p.refused:
			done(0, errRefused)
		case c.expiry == 0 && len(c.blocks) == 0 && d.epoch != d.coordinator.epoch: // the known limit in completeBy
			done(0, errTimeout)
		// The same limit: a newer generation that gives way to an edit makes no commit on this name, so the blocks stay.
		case c.expiry == 0 && d.epoch != d.coordinator.epoch && c.KeptAs == "" && p.own != nil &&
			slices.ContainsFunc(p.generations, func(g *generation) bool { return g.kept && g.writes == 0 && g.Compare(c.Generation) > 0 }):
			d.saw(frozenOverAnEdit)
			done(0, errTimeout)
		default:
			// A lease may end while a request of it is held up, if a second attempt has succeeded.
			stale := c.expiry != 0 && !d.coordinator.leased(token) && d.epoch == d.coordinator.epoch
			d.land(d.landing != atOnce, done, func() error {
				err := d.apply(c)
				if err == nil && stale {
					d.failf("P4: the store takes a commit of %s under lease %d, which has ended", c.ID, token)
				}
				return err
			})
		}
	}
	return d.callStore(ctx, func(done answer) {
		if !d.stormy || d.chance(0.9) {
			arrive(done)
			return
		}
		done(lease/4, errTimeout)
		d.after(d.between(0, 5*lease), func() { arrive(done) })
	})
}

func (d container) apply(c blockCommit) error {
	name := c.Name()
	if object := d.objectAt(name); c.replace == nil && object != nil || c.replace != nil && !c.replace.Same(object) {
		d.saw("commit's condition failed")
		return failure(storage.Changed, "condition not met")
	}
	if c.expiry == 0 && len(c.blocks) == 0 { // it is a copy of the header
		if _, err := d.store.upload(c.upload); err != nil {
			return err
		}
	}
	var sum chunk.Sum
	space := d.blocksOn(name)
	for _, id := range c.blocks {
		b, ok := space[id]
		if !ok {
			d.saw("commit's blocks were discarded")
			return failure(storage.BadPart, "invalid block list")
		}
		sum.Add(b.sum.CRC, b.sum.Size)
	}
	d.saw("published by a commit of blocks")
	d.write(c.File, sum)
	d.discardBlocks(name, d.path(c.Path).generation(c.ID))
	return nil
}

// blockDraft is a container's draft.
type blockDraft struct {
	container
	request blockCommit
	size    int64
}

func (d container) Begin(_ context.Context, _ storage.Lease, w storage.Write) (storage.Draft, error) {
	if d.unsigned || w.Size > 4<<20 {
		return nil, storage.ErrNeedsUpload
	}
	return &blockDraft{d, blockCommit{File: w.File, replace: w.Replace, expiry: d.now + w.Within}, w.Size}, nil
}

func (d *blockDraft) Append(ctx context.Context, content storage.Content) error {
	sum, err := receive(content, d.size)
	if err != nil || d.size == 0 {
		return err
	}
	id, err := d.putBlock(ctx, d.request.Name(), looseBlock{number: 1, sum: sum, of: d.path(d.request.Path).generation(d.request.ID)})
	d.request.blocks = []string{id}
	return err
}

func (d *blockDraft) Publish(ctx context.Context) error {
	switch err := d.commit(ctx, d.request); {
	case errors.Is(err, storage.ErrExpired):
		return storage.ErrNeedsUpload
	case storage.KindOf(err) == storage.BadPart:
		return failure(storage.Changed, "the block was discarded")
	default:
		return err
	}
}

func (d *blockDraft) Close() {}

// header returns the upload's header, and the blocks that it has then.
func (d container) header(ctx context.Context, id storage.Upload) (*upload, map[string]looseBlock, error) {
	var found *upload
	var blocks map[string]looseBlock
	if err := d.askStore(ctx, func() (err error) {
		found, err = d.store.upload(id)
		blocks = maps.Clone(d.blocksOn(id.Path))
		maps.DeleteFunc(blocks, func(_ string, b looseBlock) bool { return b.upload != id.ID })
		return err
	}); err != nil {
		return nil, nil, &storage.Error{Op: "store", Kind: cmp.Or(storage.KindOf(err), storage.Unavailable), Err: err}
	}
	return found, blocks, nil
}

const emptyPart = "empty"

func (d container) PutPart(ctx context.Context, id storage.Upload, number int32, content storage.Content) (string, error) {
	u, _, err := d.header(ctx, id)
	if err != nil {
		return "", err
	} else if content.Size == 0 {
		return emptyPart, nil
	}
	sum, err := receive(content, content.Size)
	if err != nil {
		return "", err
	}
	etag, err := d.putBlock(ctx, id.Path, looseBlock{id.ID, number, sum, d.path(u.file.Path).generation(u.file.ID)})
	if err != nil {
		return "", err
	}
	return etag, nil
}

func (d container) Parts(ctx context.Context, id storage.Upload) (parts []storage.Part, _ error) {
	_, blocks, err := d.header(ctx, id)
	for _, etag := range slices.Sorted(maps.Keys(blocks)) {
		parts = append(parts, storage.Part{Number: blocks[etag].number, ETag: etag, CRC: new(blocks[etag].sum.CRC)})
	}
	slices.SortStableFunc(parts, func(a, b storage.Part) int { return cmp.Compare(a.Number, b.Number) })
	return slices.CompactFunc(parts, func(a, b storage.Part) bool { return a.Number == b.Number }), err
}

func (d container) PrepareCommit(ctx context.Context, id storage.Upload, parts []storage.Part, _ uint64, replace *storage.Object, within time.Duration) (storage.Commit, error) {
	u, blocks, err := d.header(ctx, id)
	if err != nil {
		return nil, err
	}
	c := blockCommit{File: u.file, upload: id, replace: replace}
	for _, p := range parts {
		if _, ok := blocks[p.ETag]; ok {
			c.blocks = append(c.blocks, p.ETag)
		} else if p.ETag != emptyPart {
			return nil, failure(storage.BadPart, "a part is missing")
		}
	}
	if !d.unsigned {
		c.expiry = d.now + within
	}
	return func(ctx context.Context) (bool, error) {
		err := d.commit(ctx, c)
		if err == nil && d.Abort(ctx, id) != nil && len(c.blocks) == 0 { // any other header is left to the sweep
			err = errTimeout
		}
		return err == nil, err
	}, nil
}

func (container) InUse(context.Context, storage.Upload, time.Duration) (bool, error) {
	return false, nil
}

// Where commits do not expire, only the discarding of its blocks stops one whose condition holds again.
func TestAContainerThatKeepsOldBlocksIsCaught(t *testing.T) {
	for seed := uint64(1); seed <= 2000; seed++ {
		if w := newWorld(seed, nil); w.consumer && !w.directory {
			w.container, w.unsigned, w.keepsBlocks = true, true, true
			if err := w.run(); err != nil && strings.Contains(err.Error(), "P2: ") {
				return
			}
		}
	}
	t.Error("no seed brought an older file back")
}
