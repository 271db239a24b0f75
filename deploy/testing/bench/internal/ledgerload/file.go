package ledgerload

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

const (
	topic     = "chunkline"
	fileSize  = 4 << 10
	chunkSize = 1_000_000
	cameras   = 1000
)

// path names the nth file, in 60 bytes. Each file goes to another of many folders than the last,
// so that paths do not reach the ledger in order.
func path(n int64) string {
	return fmt.Sprintf("site-north/camera-%04d/2026/03/14/frames/frame-%09d.jpg", n*617%cameras, n)
}

// report describes the nth file as a worker does one from "chunkline send".
func report(n int64, partition int32, offset int64) *wire.Report {
	digest, now := sha256.Sum256(binary.AppendVarint(nil, n)), time.Now()
	crc := binary.LittleEndian.Uint64(digest[:])
	file := wire.NewFile(&chunk.Record{
		File: chunk.File{
			Generation: chunk.Generation{Path: path(n), Created: now, ID: rand.Text()},
			ChunkSize:  chunkSize, Size: fileSize, Stripe: chunk.StripeLength(chunkSize, fileSize, 0),
			Source: "ingest-host-01", ModTime: now.Add(-time.Minute), Mode: new(fs.FileMode(0o644)),
		},
		Last: true, FileCRC: crc, SHA256: digest[:],
	})
	origin := &wire.Origin{Topic: topic, Partition: partition, First: offset, Last: offset}
	return &wire.Report{File: file, Extents: []*wire.Extent{{Crcs: []uint64{crc}, Origin: origin}}}
}
