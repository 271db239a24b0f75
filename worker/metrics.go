package worker

import (
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"chunkline/worker/internal/engine"
)

// figures is the engine's latest word, for other goroutines to read.
type figures struct {
	mu      sync.Mutex
	stats   engine.Stats
	earlier engine.Staged // by the sessions that have ended
	// aging holds, for each partition, the offset below which records are near
	// the end of their retention.
	aging map[engine.Partition]int64
}

func (f *figures) set(stats engine.Stats) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stats = stats
}

func (f *figures) setAging(aging map[engine.Partition]int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.aging = aging
}

func (f *figures) endSession(last engine.Stats) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.earlier.Parts += last.Staged.Parts
	f.earlier.Segments += last.Staged.Segments
	f.earlier.Whole += last.Staged.Whole
	f.stats = engine.Stats{}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("chunkline_worker_"+name, help, labels, nil)
}

var (
	ready         = describe("ready", "1 if nothing keeps the worker from working.")
	stagedBytes   = describe("staged_bytes_total", "Bytes of chunks that reached the store, as a part, in a segment or whole.", "way")
	memory        = describe("memory_bytes", "Memory taken by the records that are held.")
	memoryBudget  = describe("memory_budget_bytes", "The worker's --memory.")
	tasks         = describe("tasks", "Leases that the worker holds.")
	lag           = describe("lag_records", "Records past the committed offset.", "topic", "partition")
	nearRetention = describe("records_near_retention", "Uncommitted records that have used 80% of the topic's retention time.", "topic", "partition")
)

// Metrics returns the worker's Prometheus metrics.
func (w *Worker) Metrics() prometheus.Collector { return collector{w} }

type collector struct{ *Worker }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{ready, stagedBytes, memory, memoryBudget, tasks, lag, nearRetention} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	f := &c.figures
	f.mu.Lock()
	stats, earlier, aging := f.stats, f.earlier, f.aging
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
	gauge(tasks, int64(stats.Tasks))
	staged("part", earlier.Parts+stats.Staged.Parts)
	staged("segment", earlier.Segments+stats.Staged.Segments)
	staged("whole", earlier.Whole+stats.Staged.Whole)
	for _, r := range stats.Readings {
		partition := strconv.Itoa(int(r.Number))
		gauge(lag, r.Lag(), r.Topic, partition)
		if offset, known := aging[r.Partition]; known {
			gauge(nearRetention, max(0, offset-r.Committed), r.Topic, partition)
		}
	}
}
