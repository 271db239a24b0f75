package kafka

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

var discard = slog.New(slog.DiscardHandler)

func start(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, []kgo.Opt) {
	kafka, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	return kafka, []kgo.Opt{kgo.SeedBrokers(kafka.ListenAddrs()...)}
}

func TestManyProcessesCreateWhatIsMissing(t *testing.T) {
	kafka, opts := start(t, kfake.SeedTopics(3, "old"))
	var group errgroup.Group
	for range 5 {
		group.Go(func() error { return Require(t.Context(), opts, discard, Read("new"), Read("old"), Write("new.dead")) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]int{"old": 3, "new": 12, "new.dead": 12} {
		if got := len(kafka.PartitionInfos(name)); got != want {
			t.Errorf("%s has %d partitions, want %d", name, got, want)
		}
	}
}

func TestLaggingMetadataIsWaitedOut(t *testing.T) {
	t.Parallel()
	for _, lag := range []*kerr.Error{kerr.UnknownTopicOrPartition, kerr.LeaderNotAvailable} {
		kafka, opts := start(t, kfake.SeedTopics(3, "files"))
		fault := kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "files", Err: lag, Count: 3})
		if err := Require(t.Context(), opts, discard, Read("files")); err != nil || fault.Hits() != 3 {
			t.Errorf("%s: got %v after %d of 3 such answers", lag.Message, err, fault.Hits())
		}
	}
}

func TestRefusalSaysWhatToCreate(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.CreateTopics, kmsg.Metadata} {
		kafka, opts := start(t)
		kafka.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: "files", Err: kerr.TopicAuthorizationFailed, Count: -1})
		err := Require(t.Context(), opts, discard, Read("files"))
		if !errors.Is(err, kerr.TopicAuthorizationFailed) || !strings.Contains(err.Error(), "--create --topic files --partitions 12") {
			t.Errorf("%s: got %v", key.Name(), err)
		}
	}
}

// lines is a log that can be waited on.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestUnreachableBrokerIsWaitedFor(t *testing.T) {
	t.Parallel()
	kafka, opts := start(t)
	port := netip.MustParseAddrPort(kafka.ListenAddrs()[0]).Port()
	kafka.Close()
	log := make(lines, 16)
	ensure := func(ctx context.Context) <-chan error {
		done := make(chan error, 1)
		go func() { done <- Require(ctx, opts, slog.New(slog.NewTextHandler(log, nil)), Read("files")) }()
		return done
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	patient, impatient := ensure(t.Context()), ensure(ctx)
	if line := <-log; !strings.Contains(line, "waiting for Kafka") {
		t.Errorf("logged %q", line)
	}
	cancel()
	if err := <-impatient; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
	kafka, _ = start(t, kfake.Ports(int(port)))
	if err := <-patient; err != nil || kafka.TopicInfo("files") == nil {
		t.Errorf("got %v and topic %v", err, kafka.TopicInfo("files"))
	}
}

// A container's published port does this until the broker behind it has started.
func TestPortThatHangsUpOnEveryoneIsWaitedFor(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	log, done := make(lines, 16), make(chan error, 1)
	go func() {
		done <- Require(ctx, []kgo.Opt{kgo.SeedBrokers(listener.Addr().String())}, slog.New(slog.NewTextHandler(log, nil)), Read("files"))
	}()
	select {
	case err := <-done:
		t.Fatalf("gave up: %v", err)
	case line := <-log:
		if !strings.Contains(line, "check --brokers") {
			t.Errorf("logged %q", line)
		}
	}
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
}
