package reason

import (
	"fmt"
	"strings"

	"chunkline/coordinator/api/wire"
)

// The texts in this file are only answers, and are never stored.

// UnknownPath and MustResend say why a path is not replayed.
const UnknownPath = "the ledger does not know this path"

func MustResend(why string) string { return "it must be sent again: " + why }

// MayHaveLanded and NothingToCancel say why a generation is not cancelled.
const MayHaveLanded = "its merge may already have landed, so it cannot be cancelled until a worker has found out whether it did"

func NothingToCancel(state string) string {
	return "there is nothing to cancel: the file has ended as " + state
}

// RetryUnderWay refuses a second retry of a partition's dead letters.
const RetryUnderWay = "dead letters are being retried already"

// OtherPipeline refuses a worker whose settings differ from the cluster's.
func OtherPipeline(ours, theirs *wire.Pipeline) string {
	var differences []string
	for _, setting := range []struct{ flag, ours, theirs string }{
		{"--topic", strings.Join(ours.Topics, ","), strings.Join(theirs.Topics, ",")},
		{"--group", ours.Group, theirs.Group},
		{"--staging", ours.Staging, theirs.Staging},
		{"--dest", ours.Dest, theirs.Dest},
		{"--guarantee", ours.Guarantee.Name(), theirs.Guarantee.Name()},
		{"--events-topic", ours.EventsTopic, theirs.EventsTopic},
		{"the policy on signatures (--trust)", ours.Signatures(), theirs.Signatures()},
		{"--include", strings.Join(ours.Include, ","), strings.Join(theirs.Include, ",")},
		{"--exclude", strings.Join(ours.Exclude, ","), strings.Join(theirs.Exclude, ",")},
		{"the list of executors", strings.Join(ours.Executors, ","), strings.Join(theirs.Executors, ",")},
	} {
		if setting.ours != setting.theirs {
			differences = append(differences, fmt.Sprintf("%s is %q here and %q in the cluster", setting.flag, setting.theirs, setting.ours))
		}
	}
	return fmt.Sprintf("this cluster serves another pipeline: %s (chunkline pipeline set changes the cluster's)", strings.Join(differences, "; "))
}

// OtherDirectory refuses a worker that finds another directory's id at dest.
func OtherDirectory(dest, ours, theirs string) string {
	return fmt.Sprintf("this worker does not see the same directory as the others: at %s, .chunkline/id is %q here and %q in the cluster. "+
		"Mount the shared directory there; if it was replaced on purpose, run chunkline pipeline set --new-directory", dest, theirs, ours)
}

// Why a marker is held.

const MarkerUnchecked = "a marker: held until the rest of its directory is published"

const MarkerAfterGap = "a marker: held because Kafka deleted earlier records before they were read"

func MarkerAfterForgotten(path string) string {
	return fmt.Sprintf("a marker: held because %q was not published, and the ledger has forgotten it", path)
}

func MarkerAfter(path string) string {
	return fmt.Sprintf("a marker: held until %q is published", path)
}

func MarkerAfterFailure(path, why string) string {
	return fmt.Sprintf("a marker: held because %q has failed (%s)", path, why)
}

func MarkerUnread(m *wire.Marker, partition int32) string {
	return fmt.Sprintf("a marker: held until the consumer group has read %s partition %d up to offset %d", m.Topic, partition, m.Offsets[partition])
}

// OlderWorker refuses a worker that does not know the ledger's format.
func OlderWorker(name string, format uint32) string {
	return fmt.Sprintf("worker %s runs an older release, and the ledger has format %d: upgrade this worker; Kafka holds the backlog meanwhile", name, format)
}

// BehindNewer says why a generation is not merged.
const BehindNewer = "a newer generation is on its way; this one is published only if that fails or gets stuck"

// AwaitsBase says why a delta is not completed.
func AwaitsBase(base *wire.Key, otherPath string) string {
	if otherPath != "" {
		return fmt.Sprintf("this delta waits for its base, generation %s of %q", base.Id, otherPath)
	}
	return "this delta waits for its base, generation " + base.Id
}
