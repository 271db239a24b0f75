// Package wire is the protocol between workers and the coordinator, and the
// format of the Raft log. It is not meant for other programs.
package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"chunkline/source/chunk"
)

// NewKey returns the key of a generation.
func NewKey(g chunk.Generation) *Key {
	return &Key{Path: g.Path, Created: timestamppb.New(g.Created), Id: g.ID}
}

// Generation is the inverse of NewKey.
func (k *Key) Generation() chunk.Generation {
	return chunk.Generation{Path: k.GetPath(), Created: k.GetCreated().AsTime(), ID: k.GetId()}
}

// Compare orders two generations of one path, the older first.
func (k *Key) Compare(other *Key) int {
	a, b := k.GetCreated(), other.GetCreated()
	return cmp.Or(cmp.Compare(a.GetSeconds(), b.GetSeconds()), cmp.Compare(a.GetNanos(), b.GetNanos()), cmp.Compare(k.GetId(), other.GetId()))
}

// NewFile returns what a chunk says about its file.
func NewFile(r *chunk.Record) *File {
	f := &File{
		Key: NewKey(r.Generation), ChunkSize: r.ChunkSize, Stripe: r.Stripe,
		Source: r.Source, ReplyTo: r.ReplyTo, Meta: r.Meta, Lineage: r.Lineage, Piped: r.Piped, Spares: r.Spares,
	}
	f.Resend = r.Resend
	if r.Size != chunk.UnknownSize {
		f.Size = new(r.Size)
	}
	if !r.ModTime.IsZero() {
		f.Mtime = timestamppb.New(r.ModTime)
	}
	if r.Mode != nil {
		f.Mode = new(uint32(*r.Mode))
	}
	for _, mode := range r.DirModes {
		f.DirModes = append(f.DirModes, uint32(mode))
	}
	if r.Last {
		f.End = &End{Chunks: r.Index + 1, Crc: r.FileCRC, Sha256: r.SHA256}
		if r.Base != nil {
			f.End.Chunks = r.Index + r.Chunks()
		}
		if r.After != nil {
			f.End.Marker = &Marker{Topic: r.After.Topic, Offsets: r.After.Offsets}
			if r.Folder != nil {
				f.End.Marker.Folder = &Folder{Since: r.Folder.Since, Complete: r.Folder.Complete}
			}
		}
	}
	return f
}

// Learn returns f together with what other adds to it, changing neither. The
// error names the header on which the two contradict each other.
func (f *File) Learn(other *File) (*File, error) {
	if header := f.contradiction(other); header != "" {
		return f, fmt.Errorf("records disagree on %s", header)
	}
	if (f.Size != nil || other.Size == nil) && (f.End != nil || other.End == nil) && (f.Encrypted || !other.Encrypted) {
		return f, nil
	}
	both := proto.CloneOf(f)
	both.Size, both.Encrypted = cmp.Or(other.Size, both.Size), f.Encrypted || other.Encrypted
	if f.End == nil {
		both.End = other.End
	}
	return both, nil
}

func (f *File) contradiction(other *File) string {
	switch {
	case f.ChunkSize != other.ChunkSize:
		return "file.chunk-size"
	case f.Source != other.Source:
		return "file.source"
	case f.Signer != other.Signer && f.Signer != "" && other.Signer != "": // signatures may have become required in between
		return "who signed them"
	case f.ReplyTo != other.ReplyTo:
		return "file.reply-to"
	case !f.Mtime.AsTime().Equal(other.Mtime.AsTime()):
		return "file.mtime"
	case f.GetMode() != other.GetMode():
		return "file.mode"
	case f.Lineage != other.Lineage:
		return "file.lineage"
	case !maps.Equal(f.Meta, other.Meta):
		return "file.meta"
	case f.Size != nil && other.Size != nil && *f.Size != *other.Size:
		return "file.size"
	case f.End == nil || other.End == nil:
		return ""
	case f.End.Chunks != other.End.Chunks:
		return "which chunk is the last"
	case f.End.Crc != other.End.Crc:
		return "file.crc64"
	case len(f.End.Sha256) > 0 && len(other.End.Sha256) > 0 && !bytes.Equal(f.End.Sha256, other.End.Sha256):
		return "file.sha256"
	}
	return ""
}

// Sender returns the verified name of f's sender, or else the name that the sender gave.
func (f *File) Sender() string { return cmp.Or(f.Signer, f.Source) }

// LegalStripe returns the stripe length that the ledger would fix for f.
func (f *File) LegalStripe() int64 {
	size := int64(chunk.UnknownSize)
	if f.Size != nil {
		size = *f.Size
	}
	return chunk.StripeLength(f.ChunkSize, size, f.Stripe)
}

// Span returns the number of bytes in the chunks [first, end).
func (f *File) Span(first, end int64) int64 {
	stop := end * f.ChunkSize
	if f.End != nil {
		stop = min(stop, f.GetSize())
	}
	return max(0, stop-first*f.ChunkSize)
}

// StripeChunks returns the chunks of stripe n, counted from 0, when stripes
// are of the given length.
func (f *File) StripeChunks(length, n int64) (first, end int64) {
	first, end = n*length, (n+1)*length
	if f.End != nil {
		end = min(end, f.End.Chunks)
	}
	return first, end
}

// End returns the index after the extent's last chunk.
func (e *Extent) End() int64 { return e.First + int64(len(e.Crcs)) }

// Sum returns the CRC and size of consecutive extents of f.
func (f *File) Sum(extents ...*Extent) chunk.Sum {
	var sum chunk.Sum
	for _, e := range extents {
		for i, crc := range e.Crcs {
			index := e.First + int64(i)
			sum.Add(crc, f.Span(index, index+1))
		}
	}
	return sum
}

// Is reports whether the object is the whole of f, as far as a stat can tell, or was until someone edited it.
// A mirror's file that was edited no longer counts.
func (o *Object) Is(f *File) bool {
	return o.GetKey() != nil && o.Key.Compare(f.Key) == 0 && f.End != nil &&
		(o.Altered && !f.Mirrored() || !o.Altered && o.Size == f.GetSize() && (o.Crc == nil || *o.Crc == f.End.Crc))
}

// Supersedes reports whether the object is of a newer generation than f.
func (o *Object) Supersedes(f *File) bool { return o.GetKey() != nil && o.Key.Compare(f.Key) > 0 }
