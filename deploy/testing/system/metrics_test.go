package system

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

type scrape map[string]*dto.MetricFamily

func (p *pipeline) scrape(server rig.Server) (scrape, error) {
	_, body, err := server.Get(p.ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(strings.NewReader(body))
}

// sum adds up a metric's series that have the given label value, or with "" all.
func (s scrape) sum(name, value string) (sum float64) {
	for _, m := range s[name].GetMetric() {
		if value == "" || slices.ContainsFunc(m.Label, func(l *dto.LabelPair) bool { return l.GetValue() == value }) {
			sum += m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return sum
}

func (p *pipeline) awaitMetric(server rig.Server, name, label string, want int) (s scrape) {
	p.t.Helper()
	p.await(fmt.Sprintf("%s{%s} to be %d", name, label, want), func() (err error) {
		if s, err = p.scrape(server); err == nil && (s[name] == nil || s.sum(name, label) != float64(want)) {
			return fmt.Errorf("it is %v", s[name])
		}
		return err
	})
	return s
}

// rows describes the metrics as the reference does.
func (s scrape) rows(role string) (rows []string) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if family := s[name]; strings.HasPrefix(name, "chunkline_") {
			var labels []string
			for _, l := range family.Metric[0].Label {
				labels = append(labels, "`"+l.GetName()+"`")
			}
			rows = append(rows, fmt.Sprintf("| `%s` | %s | %s | %s | %s |", name, role, strings.ToLower(family.GetType().String()), strings.Join(labels, ", "), family.GetHelp()))
		}
	}
	return rows
}

func TestMetricsAreTrueAndAllInTheReference(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	coordinator, worker := p.leader().Server, p.Workers()[0].Server
	address, err := services.FreeAddr()
	must(t, err)
	inbox, watcher := t.TempDir(), rig.Server{URL: "http://" + address}
	writeFile(t, inbox, "watched", random(700))
	_, err = p.StartSender("watcher", "watch", inbox, "--listen", address, "--min-age", "0s")
	must(t, err)
	broken := small("broken").Records(0, 0)
	broken[0].Value = []byte("damaged")
	p.produce(broken, small("partial").Records(1, 0))
	p.beatAs("north")

	p.await("the heartbeat to be read", func() error {
		s, err := p.scrape(coordinator)
		if err == nil && s["chunkline_watcher_silent"] == nil {
			return errors.New("not yet")
		}
		return err
	})
	p.awaitMetric(coordinator, "chunkline_published_bytes_total", "", 700)
	p.awaitMetric(coordinator, "chunkline_dead_letters_total", "", 1)
	p.awaitMetric(coordinator, "chunkline_generations_total", "failed", 1)
	p.awaitMetric(coordinator, "chunkline_files", "receiving", 1)
	p.awaitMetric(worker, "chunkline_worker_staged_bytes_total", "whole", 700)
	p.awaitMetric(worker, "chunkline_worker_staged_bytes_total", "segment", 1000)
	p.awaitMetric(worker, "chunkline_worker_lag_records", "", 0)
	p.awaitReadiness(watcher, 200, "ok")
	p.awaitMetric(watcher, "chunkline_sender_site_lacking_files", p.Group, 0)
	served := slices.Concat(
		p.awaitMetric(coordinator, "chunkline_lag_records", "", 0).rows("coordinator"),
		p.awaitMetric(worker, "chunkline_worker_records_near_retention", "", 0).rows("worker"),
		p.awaitMetric(watcher, "chunkline_sender_bytes_total", "", 700).rows("watch"))

	page, err := os.ReadFile("../../../docs/reference/metrics.md")
	must(t, err)
	documented := slices.DeleteFunc(strings.Split(string(page), "\n"), func(line string) bool { return !strings.HasPrefix(line, "| `chunkline_") })
	slices.Sort(served)
	if slices.Sort(documented); !slices.Equal(served, documented) {
		t.Errorf("the reference should list:\n%s", strings.Join(served, "\n"))
	}
}

// Under at-least-once an unfinished file keeps its records uncommitted.
func TestRecordsNearRetentionAreCounted(t *testing.T) {
	p := start(t, rig.Config{WorkerFlags: []string{"--guarantee", "at-least-once"}})
	altered, err := p.Admin.AlterTopicConfigs(p.ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("600000")}}, p.Topic)
	must(t, errors.Join(err, altered[0].Err))
	p.await("the topic's new retention", func() error {
		configs, err := p.Admin.DescribeTopicConfigs(p.ctx, p.Topic)
		if err == nil && !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.MaybeValue() == "600000" }) {
			return errors.New("not yet")
		}
		return err
	})
	records := small("partial").Records(0, 0, 1)
	records[0].Timestamp = time.Now().Add(-9 * time.Minute)
	p.produce(records[:1])
	p.produce(records[1:])
	worker := p.addWorker().Server
	p.awaitMetric(worker, "chunkline_worker_lag_records", "", 2)
	p.awaitMetric(worker, "chunkline_worker_records_near_retention", "", 1)
}

// The worker has read these records and cannot commit them, which is where two ways of counting would differ.
func TestBacklogHasOneLagFigure(t *testing.T) {
	const backlog = 7
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	p.deliver(small("before"))
	p.caughtUp()
	gate := p.hold(faults.OpPut, "held")
	p.produce(rig.NewFile("held", random(backlog*1000), 1000).All(0))
	p.awaitHeld(gate)

	agree := func(want int) {
		t.Helper()
		p.awaitMetric(p.Workers()[0].Server, "chunkline_worker_lag_records", "", want)
		p.awaitStatus(fmt.Sprint("a lag of ", want), func(s api.Status) bool {
			return len(s.Workers) == 1 && s.Workers[0].Lag == int64(want) && s.Workers[0].Partitions[0].Lag == int64(want)
		})
		if lag, err := p.Lag(p.ctx); err != nil || lag != int64(want) {
			t.Errorf("Kafka gives the group a lag of %d, want %d (error: %v)", lag, want, err)
		}
	}
	agree(backlog)
	p.release(gate)
	p.caughtUp()
	agree(0)
}
