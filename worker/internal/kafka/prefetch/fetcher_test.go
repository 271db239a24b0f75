package prefetch

import (
	"context"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

const (
	topic      = "chunks"
	partitions = 3
	memory     = 16 << 20
)

// contents has the checksums of each partition's records, in order.
type contents [partitions][]uint32

func (c *contents) count() int { return len(slices.Concat(c[:]...)) }

type rig struct {
	*testing.T
	ctx           context.Context
	kafka         *kfake.Cluster
	reach         []kgo.Opt
	written, read contents

	// These count the prefetcher's own connections. It is refused any beyond allowed.
	dialed, allowed, fetched atomic.Int64
	connections              int
}

func newRig(t *testing.T, options ...kfake.Opt) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx}
	var err error
	r.kafka, err = kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic)}, options...)...)
	r.must(err)
	t.Cleanup(r.kafka.Close)
	r.reach = []kgo.Opt{kgo.SeedBrokers(r.kafka.ListenAddrs()...), kgo.MetadataMinAge(10 * time.Millisecond)}
	r.allowed.Store(1000)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	// The values are random, so an attempt to compress them would only take time.
	producing := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression())}
	client, err := kgo.NewClient(slices.Concat(r.reach, producing, options)...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

// produce writes records together, so that small ones share a batch.
func (r *rig) produce(client *kgo.Client, partition int32, n, size int) (sums []uint32) {
	var records []*kgo.Record
	for range n {
		value := make([]byte, size)
		_, _ = rand.Read(value)
		records, sums = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: value}), append(sums, crc32.ChecksumIEEE(value))
	}
	r.must(client.ProduceSync(r.ctx, records...).FirstErr())
	return sums
}

func (r *rig) write(partition int32, n, size int) {
	r.written[partition] = append(r.written[partition], r.produce(r.client(), partition, n, size)...)
}

// OnBrokerRead implements kgo.HookBrokerRead.
func (r *rig) OnBrokerRead(_ kgo.BrokerMetadata, _ int16, bytes int, _, _ time.Duration, _ error) {
	r.fetched.Add(int64(bytes))
}

func (r *rig) consumer(options ...kgo.Opt) *kgo.Client {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if r.dialed.Add(1) > r.allowed.Load() {
			return nil, errors.New("refused")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	fetcher, err := New(Config{Options: []kgo.Opt{kgo.Dialer(dial), kgo.WithHooks(r)}, Memory: memory, Connections: r.connections, Log: slog.New(slog.DiscardHandler)})
	r.must(err)
	r.Cleanup(fetcher.Close)
	through, err := fetcher.ClientOptions(r.client())
	r.must(err)
	return r.client(slices.Concat(through, []kgo.Opt{
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(2 << 20), kgo.FetchMaxWait(50 * time.Millisecond),
	}, options)...)
}

// readTo polls until so many records have been read in all.
func (r *rig) readTo(client *kgo.Client, count int) {
	r.Helper()
	for r.read.count() < count {
		fetches := client.PollRecords(r.ctx, count-r.read.count())
		r.must(fetches.Err())
		for record := range fetches.RecordsAll() {
			r.read[record.Partition] = append(r.read[record.Partition], crc32.ChecksumIEEE(record.Value))
		}
	}
}

func (r *rig) readAll(client *kgo.Client) {
	r.Helper()
	if r.readTo(client, r.written.count()); !reflect.DeepEqual(r.read, r.written) {
		r.Fatal("the records that were read are not those that were written")
	}
}

func TestBacklogIsFetchedOnceOverManyConnections(t *testing.T) {
	for name, size := range map[string]int{"chunks of a near sender": 990_000, "chunks of a far sender": 256 << 10} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			writer := r.client(kgo.ProducerBatchMaxBytes(int32(size + 1000)))
			for partition := range int32(partitions) {
				r.written[partition] = r.produce(writer, partition, 16<<20/size, size)
			}
			r.readAll(r.consumer())
			if share := float64(r.fetched.Load()) / float64(r.written.count()*size); share < 1 || share > 1.05 || r.dialed.Load() < 8 {
				t.Errorf("%.3f of the bytes came over %d connections", share, r.dialed.Load())
			}
		})
	}
}

func TestBatchesOfSmallFilesAreFetchedAboutOnce(t *testing.T) {
	r := newRig(t)
	const size = 4 << 10
	writer, random := r.client(kgo.ProducerLinger(50*time.Millisecond)), mathrand.New(mathrand.NewPCG(1, 2))
	for range 60 {
		r.written[0] = append(r.written[0], r.produce(writer, 0, 200+random.IntN(40), size)...)
	}
	r.readAll(r.consumer())
	if share := float64(r.fetched.Load()) / float64(r.written.count()*size); share > 1.25 {
		t.Errorf("%.3f of the bytes were fetched", share)
	}
}

