package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	shared "chunkline/source/kafka"
)

const (
	dialTimeout    = 10 * time.Second // the client's default
	maxConnectRate = 1_000_000
)

// What one process takes of a service's limits, which all of its clients share.
var (
	// The smaller clusters of Confluent Cloud allow about 1,000 connections, and as few as 10 attempts a second.
	confluentLimits = shared.Limits{Connections: 100, Rate: 5}
	// With IAM, a broker of Amazon MSK allows 3,000 connections, and all but the smallest 100 attempts a second.
	mskLimits = shared.Limits{Connections: 300, Rate: 50}
)

// dialer is how all clients of a process connect.
type dialer struct {
	tls  *tls.Config  // nil for none
	iam  bool         // the login is MSK's
	gate *shared.Gate // nil unless connections are limited
}

// dialerKey finds the dialer in a client's context, since a client that is given a function to dial with cannot tell
// its settings of TLS.
type dialerKey struct{}

func (s *Settings) dialer(iam bool) dialer {
	d := dialer{iam: iam}
	if s.TLS.Enabled || iam { // MSK takes IAM over TLS only, and a signature sent in the clear could be replayed
		d.tls = s.TLS.config()
	}
	if limits := s.limits(iam); limits != (shared.Limits{}) {
		d.gate = shared.NewGate(limits, s.Log)
	}
	return d
}

// limits returns those that are set, and the service's for the rest.
func (s *Settings) limits(iam bool) shared.Limits {
	var service shared.Limits
	if iam {
		service = mskLimits
	} else if slices.ContainsFunc(s.Brokers, func(broker string) bool { return strings.Contains(strings.ToLower(broker), ".confluent.cloud") }) {
		service = confluentLimits
	}
	return shared.Limits{Connections: cmp.Or(s.Limits.Connections, service.Connections), Rate: cmp.Or(s.Limits.Rate, service.Rate)}
}

func (d dialer) options() []kgo.Opt {
	known := kgo.WithContext(context.WithValue(context.Background(), dialerKey{}, d))
	switch {
	case d.gate != nil:
		return []kgo.Opt{known, d.gate.Dialer(d.dial)}
	case d.tls != nil:
		return []kgo.Opt{known, kgo.DialTLSConfig(d.tls)}
	}
	return []kgo.Opt{known}
}

func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: dialTimeout}
	if d.tls == nil {
		return plain.DialContext(ctx, network, address)
	}
	conn, err := (&tls.Dialer{NetDialer: plain, Config: d.tls}).DialContext(ctx, network, address)
	if err != nil || !d.iam {
		return conn, err
	}
	return &mskConn{Conn: conn}, nil
}
