package rig

import (
	"crypto/rand"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
)

// File is a generation with its content, to be produced record by record in any order.
type File struct {
	chunk.File
	Data []byte
}

// NewFile returns a generation of path that is created now.
func NewFile(path string, data []byte, chunkSize int64) *File {
	generation := chunk.Generation{Path: path, Created: time.Now().UTC(), ID: rand.Text()}
	return &File{chunk.File{Generation: generation, ChunkSize: chunkSize, Size: int64(len(data))}, data}
}

// Count is the number of chunks.
func (f *File) Count() int { return int(max(1, (int64(len(f.Data))+f.ChunkSize-1)/f.ChunkSize)) }

// Chunk returns one chunk, as a sender would make it.
func (f *File) Chunk(index int) chunk.Record {
	start := int64(index) * f.ChunkSize
	value := f.Data[start:min(start+f.ChunkSize, int64(len(f.Data)))]
	r := chunk.Record{File: f.File, Index: int64(index), Value: value, CRC: chunk.Checksum(value)}
	if index == f.Count()-1 {
		r.Last, r.FileCRC = true, chunk.Checksum(f.Data)
	}
	return r
}

// Records returns the chunks of the given indexes, for one partition.
func (f *File) Records(partition int32, indexes ...int) (records []*kgo.Record) {
	for _, index := range indexes {
		records = append(records, Record(partition, f.Chunk(index)))
	}
	return records
}

// All returns every chunk in order, for one partition.
func (f *File) All(partition int32) (records []*kgo.Record) {
	for index := range f.Count() {
		records = append(records, Record(partition, f.Chunk(index)))
	}
	return records
}
