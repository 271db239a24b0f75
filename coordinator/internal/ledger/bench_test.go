package ledger_test

import (
	"runtime"
	"testing"
)

// BenchmarkSmallFile is what each replica spends on one, and keeps of it.
func BenchmarkSmallFile(b *testing.B) {
	const batch = 100
	d, settings := newDriver(b), defaults()
	settings.MaxPaths = 2_000_000
	d.apply("", configure(settings))
	var entries [][]byte
	for first := 0; first < b.N; first += batch {
		entries = append(entries, d.smallFiles(first, batch)...)
	}
	b.ReportAllocs()
	b.ResetTimer()
	d.applyAll(entries)
	if s := d.ledger.Status(); s.Files.Published < int64(b.N) || s.QueuedEvents > 0 {
		b.Fatalf("%+v, and %d events", s.Files, s.QueuedEvents)
	}
	b.StopTimer()
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/float64(d.ledger.Status().Files.Published), "heap-B/path")
}
