// Package services starts Kafka and S3 servers on loopback, for tests and the benchmark.
//
// The environment says which:
//
//	CHUNKLINE_TEST_SERVICES     "embedded" (the default), or "real" for Apache Kafka and MinIO
//	CHUNKLINE_TEST_BROKERS      brokers that are already running, separated by commas
//	CHUNKLINE_TEST_S3_ENDPOINT  an S3 server that is already running, with AWS_ACCESS_KEY_ID,
//	                            AWS_SECRET_ACCESS_KEY and AWS_REGION
//	CHUNKLINE_TEST_CACHE        where install.sh put the real servers; the repository's .cache
//
// Every Start function takes a directory for the server's data and log, which it creates and the
// caller removes, and a context that bounds the start but not the server's life.
package services

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Names of the environment variables that choose the servers.
const (
	EnvServices   = "CHUNKLINE_TEST_SERVICES"
	EnvBrokers    = "CHUNKLINE_TEST_BROKERS"
	EnvS3Endpoint = "CHUNKLINE_TEST_S3_ENDPOINT"
	EnvCache      = "CHUNKLINE_TEST_CACHE"
)

// Kind is a family of servers.
type Kind string

const (
	Embedded Kind = "embedded" // needs nothing but Go
	Real     Kind = "real"     // needs install.sh
)

// Selected is the kind that the environment asks for. A misspelt one is an error, as a run on the
// embedded servers must not pass for a run on the real ones.
func Selected() (Kind, error) {
	switch kind := Kind(os.Getenv(EnvServices)); kind {
	case "", Embedded:
		return Embedded, nil
	case Real:
		return Real, nil
	default:
		return "", fmt.Errorf("%s is %q: want %q or %q", EnvServices, kind, Embedded, Real)
	}
}

// Set is what a pipeline needs.
type Set struct {
	Kafka *Kafka
	S3    *S3
	Azure *Azure // in place of S3, where a test has set it
}

// Start gives the Kafka and the S3 server that the environment asks for.
func Start(ctx context.Context, dir string) (*Set, error) {
	return startSet(ctx, dir, StartKafka, StartS3)
}

// StartReal starts Apache Kafka and MinIO, whatever the environment asks for.
func StartReal(ctx context.Context, dir string) (*Set, error) {
	return startSet(ctx, dir, StartApacheKafka, StartMinIO)
}

// StartReplicated is StartReal with three brokers.
func StartReplicated(ctx context.Context, dir string) (*Set, error) {
	return startSet(ctx, dir, StartApacheCluster, StartMinIO)
}

type starter[Server Kafka | S3] func(ctx context.Context, dir string) (*Server, error)

func startSet(ctx context.Context, dir string, startKafka starter[Kafka], startS3 starter[S3]) (*Set, error) {
	var set Set
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		set.Kafka, err = startKafka(ctx, filepath.Join(dir, "kafka"))
		return err
	})
	group.Go(func() (err error) {
		set.S3, err = startS3(ctx, filepath.Join(dir, "s3"))
		return err
	})
	if err := group.Wait(); err != nil {
		set.Stop()
		return nil, err
	}
	return &set, nil
}

// Stop ends the servers at once, without a clean shutdown.
func (s *Set) Stop() {
	if s.Kafka != nil {
		s.Kafka.Kill()
	}
	if s.S3 != nil {
		s.S3.Stop()
	}
	if s.Azure != nil {
		s.Azure.Stop()
	}
}

// Env holds the NAME=value settings that point chunkline at both servers.
func (s *Set) Env() []string { return append(s.Kafka.Env(), s.S3.Env()...) }

// StartKafka gives the brokers named in the environment, or else starts one of the selected kind.
func StartKafka(ctx context.Context, dir string) (*Kafka, error) {
	separator := func(r rune) bool { return r == ',' || r == ' ' }
	if brokers := strings.FieldsFunc(os.Getenv(EnvBrokers), separator); len(brokers) > 0 {
		return &Kafka{Brokers: brokers}, nil
	}
	return StartPrivateKafka(ctx, dir)
}

// StartPrivateKafka starts a broker of the selected kind even where the environment names
// running ones, so it can always be restarted.
func StartPrivateKafka(ctx context.Context, dir string) (*Kafka, error) {
	return startSelected(ctx, dir, func(ctx context.Context, dir string) (*Kafka, error) {
		return startApache(ctx, dir, "", "", quickStart)
	}, StartEmbeddedKafka)
}

// StartS3 gives the server named in the environment, or else starts one of the selected kind.
func StartS3(ctx context.Context, dir string) (*S3, error) {
	if endpoint := os.Getenv(EnvS3Endpoint); endpoint != "" {
		return externalS3(endpoint)
	}
	return startSelected(ctx, dir, StartMinIO, StartEmbeddedS3)
}

func startSelected[Server Kafka | S3](ctx context.Context, dir string, startReal, startEmbedded starter[Server]) (*Server, error) {
	kind, err := Selected()
	if err != nil {
		return nil, err
	}
	if kind == Real {
		return startReal(ctx, dir)
	}
	return startEmbedded(ctx, dir)
}