func TestNewRecordPassesTheBacklogOfAnotherPartition(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.connections = 2
	r.write(0, 128, 600<<10)
	r.kafka.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.kafka.SleepControl(func() { time.Sleep(20 * time.Millisecond) }) // the link, which the client outpaces
		return nil, nil, false
	})
	consumer := r.consumer()
	r.readTo(consumer, 40)
	r.write(1, 1, 10)
	if r.readTo(consumer, 120); len(r.read[1]) == 0 {
		t.Error("the record waited behind the backlog")
	}
}

func TestRecordsOfAnySizeArriveInOrder(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"topic ids": kversion.Stable(), "topic names": kversion.V2_3_0()} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, kfake.NumBrokers(2))
			consumer, random := r.consumer(kgo.MaxVersions(versions)), mathrand.New(mathrand.NewPCG(1, 2))
			for round := range 40 {
				size := []int{10, 4 << 10, 100 << 10, 900 << 10}[random.IntN(4)]
				r.write(random.Int32N(partitions), 1+random.IntN(min(2000, 4<<20/size)), size)
				if round%20 == 19 {
					r.readAll(consumer)
				}
			}
			if r.fetched.Load() < 1<<20 {
				t.Errorf("only %d bytes were prefetched", r.fetched.Load())
			}
		})
	}
}

func TestOnlyAbortedTransactionsAreHidden(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The embedded broker lists no aborted transactions in an answer that reaches the request's limit.
	r.kafka.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		request.(*kmsg.FetchRequest).MaxBytes = 1 << 30
		return nil, nil, false
	})
	writer := r.client(kgo.TransactionalID("writer"))
	for i := range 40 {
		r.must(writer.BeginTransaction())
		sums, commit := r.produce(writer, 0, 2, 100<<10), i%3 != 1
		r.must(writer.EndTransaction(r.ctx, kgo.TransactionEndTry(commit)))
		if commit {
			r.written[0] = append(r.written[0], sums...)
		}
	}
	r.readAll(r.consumer(kgo.FetchMaxBytes(300 << 10))) // so that it stops within spans
}

func TestClientDealsWithErrorsAndNewLeaders(t *testing.T) {
	t.Parallel()
	r := newRig(t, kfake.NumBrokers(2))
	r.write(0, 64, 600<<10)
	consumer := r.consumer()
	r.readTo(consumer, 4)
	// The embedded broker knows where an epoch ends only once the next has a record.
	written := make(chan struct{})
	r.kafka.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.kafka.SleepControl(func() { <-written })
		return nil, nil, false
	})
	r.must(r.kafka.MoveTopicPartition(topic, 0, 1-r.kafka.LeaderFor(topic, 0)))
	r.write(0, 1, 10)
	close(written)
	r.readAll(consumer)

	r.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	if err := consumer.PollFetches(r.ctx).Err(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("got %v, want the broker's refusal", err)
	}
}

func TestClientSeesThatRetentionHasPassedIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write(0, 64, 600<<10)
	consumer := r.consumer(kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()))
	r.readTo(consumer, 1)
	var before kadm.Offsets
	before.AddOffset(topic, 0, 60, -1)
	_, err := kadm.NewClient(r.client()).DeleteRecords(r.ctx, before)
	for r.must(err); err == nil; {
		err = consumer.PollFetches(r.ctx).Err()
	}
	if !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("got %v, want an offset out of range", err)
	}
}

func TestPausedPartitionHoldsUpNoOtherAndMemoryStaysBounded(t *testing.T) {
	r := newRig(t)
	r.write(0, 64, 600<<10)
	consumer, first := r.consumer(), map[string][]int32{topic: {0}}
	r.readTo(consumer, 8)
	consumer.PauseFetchPartitions(first)
	r.write(1, 64, 600<<10)
	r.readTo(consumer, 8+64)
	// The client has up to two fetches of its own.
	if ahead := r.fetched.Load() - (8+64)*600<<10; len(r.read[0]) != 8 || ahead > memory+4<<20 {
		t.Errorf("%d records of the paused partition were read, and %d bytes fetched ahead", len(r.read[0]), ahead)
	}
	consumer.ResumeFetchPartitions(first)
	r.readAll(consumer)
}

func TestClientMayGoBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write(0, 32, 600<<10)
	consumer := r.consumer()
	r.readTo(consumer, 16)
	consumer.SetOffsets(map[string]map[int32]kgo.EpochOffset{topic: {0: {Epoch: -1, Offset: 3}}})
	r.read[0] = r.read[0][:3]
	r.readAll(consumer)
}

func TestBrokerThatRefusesConnectionsIsNotStormed(t *testing.T) {
	t.Parallel()
	for _, allowed := range []int64{0, 3} {
		r := newRig(t)
		r.allowed.Store(allowed)
		r.write(0, 128, 600<<10)
		if r.readAll(r.consumer()); r.dialed.Load() <= allowed || r.dialed.Load() > 64 {
			t.Errorf("%d connections were tried where %d are allowed", r.dialed.Load(), allowed)
		}
	}
}
