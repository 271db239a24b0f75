package services

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const clusterBrokers = 3

// controllerConfig takes the controller's address.
const controllerConfig = `process.roles=controller
node.id=100
listeners=CONTROLLER://%[1]s
controller.quorum.voters=100@%[1]s
unclean.leader.election.interval.ms=1000
leader.imbalance.check.interval.seconds=10
`

// brokerConfig takes the broker's id, its address and the controller's.
const brokerConfig = `process.roles=broker
node.id=%d
listeners=PLAINTEXT://%s
controller.quorum.voters=100@%s
offsets.topic.replication.factor=3
`

// StartApacheCluster starts three Apache Kafka brokers and a separate controller, in a directory
// that is new. The result's methods act on them all, and those of its Nodes on one broker.
func StartApacheCluster(ctx context.Context, dir string) (*Kafka, error) {
	return StartApacheClusterWith(ctx, dir, "")
}

// StartApacheClusterWith is StartApacheCluster with further lines of settings.
func StartApacheClusterWith(ctx context.Context, dir, settings string) (*Kafka, error) {
	addrs, err := freeAddrs(clusterBrokers + 1)
	if err != nil {
		return nil, err
	}
	id, controller := newClusterID(), addrs[clusterBrokers]
	servers := make([]*Kafka, len(addrs))
	var formatting errgroup.Group
	for i, addr := range addrs {
		name, role := fmt.Sprint("broker-", i+1), fmt.Sprintf(brokerConfig, i+1, addr, controller)
		probe := func(ctx context.Context) error { return probeBroker(ctx, addr, int32(i+1)) }
		if addr == controller {
			name, role = "controller", fmt.Sprintf(controllerConfig, addr)
			probe = func(ctx context.Context) error { return probePort(ctx, addr) }
		}
		formatting.Go(func() error {
			node, err := newApacheNode(ctx, filepath.Join(dir, name), id, role, settings)
			servers[i] = &Kafka{Brokers: []string{addr}, Restartable: true, boot: func(ctx context.Context) (*broker, error) {
				return node.boot(ctx, probe, quickStart)
			}}
			return err
		})
	}
	if err := formatting.Wait(); err != nil {
		return nil, err
	}
	cluster := &Kafka{Brokers: addrs[:clusterBrokers], Nodes: servers[:clusterBrokers], Restartable: true}
	cluster.boot = func(ctx context.Context) (*broker, error) { return bootAll(ctx, servers) }
	if err := cluster.Start(ctx); err != nil {
		return nil, err
	}
	return cluster, nil
}

// bootAll takes the controller last, which is the order in which the servers stop.
func bootAll(ctx context.Context, servers []*Kafka) (*broker, error) {
	each := func(do func(*Kafka)) func() {
		return func() {
			for _, server := range servers {
				do(server)
			}
		}
	}
	all := &broker{stop: each((*Kafka).Stop), kill: each((*Kafka).Kill)}
	group, starting := errgroup.WithContext(ctx)
	for _, server := range servers {
		group.Go(func() error { return server.Start(starting) })
	}
	err := group.Wait()
	if err == nil {
		err = awaitReady(ctx, func(ctx context.Context) error { return probeKafka(ctx, servers[0].Brokers[0]) })
	}
	if err != nil {
		all.kill()
		return nil, err
	}
	return all, nil
}

// probeBroker succeeds once a broker lists itself, and so may lead partitions.
func probeBroker(ctx context.Context, addr string, id int32) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err == nil && !slices.Contains(metadata.Brokers.NodeIDs(), id) {
		return errors.New("the broker is still fenced")
	}
	return err
}

func probePort(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
