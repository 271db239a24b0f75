package main

import (
	"context"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"chunkline/source"
)

// observeSender hooks into cfg, and returns a sender's problems and metrics.
func observeSender(cfg *source.Config) (problems func() []string, metrics []prometheus.Collector) {
	files := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "chunkline_sender_files_total", Help: "Files that Kafka has all chunks of, or that could not be sent.",
	}, []string{"result"})
	sent, failed := files.WithLabelValues("sent"), files.WithLabelValues("failed")
	bytes := prometheus.NewCounter(prometheus.CounterOpts{Name: "chunkline_sender_bytes_total", Help: "Bytes of the files that were sent."})

	var connected atomic.Bool
	prepare, onResult := cfg.Prepare, cfg.OnResult
	cfg.Prepare = func(ctx context.Context) error {
		err := prepare(ctx)
		connected.Store(err == nil)
		return err
	}
	cfg.OnResult = func(r source.Result) {
		if onResult(r); r.Err != nil {
			failed.Inc()
		} else if !r.Asked {
			sent.Inc()
			bytes.Add(float64(r.Size))
		}
	}
	return func() []string {
		if !connected.Load() {
			return []string{"Kafka has not been reached yet"}
		}
		return nil
	}, []prometheus.Collector{files, bytes}
}
