package faults_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/faults"
)

func TestKafkaProxySlowsDelaysAndKeepsItsClients(t *testing.T) {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	check(t, err)
	defer kafka.Close()
	link := faults.Link{Rate: 1 << 20, Delay: 20 * time.Millisecond}
	proxy, err := faults.NewKafkaProxy(kafka.ListenAddrs()[0], link)
	check(t, err)
	defer proxy.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(proxy.Addr()), kgo.DefaultProduceTopic("t"), kgo.DisableClientMetrics())
	check(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, client.ProduceSync(ctx, kgo.StringRecord("connect")).FirstErr())

	value, began := make([]byte, link.Rate/4), time.Now()
	rand.Read(value)
	check(t, client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr())
	if took, least := time.Since(began), time.Second/4+2*link.Delay; took < least || proxy.Uploaded() < int64(len(value)) {
		t.Errorf("%d bytes went through in %s, want at least %d and %s", proxy.Uploaded(), took, len(value), least)
	}
}

func TestKafkaProxyResets(t *testing.T) {
	broker, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer broker.Close()
	proxy, err := faults.NewKafkaProxy(broker.Addr().String(), faults.Link{})
	check(t, err)
	defer proxy.Close()
	client, err := net.Dial("tcp", proxy.Addr())
	check(t, err)
	defer client.Close()
	server, err := broker.Accept()
	check(t, err)
	defer server.Close()
	if _, err := client.Write([]byte("ping")); err != nil || !answers(t, server, "ping") {
		t.Fatalf("nothing passes before the reset (error: %v)", err)
	}
	proxy.Reset()
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client read %v, want a reset", err)
	}
}
