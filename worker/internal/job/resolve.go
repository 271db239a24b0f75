package job

import (
	"context"
	"errors"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// ErrBaseDiffers means that a delta's base is gone, cannot or may not be read, or has other bytes.
var ErrBaseDiffers = errors.New("the base of a delta is gone or differs")

// Resolve makes chunks of a recipe or a reference, from index on, and checks their hashes. It returns at least one
// and at most count of them. After an error it returns those that came before the one that failed.
func (e *Env) Resolve(ctx context.Context, delta *chunk.Record, index, count int64) ([]chunk.Record, error) {
	if delta.IsRecipe() && !Proven(delta) {
		return nil, ErrBaseDiffers
	}
	names := []string{delta.Base.Path}
	if delta.IsRecipe() {
		names = namesOf(delta.Base)
	}
	for _, name := range names {
		base, err := e.statBase(ctx, delta, name)
		if errors.Is(err, ErrBaseDiffers) {
			continue
		} else if err != nil {
			return nil, err
		}
		chunks, readErr := e.readChunks(ctx, name, planPiece(delta, index, count, base.Size))
		// Another sender's file may have taken the name meanwhile. Whether the hashes fit that file must not show.
		if _, err := e.statBase(ctx, delta, name); err == nil {
			return chunks, readErr
		} else if !errors.Is(err, ErrBaseDiffers) {
			return nil, err
		}
	}
	return nil, ErrBaseDiffers
}

// Proven reports whether a recipe or a reference shows that its sender has sent its base.
func Proven(delta *chunk.Record) bool { return delta.BaseSecret.Proves(delta.Base.ID) }

// HasBase reports whether a recipe could use the generation as its base.
func (e *Env) HasBase(ctx context.Context, base chunk.Generation) (bool, error) {
	for _, name := range namesOf(&base) {
		if _, err := e.statBase(ctx, &chunk.Record{Base: &base, Count: 1}, name); !errors.Is(err, ErrBaseDiffers) {
			return err == nil, err
		}
	}
	return false, nil
}

// namesOf returns a generation's path, and the names under which it may have been kept when another file took that.
func namesOf(g *chunk.Generation) []string {
	names := []string{g.Path}
	for _, place := range []storage.Place{storage.AsBase, storage.Beside, storage.AsVersion, storage.ForAWhile} {
		names = append(names, storage.KeptName(g.Path, &storage.Object{Generation: g}, place))
	}
	return names
}

// statBase returns the object at name, or ErrBaseDiffers unless the delta may read it.
//
// A recipe can copy any byte, so it reads nothing but its base as that was sent. A reference takes only whole chunks
// from their own places, so it can also repair its own generation, or use a file that has lost its attributes.
func (e *Env) statBase(ctx context.Context, delta *chunk.Record, name string) (*storage.Object, error) {
	object, err := e.Dest.Stat(ctx, name)
	is := func(g *chunk.Generation) bool { return object.Generation != nil && object.Generation.Compare(*g) == 0 }
	switch {
	case err != nil && storage.KindOf(err) != storage.Refused:
		return nil, err
	case err != nil || object == nil:
	case delta.IsRecipe() && is(delta.Base) && !object.Altered,
		!delta.IsRecipe() && (object.Generation == nil || is(delta.Base) || is(&delta.Generation)):
		return object, nil
	}
	return nil, ErrBaseDiffers
}

func (e *Env) readChunks(ctx context.Context, name string, formulas []chunk.Formula) (chunks []chunk.Record, _ error) {
	values := make([][]byte, len(formulas))
	for i, f := range formulas {
		values[i] = make([]byte, f.Size)
	}
	err := e.readAll(ctx, name, values, coalesce(formulas))
	if kind := storage.KindOf(err); len(formulas) == 0 || kind == storage.Missing || kind == storage.Refused {
		return nil, ErrBaseDiffers
	} else if err != nil {
		return nil, err
	}
	for i, f := range formulas {
		c, ok := f.Resolve(values[i])
		if !ok {
			return chunks, ErrBaseDiffers
		}
		chunks = append(chunks, c)
	}
	return chunks, nil
}
