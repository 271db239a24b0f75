package main

import (
	"crypto/rand"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"chunkline/deploy/testing/faults"
)

func writeRandom(t *testing.T, name string, size int) {
	data := make([]byte, size)
	rand.Read(data)
	noError(t, os.WriteFile(name, data, 0o600))
}

// useSlowBroker replaces the sandbox's broker with one that takes 250 ms to acknowledge.
func useSlowBroker(t *testing.T) *faults.KafkaProxy {
	proxy, err := faults.NewKafkaProxy(useBroker(t).ListenAddrs()[0], faults.Link{AckDelay: 250 * time.Millisecond})
	noError(t, err)
	t.Cleanup(proxy.Close)
	t.Setenv("CHUNKLINE_BROKERS", proxy.Addr())
	return proxy
}

func TestASlowBrokerGetsSeveralRequestsAtOnce(t *testing.T) {
	sandbox(t)
	proxy := useSlowBroker(t)
	writeRandom(t, "in/large", 12<<20)
	wantSent(t, "--chunk-size=256KiB")
	if n := proxy.MostProducing(); n < 2 {
		t.Errorf("the broker had %d requests at once", n)
	}
	t.Logf("%d requests at once, and %d connections", proxy.MostProducing(), proxy.Connections())
}

func TestTheLimitOnConnectionsHolds(t *testing.T) {
	sandbox(t)
	proxy := useSlowBroker(t)
	writeRandom(t, "in/large", 4<<20)
	status, _, log := invoke(t, "send", "in", "--connections=32", "--kafka-max-connections=3")
	if n := proxy.MostProducing(); status != exitDone || n > 3 || !strings.Contains(log, "limit on connections") {
		t.Errorf("ended with %d, and the broker had %d requests at once\n%s", status, n, log)
	}
}

type countingListener struct {
	net.Listener
	accepted *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return conn, err
}

func TestAllClientsKeepToTheRateOfAttempts(t *testing.T) {
	const perSecond = 5
	sandbox(t)
	ca, server := privateCA(t)
	var accepted atomic.Int64
	useBroker(t, kfake.TLS(server), kfake.ListenFn(func(network, _ string) (net.Listener, error) {
		listener, err := net.Listen(network, "127.0.0.1:0")
		return countingListener{listener, &accepted}, err
	}))
	writeRandom(t, "in/large", 8<<20)
	t.Setenv("CHUNKLINE_KAFKA_CONNECT_RATE", "5")
	began := time.Now()
	wantSent(t, "--connections=32", "--kafka-tls-ca", ca.CertFile)
	if n, took := accepted.Load(), time.Since(began); n < 3 || float64(n-1) > perSecond*took.Seconds() {
		t.Errorf("%d connections in %s", n, took)
	}
	wantOneLine(t, exitFailed, "wants TLS", "send", "in")
	wantOneLine(t, exitFailed, "its CA in --kafka-tls-ca", "send", "in", "--kafka-tls")
}
