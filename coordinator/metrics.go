package coordinator

import (
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/ledger"
)

// metrics answers from this node's own copy of the ledger, so that the figures
// outlast the leader. Nothing is labelled by file.
func (c *coordinator) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile("^/gc/heap/live:bytes$")})
	registry.MustRegister(collector{c}, c.deliveries, collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if c.standalone != nil {
		registry.MustRegister(c.standalone.worker.Metrics())
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func newDeliveryHistogram() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "chunkline_delivery_seconds",
		Help:    "Time from file.created to a generation's first publication. Each node has those that were published while it led.",
		Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 6 * 3600, 24 * 3600},
	})
}

type collector struct{ *coordinator }

// Describe names nothing, since which metrics there are depends on who leads.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var s api.Status
	var sources api.Sources
	var senders []api.Sender
	var unread bool
	c.replica.view(func(l *ledger.Ledger) {
		s, sources, senders, unread = l.Status(), l.Sources(), l.Senders(), l.Time().IsZero()
	})
	t := c.replica.leading()
	leading := t != nil
	if leading {
		s = c.leaderStatus(t)
	}
	_, leaderKnown := c.node.Leader()
	e := emitter(out)
	e.one(gauge, "coordinator_has_leader", "1 if this node knows a leader.", boolValue(leaderKnown))
	e.one(gauge, "coordinator_is_leader", "1 if this node leads.", boolValue(leading))
	e.one(gauge, "coordinator_term", "Raft's term, which rises with every election.", float64(c.node.Term()))
	if leading {
		e.one(gauge, "workers", "Workers heard from within a lease. Only the leader has it.", float64(len(s.Workers)))
		e.one(gauge, "problems", "Problems that the status lists. Only the leader has it.", float64(len(s.Problems)))
		e.one(gauge, "waiting_workers", "Workers that wait for Kafka or the store before they begin. Only the leader has it.", float64(len(s.WaitingWorkers)))
		e.one(gauge, "gone_workers", "Workers that have ceased without a clean stop, and are neither replaced nor acknowledged. Only the leader has it.", float64(len(s.GoneWorkers)))
		if s.Progress.State != api.NotKnown {
			e.one(gauge, "lag_records", "Records past the group's committed offsets. Only the leader has it, and only while it is known.", float64(s.Progress.Records))
		}
	}
	if unread {
		return // zeros would read as figures
	}

	e.each(gauge, "files", "Remembered paths, by the state of their newest generation.", "state", byLabel{
		"receiving": float64(s.Files.Receiving), "merging": float64(s.Files.Merging),
		"published": float64(s.Files.Published), "failed": float64(s.Files.Failed),
	})
	e.each(counter, "generations_total", "Generations that have ended, by outcome.", "outcome", byLabel{
		"published": float64(s.Totals.Published), "restored": float64(s.Totals.Restored),
		"superseded": float64(s.Totals.Superseded), "failed": float64(s.Totals.Failed),
	})
	e.one(counter, "files_cancelled_total", "Those of the failed generations that their senders gave up.", float64(s.Totals.Cancelled))
	e.one(counter, "published_bytes_total", "Bytes of the generations that were published or restored.", float64(s.Totals.Bytes))
	e.one(gauge, "stalled_seconds", "The longest that a generation has now gone without a chunk while the group had caught up.", s.StalledSeconds)
	e.one(gauge, "segments", "Segments in the staging area that the ledger knows.", float64(s.Segments))
	e.one(counter, "dead_letters_total", "Records that could not be used.", float64(s.DeadLetters))
	e.one(counter, "gaps_total", "Stretches of a partition that Kafka lost before they were read.", float64(s.Gaps))
	e.one(gauge, "open_gaps", "Gaps that are neither made good nor acknowledged.", float64(s.OpenGaps))
	e.one(counter, "replacements_total", "Files published over one from another sender.", float64(s.Replacements))
	e.one(counter, "kept_beside_files_total", "Files that were kept for good, beside the one that took their path.", float64(s.Kept.Beside.Files))
	e.one(counter, "kept_beside_bytes_total", "Bytes of the files that were kept for good.", float64(s.Kept.Beside.Bytes))
	e.one(gauge, "kept_version_files", "Files among the destination's kept versions.", float64(s.Kept.Versions.Files))
	e.one(gauge, "kept_version_bytes", "Bytes of the destination's kept versions.", float64(s.Kept.Versions.Bytes))
	e.one(gauge, "queued_events", "Events that have not reached Kafka yet.", float64(s.QueuedEvents))
	e.each(gauge, "executor_runs", "Executors' runs that are pending, and those of them that are failing.", "state", byLabel{
		"pending": float64(s.Runs.Pending), "failing": float64(s.Runs.Failing),
	})
	silence := byLabel{}
	for _, source := range sources.Sources {
		silence[source.Name] = max(0, time.Since(source.LastSeen).Seconds())
	}
	e.each(gauge, "source_silent_seconds", "Time since a record of the sender was last read.", "source", silence)
	silent := byLabel{}
	for _, sender := range senders {
		silent[sender.Name] = max(silent[sender.Name], boolValue(sender.Silent))
	}
	e.each(gauge, "watcher_silent", "1 if the heartbeats of a sender of that name have ceased without a clean stop.", "source", silent)
}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

// emitter sends the samples of one scrape.
type emitter chan<- prometheus.Metric

// byLabel is the samples of a metric, by the value of its only label.
type byLabel map[string]float64

func (e emitter) one(kind prometheus.ValueType, name, help string, value float64) {
	e <- prometheus.MustNewConstMetric(prometheus.NewDesc("chunkline_"+name, help, nil, nil), kind, value)
}

func (e emitter) each(kind prometheus.ValueType, name, help, label string, samples byLabel) {
	desc := prometheus.NewDesc("chunkline_"+name, help, []string{label}, nil)
	for labelValue, value := range samples {
		e <- prometheus.MustNewConstMetric(desc, kind, value, labelValue)
	}
}

func boolValue(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
