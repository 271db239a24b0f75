package coordinator

import (
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"chunkline/coordinator/api"
	"chunkline/coordinator/ledger"
)

// metrics answers from this node's own copy of the ledger, so that the figures
// outlast the leader. Nothing is labelled by file.
func (c *coordinator) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile("^/gc/heap/live:bytes$")})
	registry.MustRegister(collector{c}, collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if c.standalone != nil {
		registry.MustRegister(c.standalone.worker.Metrics())
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("chunkline_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{gauge(name, help, labels...).desc, prometheus.CounterValue}
}

var (
	hasLeader      = gauge("coordinator_has_leader", "1 if this node knows a leader.")
	isLeader       = gauge("coordinator_is_leader", "1 if this node leads.")
	raftTerm       = gauge("coordinator_term", "Raft's term, which rises with every election.")
	files          = gauge("files", "Remembered paths, by the state of their newest generation.", "state")
	generations    = counter("generations_total", "Generations that have ended, by outcome.", "outcome")
	publishedBytes = counter("published_bytes_total", "Bytes of the generations that were published or restored.")
	stalled        = gauge("stalled_seconds", "The longest that a generation has now gone without a chunk while the group had caught up.")
	segments       = gauge("segments", "Segments in the staging area that the ledger knows.")
	deadLetters    = counter("dead_letters_total", "Records that could not be used.")
	gaps           = counter("gaps_total", "Stretches of a partition that Kafka lost before they were read.")
	replacements   = counter("replacements_total", "Files published over one from another sender.")
	queuedEvents   = gauge("queued_events", "Events that have not reached Kafka yet.")
	executorRuns   = gauge("executor_runs", "Executors' runs that are pending, and those of them that are failing.", "state")
	sourceSilence  = gauge("source_silent_seconds", "Time since a record of the sender was last read.", "source")
	workers        = gauge("workers", "Workers heard from within a lease. Only the leader has it.")
	problems       = gauge("problems", "Problems that the status lists. Only the leader has it.")
)

type collector struct{ *coordinator }

// Describe names nothing, since which metrics there are depends on who leads.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	emit := func(m metric, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
	}
	var s api.Status
	var sources api.Sources
	var leading bool
	c.replica.with(func(l *ledger.Ledger) {
		s, sources = l.Status(), l.Sources()
		if leading = c.replica.term != nil; leading {
			s.Workers = c.replica.term.leader.Workers(l)
		}
	})
	_, led := c.node.Leader()
	emit(hasLeader, truth(led))
	emit(isLeader, truth(leading))
	emit(raftTerm, float64(c.node.Term()))
	if leading {
		emit(workers, float64(len(s.Workers)))
		emit(problems, float64(len(problemsOf(s))))
	}

	emit(files, float64(s.Files.Receiving), "receiving")
	emit(files, float64(s.Files.Merging), "merging")
	emit(files, float64(s.Files.Published), "published")
	emit(files, float64(s.Files.Failed), "failed")
	emit(generations, float64(s.Totals.Published), "published")
	emit(generations, float64(s.Totals.Restored), "restored")
	emit(generations, float64(s.Totals.Superseded), "superseded")
	emit(generations, float64(s.Totals.Failed), "failed")
	emit(publishedBytes, float64(s.Totals.Bytes))
	emit(stalled, s.StalledSeconds)
	emit(segments, float64(s.Segments))
	emit(deadLetters, float64(s.DeadLetters))
	emit(gaps, float64(s.Gaps))
	emit(replacements, float64(s.Replacements))
	emit(queuedEvents, float64(s.QueuedEvents))
	emit(executorRuns, float64(s.Runs.Pending), "pending")
	emit(executorRuns, float64(s.Runs.Failing), "failing")
	for _, source := range sources.Sources {
		emit(sourceSilence, max(0, time.Since(source.LastSeen).Seconds()), source.Name)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
