package simulation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// landing is how a store treats a write that takes a long time.
type landing int

const (
	atOnce landing = iota
	// slowly checks a PUT's expiry as it begins, and its condition as it ends.
	slowly
	// unchecked fences no PUT, and finishes a Complete that has begun, even after an
	// abort. P2 then holds only once the path has been rechecked.
	unchecked
)

type upload struct {
	storage.Upload
	file  storage.File
	parts map[int32]part
	// confirmedIn is the epoch in which a holder had leave to complete it, if any.
	confirmedIn string
	created     time.Duration
}

type part struct {
	etag string
	sum  chunk.Sum
}

// bucket is a process's storage.Target in S3.
type bucket struct{ *process }

func (bucket) Name() string     { return "the store" }
func (bucket) TakesParts() bool { return true }
func (bucket) DropsParts() bool { return false }
func (bucket) Room(int64) error { return nil }

func (bucket) Drafts(context.Context, string) ([]storage.DraftName, error) { return nil, nil }
func (bucket) Revoke(context.Context, storage.DraftName) error             { return nil }

func (d bucket) Probe(ctx context.Context, _ time.Duration) error { return staging(d).Probe(ctx) }

func (d bucket) Stat(ctx context.Context, name string) (*storage.Object, error) {
	var object *storage.Object
	if err := d.askStore(ctx, func() error {
		object = d.objectAt(name)
		return nil
	}); err != nil {
		return nil, err
	}
	return object, nil
}

var errRefused = failure(storage.Refused, "access denied")

// land finishes a write, at once or, with a store that is slow, some
// leases later. Meanwhile its sender may give up.
func (d bucket) land(slow bool, done answer, finish func() error) {
	if !slow || !d.stormy || d.landing != unchecked && d.chance(0.6) {
		done(0, finish())
		return
	}
	if d.chance(0.7) {
		done(lease/4, errTimeout)
	}
	latest := 3 * lease
	if d.landing == unchecked { // long enough for a newer generation to be published first
		latest = max(latest, d.storm-d.now)
	}
	d.after(d.between(0, latest), func() { done(0, finish()) })
}

// signedPut is a bucket's draft.
type signedPut struct {
	send func(context.Context, io.Reader) error
	body io.Reader
}

func (p *signedPut) Publish(ctx context.Context) error { return p.send(ctx, p.body) }
func (p *signedPut) Close()                            {}

func (p *signedPut) Append(_ context.Context, content storage.Content) error {
	p.body = content
	return nil
}

// fencesNoPut reports whether the store ignores a PUT's condition and expiry.
func (d bucket) fencesNoPut() bool { return d.seed%8 == 2 || d.landing == unchecked }

// deniesPresigning reports whether the bucket has by now been given a policy against presigned requests.
// A PUT that was still on its way then could land beside the upload, which writes the same file twice.
func (d bucket) deniesPresigning() bool {
	return d.seed%8 == 6 && d.landing == atOnce && d.now > d.storm/2
}

func (d bucket) Begin(_ context.Context, _ storage.Lease, w storage.Write) (storage.Draft, error) {
	if d.fencesNoPut() {
		return nil, storage.ErrNeedsUpload
	}
	p, expiry := d.path(w.Path), d.now+w.Within
	token := p.token
	holds := func() bool {
		object := d.objectAt(cmp.Or(w.KeptAs, w.Path))
		if object == nil {
			return w.Replace == nil || d.store.matchesMissing
		}
		return w.Replace != nil && w.Replace.ETag == object.ETag
	}
	return &signedPut{send: func(ctx context.Context, body io.Reader) error {
		sum, err := receive(body, w.Size)
		if err != nil {
			return err
		}
		return d.callStore(ctx, func(done answer) {
			switch {
			case d.deniesPresigning():
				d.saw("presigned PUT denied")
				done(0, fmt.Errorf("%w: %w", storage.ErrNeedsUpload, errRefused))
				return
			case d.now > expiry:
				d.saw("stale PUT expired")
				done(0, failure(storage.Unavailable, "the signature ran out"))
				return
			case p.refused:
				done(0, errRefused)
				return
			case !d.coordinator.leased(token) && d.epoch == d.coordinator.epoch:
				d.failf("P4: the store takes a PUT of %s under lease %d, which has ended", w.ID, token)
			}
			d.land(d.landing != atOnce, done, func() error {
				if !holds() {
					d.saw("PUT condition failed")
					return failure(storage.Changed, "precondition failed")
				}
				d.saw("published by PUT")
				d.write(w.File, sum)
				return nil
			})
		})
	}}, nil
}

// consume is a program downstream that takes a delivered object away.
func (w *world) consume(p *path, after time.Duration) {
	w.after(after, func() {
		if w.stormy && p.object != nil {
			w.logf("the consumer takes %s", p.name)
			p.generation(p.object.Generation.ID).taken, p.object = true, nil
		}
	})
}
