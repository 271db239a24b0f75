package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/kafka"
)

const (
	senderMemory = 64 // MiB, the default --memory
	// markEvery is the distance between the bytes of a sparse file that make its blocks differ.
	markEvery = 256 * kib
)

// measureDeltaMemory sends a sparse file of 100 GiB in full and then as a delta. Few disks hold a destination's
// copies of that, so the benchmark gives the receipts itself.
func measureDeltaMemory(ctx context.Context, s *site) error {
	return s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
		o, size := r.newOrigin(nil), s.scaled(100*gib)
		local := o.local("sparse.img")
		if err := errors.Join(os.Mkdir(o.dir, 0o755), writeSparse(local, size)); err != nil {
			return err
		}
		full, err := o.sendUnread(ctx, "A file of 100 GiB, in full", size)
		if err = errors.Join(err, overwrite(local, size/3, mib)); err != nil {
			return err
		}
		delta, err := o.sendUnread(ctx, "A file of 100 GiB, as a delta", size)
		if err != nil {
			return err
		}
		journal, err := os.Stat(filepath.Join(o.state, "send.db"))
		if err != nil {
			return err
		}
		r.sheet.Read(report.Target{What: "The sender's peak memory, a file of 100 GiB in full", Unit: " MiB"}, peakOf(full, "sender"))
		r.sheet.Read(most("The same as a delta", senderMemory, " MiB"), peakOf(delta, "sender"))
		r.sheet.Read(most("Its journal after both, of the file's size", 0.1, "%"), 100*float64(journal.Size())/float64(size))
		return nil
	})
}

func writeSparse(name string, size int64) error {
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	for at := int64(0); at < size && err == nil; at += markEvery {
		_, err = out.WriteAt(binary.LittleEndian.AppendUint64(nil, rand.Uint64()), at)
	}
	return errors.Join(err, out.Truncate(size), out.Close())
}

// sendUnread runs a sender with --delta, and says that the generation of its first record is published.
func (o *origin) sendUnread(ctx context.Context, name string, size int64) (report.Cost, error) {
	ends, err := o.Admin.ListEndOffsets(ctx, o.Topic)
	if err != nil {
		return report.Cost{}, err
	}
	client, err := o.KafkaClient(kgo.ConsumePartitions(ends.KOffsets()))
	if err != nil {
		return report.Cost{}, err
	}
	defer client.Close()
	return o.trial(ctx, name, withKafka, size, func(m *meter) error {
		sender, err := o.spawn("sender", o.chunkline, o.kafka.Env(), o.args("--delta")...)
		if err != nil {
			return err
		}
		fetches := client.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return err
		}
		raw := fetches.Records()[0]
		first, err := chunk.Decoder{Recipes: true}.Decode(kafka.HeadersOf(raw), raw.Value)
		if err != nil {
			return err
		}
		receipt, err := json.Marshal(event.New(event.TypePublished, "bench", event.Generation{Path: first.Path, ID: first.ID, Created: first.Created, Updated: time.Now()}))
		err = errors.Join(err, client.ProduceSync(ctx, &kgo.Record{Topic: o.Topic + ".events", Value: receipt}).FirstErr())
		return m.finish("sender", sender, err)
	})
}
