package ledger

import (
	"bytes"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"chunkline/coordinator/api/wire"
)

// Every file is copied by these, which take a fraction of the time of proto.Clone.

func copyOrigin(o *wire.Origin) *wire.Origin {
	return &wire.Origin{Topic: o.Topic, Partition: o.Partition, First: o.First, Last: o.Last, LeaderEpoch: o.LeaderEpoch}
}

// copyFile leaves out the End's Marker, which only the ledger needs.
func copyFile(f *wire.File) *wire.File {
	c := &wire.File{
		Key:       &wire.Key{Path: f.Key.Path, Created: copyTime(f.Key.Created), Id: f.Key.Id},
		ChunkSize: f.ChunkSize, Stripe: f.Stripe, Source: f.Source, ReplyTo: f.ReplyTo, Resend: f.Resend,
		Mtime: copyTime(f.Mtime), Meta: maps.Clone(f.Meta), Signer: f.Signer, Encrypted: f.Encrypted, DirModes: slices.Clone(f.DirModes),
		Lineage: f.Lineage, Piped: f.Piped, Spares: f.Spares, Removal: f.Removal,
	}
	if f.Size != nil {
		c.Size = new(*f.Size)
	}
	if f.Mode != nil {
		c.Mode = new(*f.Mode)
	}
	if f.End != nil {
		c.End = &wire.End{Chunks: f.End.Chunks, Crc: f.End.Crc, Sha256: bytes.Clone(f.End.Sha256)}
	}
	return c
}

func copyTime(t *timestamppb.Timestamp) *timestamppb.Timestamp {
	if t == nil {
		return nil
	}
	return &timestamppb.Timestamp{Seconds: t.Seconds, Nanos: t.Nanos}
}
