// Package rig runs pipelines of real chunkline processes on local services, for system tests and
// the chaos run. Each pipeline has a topic, a group and a bucket of its own, so that many can
// share the servers.
package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
)

// Config describes a pipeline.
type Config struct {
	Program  string // chunkline, from Build
	Services *services.Set
	Dir      string // for state and logs; Start creates it and the caller removes it

	Coordinators int   // 1 if left out
	Workers      int   // to begin with
	Partitions   int32 // 12 if left out
	// Layout, if set, places the topic's partitions, whose number it then gives.
	Layout *Layout

	Directory bool // publish into Pipeline.Directory, and only stage in the bucket
	SAS       bool // give the processes a SAS token for the container, where the services have Azure

	ProxyPeers bool // put Pipeline.Peers between the coordinators
	ProxyStore bool // put Pipeline.Proxy between the workers and the store

	// Further flags for every process of a role.
	CoordinatorFlags, WorkerFlags, SenderFlags []string
}

// Pipeline is a running pipeline. Its methods may be called from any goroutine.
type Pipeline struct {
	ProcessGroup
	Topic, DeadTopic, Group, Bucket string
	// Directory is where this process finds the delivered files, with Config.Directory.
	Directory string

	Coordinators []*Coordinator
	API          *api.Client // of all coordinators
	Admin        *kadm.Client
	Store        *minio.Client     // never goes through Proxy
	Container    *container.Client // in place of Store, where the services have Azure

	Peers *faults.Peers   // with Config.ProxyPeers
	Proxy *faults.S3Proxy // with Config.ProxyStore

	config Config
	kafka  *kgo.Client
	azure  *services.Azure // as the processes reach it

	workersMu sync.Mutex
	workers   []*Worker
}

// Start makes the topics and the bucket and starts the processes. It returns once there is a
// leader and the workers share the partitions. The context bounds the start only.
func Start(ctx context.Context, c Config) (*Pipeline, error) {
	c.Coordinators, c.Partitions = cmp.Or(c.Coordinators, 1), cmp.Or(c.Partitions, 12)
	if c.Layout != nil {
		c.Partitions = int32(len(c.Layout.Replicas))
	}
	dir, err := filepath.Abs(c.Dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return nil, err
	}
	name := "rig-" + strings.ToLower(rand.Text()[:10])
	p := &Pipeline{ProcessGroup: ProcessGroup{Dir: dir}, Topic: name, DeadTopic: name + ".dead", Group: name, Bucket: name, config: c}
	if err := p.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start pipeline: %w\n%s", err, p.Logs()), p.Close())
	}
	return p, nil
}

func (p *Pipeline) start(ctx context.Context) (err error) {
	if err := p.startCoordinators(); err != nil {
		return err
	}
	if p.config.Directory {
		p.Directory = filepath.Join(p.Dir, delivered)
		if err := os.Mkdir(p.Directory, 0o755); err != nil {
			return err
		}
	}
	startStore := p.startBucket
	if p.config.Services.Azure != nil {
		startStore = p.startContainer
	}
	if err := startStore(ctx); err != nil {
		return err
	}
	if p.kafka, err = p.KafkaClient(); err != nil {
		return err
	}
	p.Admin = kadm.NewClient(p.kafka)
	if p.config.Layout != nil {
		err = p.PlaceTopic(ctx, p.Topic, *p.config.Layout)
	} else {
		err = p.CreateTopic(ctx, p.Topic, p.config.Partitions)
	}
	if err := errors.Join(err, p.CreateTopic(ctx, p.DeadTopic, 1)); err != nil {
		return err
	}
	for range p.config.Workers {
		if _, err := p.AddWorker(); err != nil {
			return err
		}
	}
	if _, err := p.AwaitLeader(ctx); err != nil {
		return err
	}
	return p.AwaitWorkers(ctx, p.config.Workers)
}

func (p *Pipeline) startBucket(ctx context.Context) (err error) {
	store := p.config.Services.S3
	if p.Store, err = store.Client(); err != nil {
		return err
	}
	if err := store.CreateBucket(ctx, p.Bucket); err != nil {
		return err
	}
	if p.config.ProxyStore {
		if p.Proxy, err = faults.NewS3Proxy(store.Endpoint); err != nil {
			return err
		}
	}
	return nil
}

// Close kills the processes and stops the proxies. It fails if a process had ended unasked or has
// reported a data race. The topics and the bucket stay.
func (p *Pipeline) Close() error {
	err := p.ProcessGroup.Close()
	if p.Proxy != nil {
		p.Proxy.Close()
	}
	if p.Peers != nil {
		p.Peers.Close()
	}
	if p.API != nil {
		p.API.Close()
	}
	if p.kafka != nil {
		p.kafka.Close()
	}
	return err
}

// env points any command at this pipeline.
func (p *Pipeline) env() []string {
	set := *p.config.Services
	store, env := "s3://"+p.Bucket, set.Kafka.Env()
	switch {
	case p.azure != nil:
		store, env = "az://"+p.Bucket, append(env, p.azure.Env()...)
	case set.S3 == nil:
		return append(env, "CHUNKLINE_TOPIC="+p.Topic, "CHUNKLINE_GROUP="+p.Group)
	case p.Proxy != nil:
		env = append(env, set.S3.Via(p.Proxy.Endpoint()).Env()...)
	default:
		env = append(env, set.S3.Env()...)
	}
	dest := []string{"CHUNKLINE_DEST=" + store}
	if p.config.Directory {
		dest = []string{"CHUNKLINE_DEST=file://" + filepath.Join(p.Dir, delivered), "CHUNKLINE_STAGING=" + store + "/" + StagingPrefix}
	}
	return append(append(env, dest...),
		"CHUNKLINE_TOPIC="+p.Topic, "CHUNKLINE_GROUP="+p.Group,
		"CHUNKLINE_COORDINATORS="+strings.Join(p.urls(), ","))
}

// Command starts chunkline with the pipeline's settings in its environment, so that flags
// override them. The process may end by itself.
func (p *Pipeline) Command(command string, args ...string) (*Process, error) {
	return p.spawn(command, p.config.Program, p.env(), append([]string{command}, args...), true)
}

// Run is Command, to its end.
func (p *Pipeline) Run(ctx context.Context, command string, args ...string) (Result, error) {
	process, err := p.Command(command, args...)
	if err != nil {
		return Result{}, err
	}
	return process.Result(ctx)
}

// StartSender starts "send" or "watch". Senders of one name share a journal, so a second one
// resumes the work of the first, and cannot run beside it.
func (p *Pipeline) StartSender(name, command string, args ...string) (*Process, error) {
	own := []string{"--source", name, "--state-dir", filepath.Join(p.Dir, "sender-"+name)}
	return p.Command(command, Override(own, p.config.SenderFlags, args)...)
}

// Send runs "send", and returns once Kafka has all chunks.
func (p *Pipeline) Send(ctx context.Context, args ...string) error {
	sender, err := p.StartSender("sender", "send", args...)
	if err != nil {
		return err
	}
	return sender.Succeed(ctx)
}
