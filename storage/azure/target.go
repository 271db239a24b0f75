package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// maxDraft is the size of the largest draft. A draft's bytes must arrive before its permit runs out,
// whereas an upload's are there before that is signed, at the price of five small requests.
const maxDraft = 4 << 20

// target publishes in a container. Its draft is one block and a permit to commit it, which
// expires by itself and so needs no revoking. Without a permit, even a small file needs an upload.
type target struct{ Store }

func (s Store) Target(bool) storage.Target { return target{s} }

func (target) Name() string     { return "the store" }
func (target) TakesParts() bool { return true }
func (target) DropsParts() bool { return true }
func (target) Room(int64) error { return nil }

func (target) Drafts(context.Context, string) ([]storage.DraftName, error) { return nil, nil }
func (target) Revoke(context.Context, storage.DraftName) error             { return nil }

func (t target) Probe(ctx context.Context, _ time.Duration) error { return t.Store.Probe(ctx) }

func (t target) ReadRange(ctx context.Context, path string, offset, size int64) (io.ReadCloser, error) {
	return t.readRange(ctx, opRead, path, offset, size)
}

func needsUpload(why error) error {
	return &storage.Error{Op: opCommit, Kind: storage.Unavailable, Err: fmt.Errorf("%w: %s", storage.ErrNeedsUpload, why.Error())}
}

func (t target) Begin(ctx context.Context, _ storage.Lease, w storage.Write) (storage.Draft, error) {
	if err := checkWritable(opBlock, w.File); err != nil {
		return nil, err
	}
	if w.Size > maxDraft {
		return nil, needsUpload(errors.New("it is large"))
	}
	p, err := t.sign(ctx, w.Name(), access{write: true}, w.Within)
	if errors.Is(err, errCannotSign) {
		return nil, needsUpload(err)
	} else if err != nil {
		return nil, err
	}
	return &draft{Store: t.Store, want: w, permit: p}, nil
}

type draft struct {
	Store
	want   storage.Write
	permit permit
	blocks []string
}

// Append has the store check the bytes against the CRC that the draft was begun with.
func (d *draft) Append(ctx context.Context, content storage.Content) error {
	switch {
	case len(d.blocks) > 0 || content.Size != d.want.Size:
		return &storage.Error{Op: opBlock, Kind: storage.Refused, Err: errors.New("a draft takes its content in one piece")}
	case content.Size == 0: // Azure takes no empty block
		return nil
	}
	id := newBlockID([16]byte{}, 1, d.want.CRC)
	if err := d.stage(ctx, d.want.Name(), id, content); err != nil {
		return err
	}
	d.blocks = []string{id.String()}
	return nil
}

func (d *draft) Publish(ctx context.Context) error {
	w := d.want
	if w.Size > 0 && len(d.blocks) == 0 {
		return &storage.Error{Op: opCommit, Kind: storage.Refused, Err: errors.New("the draft has no content")}
	}
	err := d.sendSigned(ctx, publication(w.Path, describe(w.File), chunk.Sum{Size: w.Size, CRC: w.CRC}, d.blocks, w.Replace), d.permit)
	switch {
	case errors.Is(err, storage.ErrExpired), errors.Is(err, errCannotSign): // on a slow link another draft would expire too
		return needsUpload(err)
	case storage.KindOf(err) == storage.BadPart: // another write or a deletion has discarded the block
		return &storage.Error{Op: opCommit, Kind: storage.Changed, Err: answerOf(err)}
	}
	return err
}

// Close leaves a block that was not committed to the next commit on its name, or to its expiry.
func (d *draft) Close() {}
