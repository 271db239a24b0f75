package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

// A lease cannot stop a frozen process from writing when it wakes, so the
// store has to refuse the write. All kinds of merge keep one order: prepare
// something that runs out or can be revoked, confirm the lease, then write.

// confirm asks the ledger for leave to write.
func (r run) confirm(ctx context.Context, upload string) (bool, error) {
	result, err := r.submit(ctx, &wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: r.task.Token, Upload: upload}}})
	return result.GetConfirmed(), err
}

// needless reports whether the object is this generation or a newer one, and
// if so makes that the outcome.
func (r run) needless(object *storage.Object) bool {
	found := describe(object)
	if found.Is(r.task.File) || found.Supersedes(r.task.File) {
		r.looked(object)
		return true
	}
	return false
}

func (r run) written(upload string) {
	r.finish.Outcome = &wire.Finish_Written{Written: &wire.Written{Upload: upload}}
}

func (r run) damaged(damage *wire.Damage) {
	r.Log.Warn("staged data is lost or damaged, and will be read from Kafka again", "path", r.task.Path)
	r.finish.Outcome = &wire.Finish_Damage{Damage: damage}
}

// mergeSingle writes a file with one PUT, from memory or from segments.
func (r run) mergeSingle(ctx context.Context, memory *bundle) (err error) {
	f := r.task.File
	write := storage.Write{
		File: storedFile(f), Size: f.GetSize(), CRC: f.End.Crc,
		// The rest of the lease allows for clocks that run at different rates.
		Within: time.Duration(r.task.Lease) * 9 / 10,
	}
	for attempt := 1; attempt <= attempts; attempt++ {
		// A new path is tried without a look: its condition does the looking.
		if r.task.Merge.Occupied || attempt > 1 {
			if write.Replace, err = r.look(ctx); err != nil || r.needless(write.Replace) {
				return err
			}
		}
		put, failure := r.Destination.Prepare(ctx, write)
		if failure != nil {
			return failure
		}
		if confirmed, err := r.confirm(ctx, ""); !confirmed {
			return err
		}
		send := func(body io.Reader) error { return put(ctx, body) }
		if memory != nil {
			err = send(memory.content())
		} else {
			err = r.fromSegments(ctx, r.task.Merge.Parts[0].Pieces, send)
		}

		_, unread := errors.AsType[*readError](err)
		switch kind := storage.KindOf(err); {
		case err == nil:
			r.written("")
			return nil
		case unread: // the store never got the whole body
		case kind == storage.Unknown:
			return fmt.Errorf("%w: %w", errInDoubt, err)
		case kind != storage.Changed && !storage.Expired(err):
			return err
		}
	}
	return r.unlessDamage(err)
}

// unlessDamage turns a segment that read wrong at every attempt into the outcome.
func (r run) unlessDamage(err error) error {
	if failure, ok := errors.AsType[*readError](err); ok && failure.damaged {
		r.damaged(&wire.Damage{Segments: []string{failure.segment}})
		return nil
	}
	return err
}
