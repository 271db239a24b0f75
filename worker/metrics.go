package worker

import (
	"strconv"

	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"

	"github.com/prometheus/client_golang/prometheus"
)

// figures are a session's at one moment, for other goroutines to read.
type figures struct {
	stager.Stats
	leases  int
	earlier stager.Staged // by the sessions that have ended
	// expiring is the session's NearRetention.
	expiring map[record.Partition]int64
}

// staged returns what all sessions have staged.
func (f *figures) staged() stager.Staged {
	return stager.Staged{Parts: f.earlier.Parts + f.Staged.Parts, Segments: f.earlier.Segments + f.Staged.Segments, Whole: f.earlier.Whole + f.Staged.Whole}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("chunkline_worker_"+name, help, labels, nil)
}

var (
	ready         = describe("ready", "1 if nothing keeps the worker from working.")
	stagedBytes   = describe("staged_bytes_total", "Bytes of chunks that reached the store, as a part, in a segment or whole.", "way")
	memory        = describe("memory_bytes", "Memory taken by the records that are held.")
	memoryBudget  = describe("memory_budget_bytes", "The worker's --memory.")
	leaseCount    = describe("tasks", "Leases that the worker holds.")
	lag           = describe("lag_records", "Records past the committed offset. It is absent while Kafka does not say where the partition ends.", "topic", "partition")
	untrusted     = describe("untrusted_records_total", "Records read that no trusted sender has signed for their paths; under --trust-mode report they are accepted.")
	nearRetention = describe("records_near_retention", "Uncommitted records that have used 80% of the topic's retention, by age or by size.", "topic", "partition")
)

// Metrics returns the worker's Prometheus metrics.
func (w *Worker) Metrics() prometheus.Collector { return collector{w} }

type collector struct{ *Worker }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{ready, stagedBytes, memory, memoryBudget, leaseCount, lag, untrusted, nearRetention} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	f := c.figures.Load()
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	staged := func(way string, bytes int64) {
		out <- prometheus.MustNewConstMetric(stagedBytes, prometheus.CounterValue, float64(bytes), way)
	}
	gauge(ready, 1-int64(min(len(c.Problems()), 1)))
	gauge(memory, f.Memory)
	gauge(memoryBudget, c.config.Memory)
	gauge(leaseCount, int64(f.leases))
	staged("part", f.staged().Parts)
	staged("segment", f.staged().Segments)
	staged("whole", f.staged().Whole)
	var refused int64
	if trusted := c.opener.Trust; trusted != nil {
		refused = trusted.Untrusted()
	}
	out <- prometheus.MustNewConstMetric(untrusted, prometheus.CounterValue, float64(refused))
	for _, r := range f.Assigned {
		partition := strconv.Itoa(int(r.Number))
		if r.EndKnown {
			gauge(lag, r.Lag, r.Topic, partition)
		}
		if offset, known := f.expiring[r.Partition]; known {
			gauge(nearRetention, max(0, offset-r.Committed), r.Topic, partition)
		}
	}
}
