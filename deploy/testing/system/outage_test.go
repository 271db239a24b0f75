package system

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// outage is the loss of something that workers depend on.
type outage struct {
	begin, end func()
	// What the workers' readiness and the status blame.
	readiness, status string
}

// survive goes through an outage with one file half staged and another sent meanwhile. No worker
// is restarted, and one that exits fails the test.
func (p *pipeline) survive(o outage) {
	p.t.Helper()
	halfway, dir, meanwhile := large("halfway"), p.t.TempDir(), random(100_000)
	writeFile(p.t, dir, "meanwhile", meanwhile)
	p.stage(stripe(halfway, 0))
	p.healthy()

	o.begin()
	sender, err := p.StartSender("sender", "send", dir)
	must(p.t, err)
	for _, w := range p.Workers() {
		p.awaitReadiness(w.Server, http.StatusServiceUnavailable, o.readiness)
		if status, _, err := w.Get(p.ctx, "/healthz"); status != http.StatusOK {
			p.t.Errorf("%s/healthz gave %d, which would have it restarted (error: %v)", w.Name, status, err)
		}
	}
	p.awaitStatus("the outage to show", func(s api.Status) bool {
		return slices.ContainsFunc(s.Problems, func(problem string) bool { return strings.Contains(problem, o.status) })
	})

	o.end()
	must(p.t, sender.Succeed(p.ctx))
	p.produce(stripe(halfway, 1))
	p.arrives(halfway)
	p.arrivesAt("meanwhile", meanwhile)
	p.healthy()
	p.caughtUp()
}

func (p *pipeline) healthy() {
	p.t.Helper()
	for _, w := range p.Workers() {
		p.awaitReadiness(w.Server, http.StatusOK, "")
	}
	for _, c := range p.Coordinators {
		p.awaitReadiness(c.Server, http.StatusOK, "")
	}
	p.awaitStatus("no problems", func(s api.Status) bool { return len(s.Problems) == 0 })
}

func TestOutageOfKafka(t *testing.T) {
	t.Parallel()
	broker, err := services.StartPrivateKafka(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(broker.Kill)
	p := launch(t, patience, brisk(rig.Config{Workers: 2, Services: &services.Set{Kafka: broker, S3: servers.S3}}))
	p.survive(outage{begin: broker.Kill, end: func() { must(t, broker.Start(p.ctx)) }, readiness: "Kafka", status: "Kafka"})
	p.quiet()
}

func TestOutageOfTheStore(t *testing.T) {
	p := start(t, rig.Config{Workers: 2, ProxyStore: true})
	cut := func() { p.disturb(faults.Cut(), func(faults.Request) bool { return true }) }
	p.survive(outage{begin: cut, end: p.clearFaults, readiness: "the store", status: "the store"})
}

func TestOutageOfTheQuorum(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 2, ProxyPeers: true})
	p.survive(outage{
		begin: func() {
			p.Peers.Isolate("c1")
			p.Peers.Isolate("c2")
			for _, c := range p.Coordinators {
				p.awaitReadiness(c.Server, http.StatusServiceUnavailable, "leader")
			}
			mentions(t, p.run(1, "status").Stdout, "none", "leader")
			p.run(1, "files")
		},
		end: func() {
			p.Peers.Heal("c1")
			p.Peers.Heal("c2")
		},
		readiness: "the coordinators", status: "leader",
	})
	p.quiet()
}
