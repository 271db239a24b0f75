package system

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

// dumps returns a SQL dump of about 5 MiB, and the same with 20 rows inserted all over it.
func dumps() (first, second []byte) {
	for id, noise := range slices.Collect(slices.Chunk(random(3<<19), 24)) {
		row := fmt.Appendf(nil, "INSERT INTO orders VALUES (%d, '%x');\n", id, noise)
		first, second = append(first, row...), append(second, row...)
		if id%3300 == 0 {
			second = fmt.Appendf(second, "INSERT INTO orders VALUES (-%d, 'new');\n", id)
		}
	}
	return first, second
}

// savesMost checks that a call puts under 2% of a file into Kafka, before any compression of batches.
func (p *pipeline) savesMost(what string, data []byte, send func()) {
	p.t.Helper()
	if size := p.bytesProduced(send); size > len(data)/50 {
		p.t.Errorf("%s of %d bytes put %d into Kafka", what, len(data), size)
	}
}

func TestDumpsGoAsSealedDeltasFromACommand(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	site, key := p.keygen("sign", "site"), p.keygen("encrypt", "key")
	p.addWorker("--trust", p.trust("site"), "--decrypt-key", key+".key")
	must(t, p.AwaitWorkers(p.ctx, 1))
	dir := t.TempDir()
	first, second := dumps()
	send := func(status int, name string, data []byte) rig.Result {
		writeFile(t, dir, "dump", data)
		result := p.run(status, "send", "--delta", "--state-dir", filepath.Join(p.Dir, "sender"), "--prefix", "site", "--sign-key", site+".key",
			"--encrypt-to", key+".pub", "--name", name, "--exec", "--", "/bin/cat", filepath.Join(dir, "dump"))
		if status == 0 {
			p.holds("site/"+name, data)
		}
		return result
	}
	send(0, "2026-01-01.sql", first)
	p.savesMost("a dump with insertions", second, func() { send(0, "2026-01-02.sql", second) })

	for _, name := range []string{"2026-01-01.sql", "2026-01-02.sql"} {
		must(t, os.Remove(filepath.Join(p.Directory, "site", name)))
	}
	mentions(t, send(1, "2026-01-03.sql", second).Stderr, "not the one that this delta refers to", "run the command again")
	send(0, "2026-01-04.sql", second)
	p.savesMost("the next dump", first, func() { send(0, "2026-01-04.sql", first) })
}

func TestMovedFilesGoAsDeltasAlsoToASiteWithABacklog(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	dir, files := t.TempDir(), map[string][]byte{}
	first, second := dumps()
	send := func() {
		p.run(0, "send", "--delta", "--changed", "--last", "_SUCCESS", "--state-dir", filepath.Join(p.Dir, "sender"), dir)
		for name, data := range files {
			p.holds(name, data)
		}
	}
	put := func(name string, data []byte) {
		writeFile(t, dir, name, data)
		files[name] = data
	}
	older, image := random(2<<20), random(2<<20)
	put("log", first)
	put("log.1", older)
	put("image", image)
	send()

	put("log.2", older)
	put("log.1", second)
	put("log", []byte("begun\n"))
	must(t, os.Remove(filepath.Join(dir, "image")))
	put("archive/renamed", image)
	put("_SUCCESS", []byte("done\n"))
	p.savesMost("a rotation and a rename", second, send)

	// No sender is left to help this site.
	late := t.TempDir()
	p.startReceiver(late)
	for name, data := range files {
		p.awaitFile(late, name, data)
	}
}

func TestAFalseMatchIsNeverPublished(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Directory: true})
	dir, data := t.TempDir(), random(100_000)
	send := func() rig.Result {
		writeFile(t, dir, "f", data)
		result := p.run(0, "send", "--delta", "--state-dir", filepath.Join(p.Dir, "sender"), dir)
		p.holds("f", data)
		return result
	}
	send()
	// Adding the CRC's own polynomial changes the sum of no block, chunk or file.
	const polynomial uint64 = 0x34d926535897936b
	old := bytes.Clone(data)
	for i, b := range append(binary.LittleEndian.AppendUint64(nil, polynomial), 1) {
		data[5000+i] ^= b
	}
	if chunk.Checksum(data) != chunk.Checksum(old) {
		t.Fatal("the two versions have different CRCs")
	}
	mentions(t, send().Stderr, "sending the file in full")
}
