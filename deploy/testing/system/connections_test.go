package system

import (
	"cmp"
	"errors"
	"net"
	"runtime"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// manyConnections makes a sender or a worker act as on a long link.
var manyConnections = []string{"--connections", "32"}

func needApacheKafka(t *testing.T) {
	t.Helper()
	if kind, _ := services.Selected(); kind != services.Real {
		t.Skip("needs the Apache Kafka of make test-real")
	}
}

func TestStripesBecomePartsOverManyConnections(t *testing.T) {
	p := start(t, rig.Config{ProxyStore: true, SenderFlags: manyConnections, WorkerFlags: slices.Concat(patientStripes, manyConnections)})
	dir, data := t.TempDir(), random(40<<20)
	writeFile(t, dir, "f", data)
	must(t, p.Send(p.ctx, dir))
	p.addWorker()
	p.arrivesAt("f", data)
	var written int64
	for _, e := range p.exchanges(func(faults.Exchange) bool { return true }) {
		written += e.RequestBytes
	}
	if written < int64(len(data)) || written > int64(len(data))*21/20 {
		t.Errorf("%d bytes were written to the store for %d", written, len(data))
	}
}

func TestBrokerWithEightConnectionsForEachAddress(t *testing.T) {
	if needApacheKafka(t); runtime.GOOS != "linux" {
		t.Skip("needs further addresses on loopback")
	}
	p := start(t, rig.Config{SenderFlags: manyConnections})
	// The worker also gets the four that its roster entry can take. Without them none would be left to fetch ahead on.
	limits := kadm.AlterConfig{Name: "max.connections.per.ip.overrides", Value: new("127.0.0.2:8,127.0.0.3:12")}
	altered, err := p.Admin.AlterBrokerConfigs(p.ctx, []kadm.AlterConfig{limits})
	must(t, err)
	must(t, altered[0].Err)
	p.await("the limit", func() error {
		described, err := p.Admin.DescribeBrokerConfigs(p.ctx, 1)
		for _, resource := range described {
			for _, c := range resource.Configs {
				if c.Key == limits.Name && c.MaybeValue() == *limits.Value {
					return nil
				}
			}
		}
		return cmp.Or(err, errors.New("the broker does not have it yet"))
	})

	senders := p.throughLink(faults.Link{From: net.IPv4(127, 0, 0, 2)})
	workers := p.throughLink(faults.Link{From: net.IPv4(127, 0, 0, 3)})
	dir := t.TempDir()
	files := writeBatch(t, dir, "small", 20)
	files["large"] = random(64 << 20)
	writeFile(t, dir, "large", files["large"])
	sender, err := p.StartSender("sender", "send", "--wait", "-v", "--brokers", senders.Addr(), dir)
	must(t, err)
	p.awaitOutput(sender, len(files), "sent ")
	worker := p.addWorker(append([]string{"--brokers", workers.Addr()}, manyConnections...)...)
	must(t, sender.Succeed(p.ctx))
	p.receives(files)
	mentions(t, sender.Stderr(), "max.connections.per.ip")
	mentions(t, worker.Stderr(), "max.connections.per.ip")
	if senders.Connections() > 200 || workers.Connections() > 200 {
		t.Errorf("the sender opened %d connections, and the worker %d", senders.Connections(), workers.Connections())
	}
}

func TestBrokerWithQuotas(t *testing.T) {
	needApacheKafka(t)
	p := start(t, rig.Config{})
	altered, err := p.Admin.AlterClientQuotas(p.ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &p.Topic}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 2e6}, {Key: "consumer_byte_rate", Value: 2e6}},
	}})
	must(t, err)
	must(t, altered[0].Err)

	proxy, dir, data := p.throughLink(faults.Link{}), t.TempDir(), random(48<<20)
	flags := append([]string{"--brokers", proxy.Addr(), "--client-id", p.Topic}, manyConnections...)
	writeFile(t, dir, "f", data)
	sender, err := p.StartSender("sender", "send", append(flags, dir)...)
	must(t, err)
	must(t, sender.Succeed(p.ctx))
	worker := p.addWorker(flags...)
	p.arrivesAt("f", data)
	mentions(t, sender.Stderr(), "quota")
	mentions(t, worker.Stderr(), "quota")
	if proxy.Uploaded() > int64(len(data))*21/20 || proxy.Connections() > 200 {
		t.Errorf("%d bytes went to the broker for %d, over %d connections", proxy.Uploaded(), len(data), proxy.Connections())
	}
}
