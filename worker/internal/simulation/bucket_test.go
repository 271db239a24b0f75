package simulation

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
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
	generation chunk.Generation
	parts      map[int32]part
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

func (bucket) Drafts(context.Context, string) ([]storage.DraftName, error) { return nil, nil }
func (bucket) Revoke(context.Context, storage.DraftName) error             { return nil }

func (d bucket) Probe(ctx context.Context, _ time.Duration) error { return staging(d).Probe(ctx) }

func (d bucket) Stat(ctx context.Context, name string) (*storage.Object, error) {
	var object *storage.Object
	if err := d.askStore(ctx, func() error {
		object = d.path(name).object
		return nil
	}); err != nil {
		return nil, err
	}
	return object, nil
}

var errRefused = failure(storage.Refused, "access denied")

// land finishes a write, at once or, with a store that is slow, up to three
// leases later. Meanwhile its sender may give up.
func (d bucket) land(slow bool, done answer, finish func() error) {
	if !slow || !d.stormy || d.landing != unchecked && d.chance(0.6) {
		done(0, finish())
		return
	}
	if d.chance(0.7) {
		done(lease/4, errTimeout)
	}
	var earliest time.Duration
	if d.landing == unchecked && d.chance(0.8) { // long enough for a newer generation to be published first
		earliest = 5 * lease / 2
	}
	d.after(d.between(earliest, 3*lease), func() { done(0, finish()) })
}

// signedPut is a bucket's draft.
type signedPut struct {
	send storage.Put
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
		if p.object == nil {
			return w.Replace == nil || d.store.matchesMissing
		}
		return w.Replace != nil && w.Replace.ETag == p.object.ETag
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
				d.publish(w.Generation, sum)
				return nil
			})
		})
	}}, nil
}

