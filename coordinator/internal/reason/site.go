package reason

import "fmt"

// NotHere answers a request for the receipt of a generation that is unknown. It is kept in snapshots and events.
const NotHere = "it is not at the destination, and the ledger does not remember it"

// Why a marker's folder may be incomplete. These are kept in snapshots.
const (
	MarkerAfterOpenGap = "a marker: held because it does not say where its folder begins, and came while a gap was neither made good nor acknowledged"
	MarkerAfterMissed  = "a marker: held because records among those of its folder were lost from Kafka, or never delivered here"
	MarkerBeforeLog    = "a marker: held because some of its folder's files are not in this topic's log"
	MarkerBeforeStart  = "a marker: held because its folder begins before the first record that was read here"
)

// MarkerAfterRefused is only an answer.
const MarkerAfterRefused = "a marker: held because records among those of its folder were refused for want of a key or a trust entry"

// Why nothing is acknowledged.
const (
	NothingToAcknowledge = "there is nothing to acknowledge until every coordinator is upgraded"
	NewerGap             = "another gap has just been found: look at the status again"
)

func NotSilent(name string) string { return fmt.Sprintf("no sender named %q is silent", name) }
