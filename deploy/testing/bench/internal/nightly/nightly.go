// Package nightly makes the files that people send as deltas, each as it is on two nights in a row.
package nightly

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"time"
)

// changes is how many places of a file differ on the second night.
const changes = 100

// Kind is one sort of file.
type Kind struct {
	Name, Title string
	// Write makes the file of the first night, of about the given size. With second it makes that of the second
	// night, out of the first's.
	Write func(ctx context.Context, name string, size int64, second bool) error
}

// Dump is a SQL dump.
var Dump = Kind{"dump.sql", "a SQL dump with 100 rows inserted", generated(writeDump)}

// Kinds are all that there are.
var Kinds = []Kind{
	Dump,
	{"orders.db", "a SQLite database with 100 rows updated and 100 added", writeDatabase},
	{"grown.tar", "a tar in which one file grew", generated(archive{}.write)},
	{"edited.tar", "a tar in which one file grew and 100 were edited", generated(archive{edits: changes}.write)},
	{"disk.img", "a disk image with 100 scattered writes", generated(writeImage)},
}

func generated(write func(out io.Writer, size int64, second bool) error) func(context.Context, string, int64, bool) error {
	return func(_ context.Context, name string, size int64, second bool) error {
		file, err := os.Create(name)
		if err != nil {
			return err
		}
		out := bufio.NewWriterSize(file, 1<<20)
		return errors.Join(write(out, size, second), out.Flush(), file.Close())
	}
}

// source yields the same content for the same seed.
type source struct {
	*rand.Rand
	bytes *rand.ChaCha8
}

func newSource(seed byte) source {
	return source{rand.New(rand.NewPCG(uint64(seed), 0)), rand.NewChaCha8([32]byte{seed})}
}

var words = func() (all []string) {
	s, syllables := newSource(0), strings.Fields("an ber co da el fi gor hu in ja ke lo mi nor op pra qu re sta ti ul ven wo xi yo zu")
	for range 4096 {
		var word string
		for range 2 + s.IntN(3) {
			word += syllables[s.IntN(len(syllables))]
		}
		all = append(all, word)
	}
	return all
}()

// word favours some words, as a language does.
func (s source) word() string { return words[s.IntN(1+s.IntN(len(words)))] }

// fill writes text, or one time in three bytes that cannot be compressed.
func (s source) fill(content []byte) {
	if s.IntN(3) == 0 {
		_, _ = s.bytes.Read(content) // it never fails
		return
	}
	for len(content) > 0 {
		content = content[copy(content, s.word()):]
		content = content[copy(content, " "):]
	}
}

// places returns n scattered offsets below size, and tells for each stretch in turn how many it holds.
func places(n int, size int64) (within func(from, to int64) int) {
	s, offsets := newSource(1), make([]int64, n)
	for i := range offsets {
		offsets[i] = s.Int64N(size)
	}
	return func(from, to int64) (count int) {
		for _, offset := range offsets {
			if from <= offset && offset < to {
				count++
			}
		}
		return count
	}
}

func (s source) row(dst []byte, id int) []byte {
	return fmt.Appendf(dst, "INSERT INTO orders VALUES (%d, '%s %s', '%s@%s.example', %d.%02d, '2026-%02d-%02d', '%016x', '%s %s %s');\n",
		id, s.word(), s.word(), s.word(), s.word(), s.IntN(5000), s.IntN(100), 1+s.IntN(12), 1+s.IntN(28), s.Uint64(), s.word(), s.word(), s.word())
}

func writeDump(out io.Writer, size int64, second bool) (err error) {
	old, added, inserts := newSource(2), newSource(3), places(changes, size)
	var rows []byte
	for id, at := 0, int64(0); at < size && err == nil; id += 2 {
		rows = old.row(rows[:0], id)
		end := at + int64(len(rows))
		for n := inserts(at, end); second && n > 0; n-- {
			rows = added.row(rows, id+1)
		}
		_, err = out.Write(rows)
		at = end
	}
	return err
}

func writeDatabase(ctx context.Context, name string, size int64, second bool) error {
	const (
		rowSize = 207 // with its share of the index and of the pages' free space
		insert  = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
INSERT INTO orders (customer, total, note) SELECT abs(random()) %% 1000000, abs(random()) %% 500000,
printf('order %%d of the spring catalogue, to be shipped by road to the usual address, with the references %%s and %%s', i, hex(randomblob(16)), hex(randomblob(20))) FROM n;`
	)
	rows := size / rowSize
	script := "PRAGMA journal_mode = OFF; CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, total INTEGER, note TEXT);" +
		fmt.Sprintf(insert, rows) + "CREATE INDEX by_customer ON orders (customer);"
	if second {
		script = fmt.Sprintf("UPDATE orders SET total = total + 1 WHERE id %% %d = 0;", rows/changes) + fmt.Sprintf(insert, changes)
	}
	if output, err := exec.CommandContext(ctx, "sqlite3", name, script).CombinedOutput(); err != nil {
		return fmt.Errorf("sqlite3: %w: %s", err, output)
	}
	return nil
}

// archive is a tar of files of up to 128 KiB. On the second night one has 10,000 more bytes, and some have a new line.
type archive struct{ edits int }

func (a archive) write(out io.Writer, size int64, second bool) error {
	old, added, edits := newSource(4), newSource(5), places(a.edits, size)
	w, buffer := tar.NewWriter(out), make([]byte, 128<<10)
	for i, at := 0, int64(0); at < size; i++ {
		content := buffer[:1+old.IntN(1+old.IntN(len(buffer)))]
		old.fill(content)
		end, modified, inserted := at+int64(len(content)), time.Date(2026, 1, 1, 0, 0, i, 0, time.UTC), 0
		place, length := len(content)/2, 80*edits(at, end)
		if at <= size/3 && size/3 < end {
			place, length = len(content), 10_000
		}
		if second && length > 0 {
			modified, inserted = modified.AddDate(0, 6, 0), length
		}
		extra := make([]byte, inserted)
		added.fill(extra)
		content = bytes.Join([][]byte{content[:place], content[place:]}, extra)
		if err := w.WriteHeader(&tar.Header{Name: fmt.Sprintf("project/%03d/%d", i/100, i), Size: int64(len(content)), Mode: 0o644, ModTime: modified}); err != nil {
			return err
		}
		if _, err := w.Write(content); err != nil {
			return err
		}
		at = end
	}
	return w.Close()
}

// writeImage makes extents of up to 1 MiB, of which a third are free and hold zeros. A write is of 4 to 16 KiB.
func writeImage(out io.Writer, size int64, second bool) (err error) {
	const block = 4 << 10
	old, added, writes, buffer := newSource(6), newSource(7), places(changes, size), make([]byte, 256*block)
	for at := int64(0); at < size && err == nil; {
		extent := buffer[:min(size-at, block*(1+old.Int64N(256)))]
		if clear(extent); old.IntN(3) > 0 {
			old.fill(extent)
		}
		for i := 0; second && i < len(extent); i += block {
			if writes(at+int64(i), at+int64(i+block)) > 0 {
				added.fill(extent[i:min(len(extent), i+block*(1+added.IntN(4)))])
			}
		}
		_, err = out.Write(extent)
		at += int64(len(extent))
	}
	return err
}
