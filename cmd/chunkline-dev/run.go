package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"chunkline/cluster"
	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/kafka"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/deploy/testing/services/embedded"
	"chunkline/source"
	"chunkline/source/chunk"
	"chunkline/source/retry"
	"chunkline/source/sites"
	"chunkline/storage/s3"
	"chunkline/worker"
)

const (
	topic      = "chunkline"
	accessKey  = "chunkline-dev"
	workers    = 2
	leaderPoll = 50 * time.Millisecond
)

var (
	dest    = s3.Location{Bucket: "delivered"}
	staging = s3.Location{Bucket: "staging", Prefix: "segments/"}
)

type pipeline struct {
	flags
	endpoints
	inbox, delivered, state string
	log                     *slog.Logger
	out                     *output.Console
}

func run(ctx context.Context, f flags, log *slog.Logger, out *output.Console) (err error) {
	p := &pipeline{
		flags: f, log: log, out: out,
		inbox: filepath.Join(f.Dir, "inbox"), delivered: filepath.Join(f.Dir, "delivered"), state: filepath.Join(f.Dir, "state"),
	}
	if err := os.MkdirAll(p.inbox, 0o755); err != nil {
		return err
	}
	held, err := lock(p.state)
	if err != nil {
		return err
	}
	defer held.Close()
	if p.endpoints, err = loadEndpoints(p.state, f); err != nil {
		return err
	}

	kafka, err := embedded.StartKafka(embedded.KafkaConfig{Dir: filepath.Join(p.state, "kafka"), Port: p.Kafka})
	if err != nil {
		return err
	}
	defer kafka.Close()
	s3, err := embedded.StartS3(embedded.S3Config{
		Dir: filepath.Join(p.state, "s3"), Port: p.S3, AccessKey: accessKey, SecretKey: p.SecretKey,
		Buckets: []embedded.Bucket{{Name: dest.Bucket, Dir: p.delivered}, {Name: staging.Bucket}},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s3.Close()) }()

	// The coordinators outlive the workers, which hand their leases back to them.
	coordinating, stopCoordinators := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	for i := range p.Coordinators {
		group.Go(func() error { return p.runCoordinator(coordinating, i) })
	}
	group.Go(func() error {
		defer stopCoordinators()
		return p.runWorkers(ctx)
	})
	return group.Wait()
}

func (p *pipeline) runCoordinator(ctx context.Context, i int) error {
	var peers []cluster.Peer
	for n, port := range p.Coordinators {
		peers = append(peers, cluster.Peer{ID: fmt.Sprintf("c%d", n+1), Address: loopback(port)})
	}
	listener, err := net.Listen("tcp", peers[i].Address)
	if err != nil {
		return err
	}
	id := peers[i].ID
	return coordinator.Run(ctx, coordinator.Config{
		Node:     cluster.Config{ID: id, Dir: filepath.Join(p.state, id), Peers: peers, ElectionTimeout: time.Second, SnapshotEntries: 8192},
		Settings: coordinator.DefaultSettings(),
		// Elections and peers that come and go are no news when all start and stop together.
		Log: p.coordinatorLog().With("coordinator", id),
	}, listener)
}

func (p *pipeline) coordinatorLog() *slog.Logger {
	if p.LogLevel < slog.LevelWarn {
		return p.log
	}
	return slog.New(slog.DiscardHandler)
}

func (p *pipeline) coordinatorURLs() (urls []string) {
	for _, port := range p.Coordinators {
		urls = append(urls, "http://"+loopback(port))
	}
	return urls
}

// runWorkers runs the workers and the watcher.
func (p *pipeline) runWorkers(ctx context.Context) error {
	brokers := []kgo.Opt{kgo.SeedBrokers(loopback(p.Kafka))}
	client, err := api.NewClient(p.coordinatorURLs())
	if err != nil {
		return err
	}
	store := s3.Config{
		Endpoint: "http://" + loopback(p.S3), Region: embedded.Region, Credentials: credentials.NewStaticV4(accessKey, p.SecretKey, ""),
	}
	destStore, destErr := s3.Open(dest.String(), store)
	stagingStore, stagingErr := s3.Open(staging.String(), store)
	if err := cmp.Or(destErr, stagingErr); err != nil {
		return err
	}
	if err := kafka.Require(ctx, brokers, p.log, kafka.Read(topic), kafka.Write(topic+".dead"), kafka.Write(topic+".events")); err != nil && ctx.Err() == nil {
		return err
	}
	hasLeader := func() error {
		_, err := admin.Status(ctx, client)
		return err
	}
	if err := (retry.Policy{Initial: leaderPoll, Max: leaderPoll}).Do(ctx, hasLeader); err != nil {
		return nil //nolint:nilerr // only an interrupt ends the wait, and that is a normal exit
	}
	p.printBanner()

	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() error {
			w, err := worker.New(worker.Config{
				Name: "dev", Kafka: brokers, Topics: []string{topic}, DeadTopic: topic + ".dead", Group: "chunkline", SessionTimeout: 15 * time.Second,
				EventsTopic: topic + ".events", Guarantee: "exactly-once",
				Coordinators: client, Dest: destStore, Staging: stagingStore,
				Memory: 256 << 20, Linger: 5 * time.Second, Log: p.log, Published: p.printDelivery,
			})
			if err != nil {
				return err
			}
			return w.Run(ctx)
		})
	}
	group.Go(func() error {
		if err := p.awaitSite(ctx, brokers); err != nil || ctx.Err() != nil {
			return err
		}
		return source.Watch(ctx, source.WatchConfig{MinAge: p.MinAge, Config: source.Config{
			Kafka: brokers, Topic: topic, StateDir: filepath.Join(p.state, "watcher"), Log: p.log,
			OnResult: func(r source.Result) {
				if r.Err != nil {
					p.log.Error("not sent", "file", r.File, "reason", r.Err)
				}
			},
		}}, p.inbox)
	})
	return group.Wait()
}

// awaitSite returns once the workers are on the roster, or ctx ends. A watcher that started before that would warn that
// nobody reads its topic.
func (p *pipeline) awaitSite(ctx context.Context, brokers []kgo.Opt) error {
	reader, err := sites.NewReader(sites.Config{Kafka: brokers, Topic: topic, Log: p.log})
	if err != nil {
		return err
	}
	defer reader.Close()
	for ctx.Err() == nil {
		if roster, _ := reader.Next(ctx); len(roster.Sites) > 0 { // it fails only when ctx ends
			break
		}
	}
	return nil
}

func (p *pipeline) printBanner() {
	urls := p.coordinatorURLs()
	fmt.Fprintf(p.out.Stdout, `Drop files into  %s
They arrive in   %s
Status page      %s

To point chunkline at this pipeline from another shell:
  export CHUNKLINE_BROKERS=%s
  export CHUNKLINE_COORDINATORS=%s
  export CHUNKLINE_S3_ENDPOINT=http://%s CHUNKLINE_DEST=%s CHUNKLINE_STAGING=%s
  export AWS_ACCESS_KEY_ID=%s AWS_SECRET_ACCESS_KEY=%s AWS_REGION=%s

Ready. Ctrl-C stops it, and the next run goes on from there.
`, output.Safe(p.inbox), output.Safe(p.delivered), urls[0], loopback(p.Kafka), strings.Join(urls, ","),
		loopback(p.S3), dest, staging, accessKey, p.SecretKey, embedded.Region)
}

func (p *pipeline) printDelivery(g chunk.Generation, size int64) {
	p.out.Printf("delivered %s (%s)", g.Path, config.ByteSize(size))
}
