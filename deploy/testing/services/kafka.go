package services

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/services/embedded"
)

// Kafka is a cluster to test against. Its methods may be called from any goroutine.
type Kafka struct {
	Brokers []string
	// Nodes are the brokers of StartApacheCluster. Their ids are 1, 2 and 3.
	Nodes []*Kafka
	// Restartable is false for brokers named in the environment, which Stop and Kill leave alone.
	Restartable bool

	boot func(context.Context) (*broker, error)

	mu      sync.Mutex // held through a whole start or stop
	running *broker
}

// broker is one run of a Kafka, from start to end.
type broker struct {
	stop, kill func()
	process    *Process // nil for the embedded one
}

// StartEmbeddedKafka starts a broker inside this process.
func StartEmbeddedKafka(ctx context.Context, dir string) (*Kafka, error) {
	dir, err := makeDir(dir)
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	return startKafka(ctx, loopback(port), func(context.Context) (*broker, error) {
		server, err := embedded.StartKafka(embedded.KafkaConfig{Dir: dir, Port: port})
		if err != nil {
			return nil, err
		}
		return &broker{stop: server.Close, kill: server.Close}, nil
	})
}

func startKafka(ctx context.Context, addr string, boot func(context.Context) (*broker, error)) (*Kafka, error) {
	k := &Kafka{Brokers: []string{addr}, Restartable: true, boot: boot}
	if err := k.Start(ctx); err != nil {
		return nil, err
	}
	return k, nil
}

// Start brings a stopped broker back, on the same port and with the same data.
// It does nothing to one that is running.
func (k *Kafka) Start(ctx context.Context) (err error) {
	if !k.Restartable {
		return fmt.Errorf("brokers named in %s cannot be restarted", EnvBrokers)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.running == nil {
		k.running, err = k.boot(ctx)
	}
	return err
}

// Stop shuts the broker down cleanly and waits for it.
func (k *Kafka) Stop() { k.end(func(b *broker) { b.stop() }) }

// Kill ends the broker as a crash would. The embedded one cannot crash alone, and is stopped.
func (k *Kafka) Kill() { k.end(func(b *broker) { b.kill() }) }

func (k *Kafka) end(how func(*broker)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.running != nil {
		how(k.running)
		k.running = nil
	}
}

// Process is the running broker's, or nil if it has none of its own.
func (k *Kafka) Process() *Process {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.running == nil {
		return nil
	}
	return k.running.process
}

// Env holds the NAME=value setting that points chunkline at the brokers.
func (k *Kafka) Env() []string {
	return []string{"CHUNKLINE_BROKERS=" + strings.Join(k.Brokers, ",")}
}

// probeKafka asks for a group's offsets. That makes a new broker create its offsets topic, and
// succeeds only once the broker leads partitions and coordinates groups.
func probeKafka(ctx context.Context, addr string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, "readiness-probe")
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil // the embedded broker's answer; Apache Kafka gives no offsets and no error
	}
	return errors.Join(err, offsets.Error())
}
