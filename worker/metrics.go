package worker

import (
	"strconv"
	"sync"

	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"

	"github.com/prometheus/client_golang/prometheus"
)

// latestStats holds the session's latest figures, for other goroutines to read.
type latestStats struct {
	mu      sync.Mutex
	stats   stager.Stats
	leases  int
	earlier stager.Staged // by the sessions that have ended
	// expiring holds, for each partition, the offset below which records are near
	// the end of their retention.
	expiring map[record.Partition]int64
}

func (f *latestStats) set(stats stager.Stats, leases int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stats, f.leases = stats, leases
}

func (f *latestStats) setNearRetention(expiring map[record.Partition]int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.expiring = expiring
}

func (f *latestStats) nearRetention() map[record.Partition]int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.expiring
}

func (f *latestStats) endSession(last stager.Stats) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.earlier.Parts += last.Staged.Parts
	f.earlier.Segments += last.Staged.Segments
	f.earlier.Whole += last.Staged.Whole
	f.stats, f.leases = stager.Stats{}, 0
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
	lag           = describe("lag_records", "Records past the committed offset.", "topic", "partition")
	untrusted     = describe("untrusted_records_total", "Records read that no trusted sender has signed for their paths; under --trust-mode report they are accepted.")
	nearRetention = describe("records_near_retention", "Uncommitted records that have used 80% of the topic's retention time.", "topic", "partition")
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
	f := &c.stats
	f.mu.Lock()
	stats, leases, earlier, expiring := f.stats, f.leases, f.earlier, f.expiring
	f.mu.Unlock()

	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	staged := func(way string, bytes int64) {
		out <- prometheus.MustNewConstMetric(stagedBytes, prometheus.CounterValue, float64(bytes), way)
	}
	gauge(ready, 1-int64(min(len(c.Problems()), 1)))
	gauge(memory, stats.Memory)
	gauge(memoryBudget, c.config.Memory)
	gauge(leaseCount, int64(leases))
	staged("part", earlier.Parts+stats.Staged.Parts)
	staged("segment", earlier.Segments+stats.Staged.Segments)
	staged("whole", earlier.Whole+stats.Staged.Whole)
	var refused int64
	if trusted := c.opener.Trust; trusted != nil {
		refused = trusted.Untrusted()
	}
	out <- prometheus.MustNewConstMetric(untrusted, prometheus.CounterValue, float64(refused))
	for _, r := range stats.Assigned {
		partition := strconv.Itoa(int(r.Number))
		gauge(lag, r.Lag, r.Topic, partition)
		if offset, known := expiring[r.Partition]; known {
			gauge(nearRetention, max(0, offset-r.Committed), r.Topic, partition)
		}
	}
}
