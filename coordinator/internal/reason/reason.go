// Package reason puts the ledger's decisions into words for people. The ledger passes it
// the facts and never reads the words back.
//
// The texts in this file are kept in snapshots and events, so replicas of two releases
// must agree on them. Changing one needs a new version of the ledger's format.
package reason

import (
	"fmt"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

// Why a task is delayed, or a generation is not expected to finish.
const (
	WorkerSilent      = "its worker stopped answering"
	Restoring         = "staged data was lost or damaged, and is being read from Kafka again"
	CommittedUnstaged = "a worker may have stopped after committing chunks that it had not staged (at-most-once)"
)

// Why a generation has ended.

// Deferred is why a complete generation is not merged yet.
const Deferred = "a delta of another path still needs the file that this one replaces"

// BaseDiffers is the one reason for every recipe or reference that cannot be used.
const BaseDiffers = "the file at the destination is not the one that this delta refers to"

// Edited is why a generation is kept in place of being published.
const Edited = "the file at the destination was edited after this generation was created, and stays until a newer one comes"

// ReplacedBy is the reason in the event of a file that is kept.
func ReplacedBy(by *wire.Key) string { return "replaced by generation " + by.Id }

// CancelledByOperator is the reason that chunkline cancel leaves.
const CancelledByOperator = "cancelled by an operator"

func Superseded(by *wire.Key) string    { return "superseded by generation " + by.Id }
func Cancelled(why string) string       { return "cancelled by the sender: " + why }
func Conflict(what string) string       { return "conflict: " + what }
func Refused(why string) string         { return "the store refuses the path: " + why }
func Rejected(r *wire.Rejection) string { return r.Header + ": " + r.Reason }

// SupersededByOther is Superseded where the newer generation may be another sender's.
func SupersededByOther(by *wire.File, own *wire.Key) string {
	other := "at the destination"
	if by.Sender() != "" {
		other = fmt.Sprintf("from the sender %q", by.Sender())
	}
	at := func(k *wire.Key) string { return k.Created.AsTime().Format(time.RFC3339Nano) }
	return fmt.Sprintf("%s %s, which is dated %s, while this one is dated %s; if this one was sent later, check the senders' clocks",
		Superseded(by.Key), other, at(by.Key), at(own))
}

func NoProgress(d time.Duration) string { return fmt.Sprintf("no progress for %s", d) }

func TooManyUnfinished(limit int64) string {
	return fmt.Sprintf("idle longest of more than %d unfinished generations", limit)
}

func WrongChecksum(got, want uint64) string {
	return fmt.Sprintf("wrong checksum: the chunks add up to %s, and file.crc64 is %s", chunk.FormatCRC(got), chunk.FormatCRC(want))
}

// WrongSecretChecksum is WrongChecksum for an encrypted file, whose event must not give checksums away.
const WrongSecretChecksum = "wrong checksum: the chunks do not add up to file.crc64"

func DeadLetter(d *wire.DeadLetter) string {
	return fmt.Sprintf("the record at %s partition %d offset %d is a dead letter (%s)", d.Partition.Topic, d.Partition.Number, d.Offset, d.Reason)
}

func Gap(g *wire.Gap) string {
	return fmt.Sprintf("records of %s partition %d were lost from Kafka (%s)", g.Partition.Topic, g.Partition.Number, g.Reason)
}

func Expired(cause string, missing wire.Ranges, endUnknown bool) string {
	text := fmt.Sprintf("expired: %s; missing chunks %s", cause, missing)
	if endUnknown {
		text += " and any later ones"
	}
	return text
}

func GoneFromKafka(chunks wire.Ranges, truncated bool) string {
	text := "Kafka no longer has chunks " + chunks.String()
	if truncated {
		text += ": " + wire.GapDiverged
	}
	return text
}

// How a report contradicts what is known of its generation.

func TwoContents(index int64) string {
	return fmt.Sprintf("conflict: chunk %d came with two different contents", index)
}

func PastLastChunk(index, last int64) string {
	return fmt.Sprintf("conflict: chunk %d lies past the last chunk, %d", index, last)
}

func PastSize(index, size int64) string {
	return fmt.Sprintf("conflict: chunk %d lies past the file's size, %d", index, size)
}

func TooLarge(stripeSize int64) string {
	return fmt.Sprintf("too large: more than %d stripes of %d bytes; give file.size from the start, or a longer file.stripe", chunk.MaxStripes, stripeSize)
}

// ClockAhead rejects a generation that is dated too far in the future.
func ClockAhead(created time.Time, allowed time.Duration) *wire.Rejection {
	return &wire.Rejection{Header: "file.created", Reason: fmt.Sprintf("%s is more than %s ahead of the coordinator's clock", created.Format(time.RFC3339), allowed)}
}
