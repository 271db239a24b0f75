//go:build !linux

package kafka

import (
	"net"
	"time"
)

// roundTrip goes by the time that connecting took, which is two round trips, or more with TLS or SASL.
func roundTrip(_ net.Conn, connecting time.Duration) time.Duration { return connecting / 2 }