func (d bucket) CreateUpload(ctx context.Context, f storage.File) (string, error) {
	var id string
	err := d.askStore(ctx, func() error {
		if d.path(f.Path).refused {
			return errRefused
		}
		s := d.store
		s.created++
		id = fmt.Sprint("u", s.created)
		s.uploads = append(s.uploads, &upload{Upload: storage.Upload{Path: f.Path, ID: id}, generation: f.Generation, parts: map[int32]part{}, created: d.now})
		d.logf("%s creates upload %s for %s", d.name, id, f.ID)
		return nil
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

func (s *store) upload(id storage.Upload) (*upload, error) {
	if i := slices.IndexFunc(s.uploads, func(u *upload) bool { return u.Upload == id }); i >= 0 {
		return s.uploads[i], nil
	}
	return nil, failure(storage.NoUpload, "no such upload")
}

func (s *store) drop(id storage.Upload) {
	s.logf("upload %s is gone", id.ID)
	s.uploads = slices.DeleteFunc(s.uploads, func(u *upload) bool { return u.Upload == id })
}

func (d bucket) PutPart(ctx context.Context, id storage.Upload, number int32, content storage.Content) (string, error) {
	if _, direct := content.Reader.(io.WriterTo); !direct {
		d.seen["part from segments"]++
	}
	sum, err := receive(content, content.Size)
	if err != nil {
		return "", err
	}
	etag := chunk.FormatCRC(sum.CRC)
	if d.store.encrypts {
		etag = chunk.FormatCRC(d.rng.Uint64())
	}
	if err := d.askStore(ctx, func() error {
		u, err := d.store.upload(id)
		if err == nil {
			d.logf("%s uploads part %d of %s", d.name, number, id.ID)
			u.parts[number] = part{etag, sum}
		}
		return err
	}); err != nil {
		return "", err
	}
	return etag, nil
}

func (d bucket) Parts(ctx context.Context, id storage.Upload) ([]storage.Part, error) {
	var parts []storage.Part
	if err := d.askStore(ctx, func() error {
		u, err := d.store.upload(id)
		if err == nil {
			for _, number := range slices.Sorted(maps.Keys(u.parts)) {
				parts = append(parts, storage.Part{Number: number, ETag: u.parts[number].etag, CRC: new(u.parts[number].sum.CRC)})
			}
		}
		return err
	}); err != nil {
		return nil, err
	}
	return parts, nil
}

// completeAttempts is how often the session tries to complete an upload under one lease.
const completeAttempts = 3

// Complete never expires.
func (d bucket) Complete(ctx context.Context, id storage.Upload, parts []storage.Part, _ uint64) error {
	return d.completeBy(ctx, id, parts, 0)
}

func (d bucket) PrepareComplete(_ context.Context, id storage.Upload, parts []storage.Part, _ uint64, within time.Duration) (func(context.Context) error, error) {
	expiry := d.now + within
	if d.fencesNoPut() || d.deniesPresigning() {
		expiry = 0
	}
	return func(ctx context.Context) error { return d.completeBy(ctx, id, parts, expiry) }, nil
}

// completeBy ignores the whole object's CRC, as some stores do. An expiry of 0 is none.
func (d bucket) completeBy(ctx context.Context, id storage.Upload, parts []storage.Part, expiry time.Duration) error {
	parts = slices.Clone(parts)
	token := d.path(id.Path).token
	d.completes[token]++
	last := d.completes[token] == completeAttempts
	return d.callStore(ctx, func(done answer) {
		if expiry != 0 && d.now > expiry {
			d.saw("stale Complete expired")
			done(0, failure(storage.Unavailable, "the signature ran out"))
			return
		}
		u, err := d.store.upload(id)
		if err != nil {
			d.saw("stale Complete refused")
			done(0, err)
			return
		}
		if d.path(id.Path).refused {
			done(0, errRefused)
			return
		}
		// A known limit: a ledger cannot revoke an upload that it has forgotten,
		// so where nothing expires no worker may stay frozen from one epoch into the next.
		if expiry == 0 && d.epoch != d.coordinator.epoch {
			done(0, errTimeout)
			return
		}
		if first, ok := u.parts[1]; ok && d.store.encrypts && d.stormy && d.chance(0.5) {
			u.parts[1] = part{chunk.FormatCRC(d.rng.Uint64()), first.sum} // a late copy of its upload has landed
		}
		var sum chunk.Sum
		for i, named := range parts {
			stored, ok := u.parts[named.Number]
			if !ok || stored.etag != named.ETag {
				if ok && last && d.trims {
					d.saw(newETagAtLastAttempt)
				}
				done(0, failure(storage.BadPart, "invalid part"))
				return
			}
			if named.Number != int32(i+1) || i < len(parts)-1 && stored.sum.Size < 5<<20 {
				d.failf("illegal part %d of %d bytes", named.Number, stored.sum.Size)
			}
			sum.Add(stored.sum.CRC, stored.sum.Size)
		}
		d.store.drop(id)
		d.land(d.landing == unchecked, done, func() error {
			if d.saw("published by Complete"); sum.Size < 5<<20 {
				d.saw("small file published by Complete")
			}
			d.publish(u.generation, sum)
			return nil
		})
	})
}

func (d bucket) Abort(ctx context.Context, id storage.Upload) error {
	return d.askStore(ctx, func() error {
		d.store.drop(id)
		return nil
	})
}

func (d bucket) Uploads(ctx context.Context, name string) ([]storage.Upload, error) {
	var found []storage.Upload
	if err := d.askStore(ctx, func() error {
		for _, u := range d.store.uploads {
			if name == "" || u.Path == name {
				found = append(found, u.Upload)
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return found, nil
}

func (d bucket) InUse(ctx context.Context, id storage.Upload, within time.Duration) (bool, error) {
	var inUse bool
	if err := d.askStore(ctx, func() error {
		u, err := d.store.upload(id)
		inUse = err == nil && d.now-u.created < within && len(u.parts) > 0
		return nil
	}); err != nil {
		return false, err
	}
	return inUse, nil
}

// damageUpload expires an upload, or loses one of its parts.
func (s *store) damageUpload() {
	if len(s.uploads) == 0 {
		return
	}
	if u := pick(s.world, s.uploads...); s.chance(0.5) {
		s.drop(u.Upload)
	} else {
		delete(u.parts, 1+s.rng.Int32N(2))
	}
}

// consume is a program downstream that takes a delivered object away.
func (w *world) consume(p *path, after time.Duration) {
	w.after(after, func() {
		if w.stormy && p.object != nil {
			w.logf("the consumer takes %s", p.name)
			p.object = nil
		}
	})
}
