package simulation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

func (d bucket) CreateUpload(ctx context.Context, f storage.File) (string, error) {
	var id string
	err := d.askStore(ctx, func() error {
		if d.path(f.Path).refused {
			return errRefused
		}
		s := d.store
		s.created++
		id = fmt.Sprint("u", s.created)
		s.uploads = append(s.uploads, &upload{Upload: storage.Upload{Path: cmp.Or(f.KeptAs, f.Path), ID: id}, file: f, parts: map[int32]part{}, created: d.now})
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

func (d bucket) PrepareCommit(_ context.Context, id storage.Upload, parts []storage.Part, _ uint64, _ *storage.Object, within time.Duration) (storage.Commit, error) {
	expiry := d.now + within
	if d.fencesNoPut() || d.deniesPresigning() {
		expiry = 0
	}
	return func(ctx context.Context) (bool, error) { return false, d.completeBy(ctx, id, parts, expiry) }, nil
}

// completeBy ignores the whole object's CRC, as some stores do. An expiry of 0 is none.
func (d bucket) completeBy(ctx context.Context, id storage.Upload, parts []storage.Part, expiry time.Duration) error {
	parts = slices.Clone(parts)
	p := d.pathOf(id.Path)
	token := p.token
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
		if p.refused {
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
			d.write(u.file, sum)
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
