package source_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/faults"
	"chunkline/source"
)

func (r *rig) throughLink(link faults.Link) *faults.KafkaProxy {
	proxy, err := faults.NewKafkaProxy(r.kafka.ListenAddrs()[0], link)
	r.must(err)
	r.Cleanup(proxy.Close)
	r.cfg.Kafka, r.cfg.Connections = []kgo.Opt{kgo.SeedBrokers(proxy.Addr())}, 0
	return proxy
}

func TestChunkMayTakeLongerThanTheClientsTimeouts(t *testing.T) {
	r := newRig(t)
	proxy := r.throughLink(faults.Link{Rate: 512 << 10})
	r.cfg.Kafka = append(r.cfg.Kafka, kgo.RequestTimeoutOverhead(time.Second), kgo.ProduceRequestTimeout(100*time.Millisecond))
	data := r.write("f", defaultChunk)
	r.must(r.sendAll().wait())
	r.expect(r.received()["f"], data)
	if got := proxy.Uploaded(); got > defaultChunk*11/10 {
		t.Errorf("%d bytes crossed the link for a chunk of %d", got, defaultChunk)
	}
}

func TestSmallFilesPassHugeOnesOnASlowLink(t *testing.T) {
	spread := func(r *rig) job {
		r.cfg.Connections = 16
		return r.sendAll()
	}
	for name, start := range map[string]func(*rig) job{"send": (*rig).sendAll, "watch": (*rig).watchAll, "many connections": spread} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			const rate, small = 1 << 20, 200
			proxy := r.throughLink(faults.Link{Rate: rate})
			r.cfg.Compression, r.cfg.ChunkSize = source.CompressNone, 256<<10
			for i := range 8 {
				huge := fmt.Sprint("a-huge-", i)
				r.write(huge, 0)
				r.must(os.Truncate(r.local(huge), 1<<30))
			}
			r.write("b-middling", 1<<20+1)
			for i := range small {
				r.write(fmt.Sprint("c-small-", i), 100)
			}
			start(r)
			r.awaitSent(small + 1)
			if got := proxy.Uploaded(); got > 24<<20 { // less than the memory budget would hold
				t.Errorf("%d bytes went before the smaller files had", got)
			}
		})
	}
}

func TestARateLimitIsNotTakenForAnOutage(t *testing.T) {
	r := newRig(t)
	r.cfg.RateLimit, r.cfg.ChunkSize, r.cfg.Compression = 64<<10, 512<<10, source.CompressNone
	data := r.write("f", 500<<10) // one request, which takes longer than a probe of the brokers may
	r.must(r.sendAll().wait())
	r.expect(r.received()["f"], data)
	if r.logged("waiting for Kafka") {
		t.Error("the sender has warned of an outage")
	}
}
