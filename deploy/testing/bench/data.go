package main

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/minio/crc64nvme"

	"chunkline/source/chunk"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	// What a sender comes to on a topic with Kafka's default limit.
	chunkSize    = 1_044_480
	stripeChunks = 16
	stripeSize   = stripeChunks * chunkSize

	defaultPartitions = 12
)

// file is test data. It is made chunk by chunk, once, and only its checksum is kept.
type file struct {
	chunk.File
	random cipher.Stream // nil for zeros
	made   chunk.Sum
}

// newFiles returns n files of random bytes.
func newFiles(n int, size, chunkSize int64) (files []*file) {
	for i := range n {
		block, err := aes.NewCipher([]byte(rand.Text()[:16]))
		if err != nil {
			panic(err) // the key has a legal length
		}
		generation := chunk.Generation{Path: fmt.Sprintf("%03d/%d-%06d.bin", i/1000, size, i), Created: time.Now().UTC(), ID: rand.Text()}
		files = append(files, &file{
			File:   chunk.File{Generation: generation, Size: size, ChunkSize: chunkSize, Stripe: chunk.StripeLength(chunkSize, size, 0)},
			random: cipher.NewCTR(block, make([]byte, aes.BlockSize)),
		})
	}
	return files
}

func (f *file) done() bool { return f.made.Size == f.Size }

// next makes the next chunk, in a buffer that has room for it.
func (f *file) next(buffer []byte) chunk.Record {
	r := chunk.Record{File: f.File, Index: f.made.Size / f.ChunkSize, Value: buffer[:min(f.ChunkSize, f.Size-f.made.Size)]}
	clear(r.Value)
	if f.random != nil {
		f.random.XORKeyStream(r.Value, r.Value)
	}
	r.CRC = chunk.Checksum(r.Value)
	f.made.Add(r.CRC, int64(len(r.Value)))
	if f.done() {
		r.Last, r.FileCRC = true, f.made.CRC
	}
	return r
}

func (f *file) compare(size int64, crc uint64) error {
	if size != f.Size || crc != f.made.CRC {
		return fmt.Errorf("%s arrived with %d bytes and CRC %016x, not %d and %016x", f.Path, size, crc, f.Size, f.made.CRC)
	}
	return nil
}

func totalSize(files []*file) (size int64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}

// folder is files on disk.
type folder struct {
	dir   string
	files []*file
}

func (s *site) newFolder(n int, size int64) (folder, error) {
	return s.writeFolder(newFiles(n, size, chunkSize))
}

func (s *site) writeFolder(files []*file) (folder, error) {
	f := folder{filepath.Join(s.dir, fmt.Sprintf("files-%d", files[0].Size)), files}
	buffer := make([]byte, chunkSize)
	for _, file := range f.files {
		if err := file.write(filepath.Join(f.dir, file.Path), buffer); err != nil {
			return f, err
		}
	}
	return f, nil
}

func (f *file) write(name string, buffer []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	for err == nil && !f.done() {
		_, err = out.Write(f.next(buffer).Value)
	}
	return errors.Join(err, out.Close())
}

func sumOf(name string) (chunk.Sum, error) {
	in, err := os.Open(name)
	if err != nil {
		return chunk.Sum{}, err
	}
	defer in.Close()
	crc := crc64nvme.New()
	size, err := io.Copy(crc, in)
	return chunk.Sum{CRC: crc.Sum64(), Size: size}, err
}

func sameFiles(original, copied string) error {
	want, err := sumOf(original)
	if err != nil {
		return err
	}
	got, err := sumOf(copied)
	if err == nil && got != want {
		return fmt.Errorf("%s differs from %s", copied, original)
	}
	return err
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
