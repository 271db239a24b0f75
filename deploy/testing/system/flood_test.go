package system

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func TestAFloodOfForgedRecordsStopsNoFile(t *testing.T) {
	const forged = 20_000
	p := start(t, rig.Config{})
	site, stranger := p.keygen("sign", "site"), p.keygen("sign", "stranger")
	worker := p.addWorker("--trust", p.trust("site"), "--memory", "32MiB")
	var records []*kgo.Record
	var honest []*rig.File
	for i := range forged {
		record := rig.NewFile(fmt.Sprint("site/", i), []byte("forged"), 10).All(int32(i % partitions))
		if i%10 == 0 { // these are answered, and can be retried
			record = p.signed(stranger, record)
		}
		records = append(records, record...)
		if i%(forged/4) == 0 {
			honest = append(honest, small(fmt.Sprint("site/", i)))
			records = append(records, p.signed(site, honest[len(honest)-1].All(int32(i%partitions)))...)
		}
	}
	p.stage(records)
	p.arrives(honest...)
	if s := p.status(); s.DeadLetters != forged || s.Files != (api.Counts{Published: int64(len(honest))}) {
		t.Errorf("there are %d dead letters and the files %+v", s.DeadLetters, s.Files)
	}
	p.awaitMetric(worker.Server, "chunkline_worker_memory_bytes", "", 0)
	checkPeak(t, worker.Process, 32)
}

// An empty header takes two bytes in Kafka, and forty in a worker.
func TestRecordsFullOfHeadersStopNoFile(t *testing.T) {
	p := start(t, rig.Config{})
	site := p.keygen("sign", "site")
	produce := func(codec kgo.CompressionCodec, records, headers int) *kgo.Record {
		t.Helper()
		client, err := p.KafkaClient(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(int32(2*headers+1000)))
		must(t, err)
		defer client.Close()
		forged := kgo.Record{Value: []byte("forged"), Headers: make([]kgo.RecordHeader, headers)}
		for range records {
			forged = kgo.Record{Value: forged.Value, Headers: forged.Headers}
			must(t, client.ProduceSync(p.ctx, &forged).FirstErr())
		}
		forged.Headers = nil
		return &forged
	}
	plain, compressed := produce(kgo.NoCompression(), 24, 450_000), produce(kgo.ZstdCompression(), 1, 5_000_000)
	honest := small("site/file")
	p.produce(p.signed(site, honest.All(0)))

	worker := p.addWorker("--trust", p.trust("site"))
	p.arrives(honest)
	mentions(t, p.letterFor(plain).Reason, "450000 headers")
	mentions(t, p.letterFor(compressed).Reason, "inflates to more than")
	checkPeak(t, worker.Process, 256)
}

// checkPeak checks a worker's peak memory against its budget in MiB.
func checkPeak(t *testing.T, worker *rig.Process, budget int64) {
	t.Helper()
	peak, err := worker.PeakMemory()
	if t.Logf("the worker's peak is %d MiB", peak>>20); err == nil && !rig.Racing() && peak > (budget+128)<<20 {
		t.Error("that is more than its budget and 128 MiB")
	}
}
