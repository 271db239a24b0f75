// Package kafka is what senders, workers and the doctor share of their use of Kafka, so that they agree. It is not
// meant for other programs.
//
// partitions.go finds out which of a topic's partitions can be written, and offsets.go where their logs end or were
// truncated. wait.go waits out an outage. pool.go keeps several connections to one broker: by default a broker caps
// each socket's buffers at 100 KiB, so one connection moves only that much in each round trip, however fast the link is.
// gate.go holds all clients and pools of a process to a service's limits on connections.
package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// IsFatal reports whether err is a Kafka error code that is not retriable.
func IsFatal(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && !code.Retriable
}
