package sender

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"chunkline/source"
)

// Instrument wraps the callbacks in cfg, and returns the sender's readiness check and metrics.
func Instrument(cfg *source.WatchConfig) (problems func() []string, metrics []prometheus.Collector) {
	problems = readiness(cfg)
	ready := gauge("chunkline_sender_ready", "1 if the watcher reaches Kafka and can read its directory.", func() float64 {
		if len(problems()) > 0 {
			return 0
		}
		return 1
	})
	return problems, append(append(resultMetrics(cfg), backlogMetrics(cfg)...), siteMetrics(cfg), ready)
}

func readiness(cfg *source.WatchConfig) func() []string {
	var prepared atomic.Bool
	var found atomic.Pointer[[]string]
	prepare := cfg.Prepare
	cfg.Prepare = func(ctx context.Context) error {
		err := prepare(ctx)
		prepared.Store(err == nil)
		return err
	}
	cfg.OnProblems = func(problems []string) { found.Store(&problems) }
	return func() []string {
		problems := found.Load()
		if problems == nil || len(*problems) == 0 && !prepared.Load() {
			return []string{"Kafka has not been reached yet"}
		}
		return *problems
	}
}

func resultMetrics(cfg *source.WatchConfig) []prometheus.Collector {
	files := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "chunkline_sender_files_total", Help: "Files that Kafka has all chunks of, or that could not be sent.",
	}, []string{"result"})
	sent, failed := files.WithLabelValues("sent"), files.WithLabelValues("failed")
	sentBytes := prometheus.NewCounter(prometheus.CounterOpts{Name: "chunkline_sender_bytes_total", Help: "Bytes of the files that were sent."})
	omitted := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "chunkline_sender_omitted_bytes_total", Help: "Bytes of the sent files that --delta left out, because they were unchanged.",
	})
	onResult := cfg.OnResult
	cfg.OnResult = func(r source.Result) {
		if onResult(r); r.Err != nil {
			failed.Inc()
		} else if !r.Asked && r.To == nil {
			sent.Inc()
			sentBytes.Add(float64(r.Size))
			omitted.Add(float64(r.Omitted))
		}
	}
	return []prometheus.Collector{files, sentBytes, omitted}
}

func backlogMetrics(cfg *source.WatchConfig) []prometheus.Collector {
	waiting := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "chunkline_sender_waiting_files", Help: "Files that have long been kept waiting, because they keep changing, their last version has no receipt, or they are markers.",
	})
	cfg.OnWaiting = func(files int) { waiting.Set(float64(files)) }

	var backlog atomic.Pointer[source.Backlog]
	backlog.Store(&source.Backlog{})
	cfg.OnBacklog = func(b source.Backlog) { backlog.Store(&b) }
	return []prometheus.Collector{
		waiting,
		gauge("chunkline_sender_backlog_files", "Files whose latest content Kafka does not have in full.", func() float64 { return float64(backlog.Load().Files) }),
		gauge("chunkline_sender_backlog_bytes", "Bytes of the files in the backlog.", func() float64 { return float64(backlog.Load().Bytes) }),
		gauge("chunkline_sender_backlog_oldest_seconds", "How long the oldest file in the backlog has waited, or 0.", func() float64 {
			if oldest := backlog.Load().Oldest; !oldest.IsZero() {
				return time.Since(oldest).Seconds()
			}
			return 0
		}),
	}
}

func gauge(name, help string, value func() float64) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
}
