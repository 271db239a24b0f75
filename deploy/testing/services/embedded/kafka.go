// Package embedded runs a Kafka broker and an S3 server inside the process, on loopback, with
// their state on disk. It is for chunkline-dev and for tests; chunkline itself never links it.
package embedded

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// MinSessionTimeout is the shortest group session that the broker grants. It is below Kafka's
// default of 6 s so that tests need not wait that long for a dead member to be noticed.
const MinSessionTimeout = time.Second

// KafkaConfig says where a broker keeps its state and where it listens.
type KafkaConfig struct {
	Dir  string // created if missing
	Port int    // 0 picks a free one
}

// Kafka is a single broker that creates no topic by itself.
//
// Topics, records and committed offsets are written as they arrive, so they survive the death of
// the process, though not of the machine. Group membership and the sequence numbers of idempotent
// producers are saved only by Close.
type Kafka struct {
	cluster *kfake.Cluster
	port    int
}

// StartKafka returns a broker that is ready for clients. To restart one, close it and start
// another with the same directory and its Port.
func StartKafka(cfg KafkaConfig) (*Kafka, error) {
	if cfg.Dir == "" {
		return nil, errors.New("start embedded Kafka: no directory given")
	}
	// The broker opens files for as long as it runs, and StartS3 changes the working directory.
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("start embedded Kafka: %w", err)
	}
	listener, port, err := listen(cfg.Port)
	if err != nil {
		return nil, fmt.Errorf("start embedded Kafka: %w", err)
	}
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return listener, nil }),
		kfake.DataDir(dir),
		kfake.GroupMinSessionTimeout(MinSessionTimeout),
	)
	if err != nil {
		listener.Close()
		return nil, fmt.Errorf("start embedded Kafka in %s: %w", dir, err)
	}
	return &Kafka{cluster: cluster, port: port}, nil
}

// Addr is the broker's host and port.
func (k *Kafka) Addr() string { return loopback(k.port) }

// Close saves the broker's state and drops its connections. It may be called more than once.
func (k *Kafka) Close() { k.cluster.Close() }

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// listen binds a loopback port, or a free one for 0, and says which it got.
func listen(port int) (net.Listener, int, error) {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return nil, 0, err
	}
	return listener, listener.Addr().(*net.TCPAddr).Port, nil
}
