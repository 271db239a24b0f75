package main

import (
	"context"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
)

// These are what a sender comes to with its default settings.
const (
	chunkSize  = 1_044_480
	stripe     = 16
	batchSize  = 1_048_588
	buffers    = 32
	partitions = 12
)

func produce(ctx context.Context, topic, dir string, paths []string) error {
	client, err := connect(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(batchSize))
	if err != nil {
		return err
	}
	defer client.Close()

	free := make(chan []byte, buffers)
	for range buffers {
		free <- make([]byte, chunkSize)
	}
	for _, path := range paths {
		if err := send(ctx, client, free, dir, path); err != nil {
			return err
		}
	}
	return nil
}

func send(ctx context.Context, client *kgo.Client, free chan []byte, dir, path string) error {
	in, err := os.Open(filepath.Join(dir, path))
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	file := chunk.File{
		Generation: chunk.Generation{Path: path, Created: time.Now(), ID: "bare"},
		ChunkSize:  chunkSize, Size: info.Size(), Stripe: stripe,
	}
	var sum chunk.Sum
	sha := sha256.New()
	outcome := kgo.AbortingFirstErrPromise(client)
	for index := int64(0); sum.Size < file.Size; index++ {
		r := chunk.Record{File: file, Index: index, Value: (<-free)[:min(chunkSize, file.Size-sum.Size)]}
		if _, err := io.ReadFull(in, r.Value); err != nil {
			return err
		}
		r.CRC = chunk.Checksum(r.Value)
		sum.Add(r.CRC, int64(len(r.Value)))
		sha.Write(r.Value)
		if sum.Size == file.Size {
			r.Last, r.FileCRC, r.SHA256 = true, sum.CRC, sha.Sum(nil)
		}
		record := &kgo.Record{Partition: int32(index / stripe % partitions), Key: r.Key(), Value: r.Value}
		for _, h := range r.Headers() {
			record.Headers = append(record.Headers, kgo.RecordHeader(h))
		}
		promise := outcome.Promise()
		client.Produce(ctx, record, func(record *kgo.Record, err error) {
			free <- r.Value
			promise(record, err)
		})
	}
	if err := client.Flush(ctx); err != nil {
		return err
	}
	return outcome.Err()
}
