package system

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

// Without signing anyone may write to the topic. A writer who guesses an encrypted file right must get the same
// answers as one who guesses wrong.
func TestWritingToTheTopicTellsNothingAboutAnEncryptedFile(t *testing.T) {
	p := start(t, rig.Config{})
	key := p.keygen("encrypt", "site")
	p.addWorker("--decrypt-key", key+".key")
	public, err := envelope.ReadEncryptionKey(key + ".pub")
	must(t, err)
	encrypter, err := envelope.NewEncrypter(public)
	must(t, err)
	encrypted := func(c chunk.Record) *kgo.Record {
		dataKey, err := encrypter.NewDataKey(c.Generation)
		must(t, err)
		c.Value = append([]byte(nil), c.Value...)
		headers, value := dataKey.Encrypt(&c, false)
		r := &kgo.Record{Value: value}
		for _, h := range headers {
			r.Headers = append(r.Headers, kgo.RecordHeader(h))
		}
		return r
	}

	const chunkSize = 4096
	dir, secret := t.TempDir(), random(2*chunkSize)
	send := func() rig.Result {
		writeFile(t, dir, "salaries", secret)
		return p.run(0, "send", "--delta", "--encrypt-to", key+".pub", "--chunk-size", fmt.Sprint(chunkSize), "--state-dir", filepath.Join(p.Dir, "sender"), dir)
	}
	send()
	victim := p.arrivesAt("salaries", secret)
	base := chunk.Generation{Path: victim.Path, Created: victim.Created, ID: victim.ID}

	// guessByReference refers to the file's first bytes with their right hash.
	guessByReference := func(size int64) {
		t.Helper()
		guess := rig.NewFile(base.Path, secret, size)
		sum := sha256.Sum256(secret[:size])
		reference := chunk.Record{File: guess.File, Base: &base, BaseSecret: chunk.NewSecret(), Value: sum[:], CRC: chunk.Checksum(sum[:])}
		p.produce([]*kgo.Record{encrypted(reference)})
		p.fails(guess, "not the one that this delta refers to")
	}
	guessByReference(chunkSize)

	// After the ledger is lost, the writer describes the generation first, with chunks of one byte.
	p.finished()
	p.wipe(p.Coordinators[0])
	forged := &rig.File{File: chunk.File{Generation: base, ChunkSize: 1, Size: int64(len(secret))}, Data: secret}
	forged.Secret = chunk.NewSecret()
	p.produce(forged.Records(0, 0), []*kgo.Record{encrypted(forged.Chunk(0))})
	p.awaitStatus("two dead letters", func(s api.Status) bool { return s.DeadLetters == 2 })
	if file, err := p.API.File(p.ctx, base.Path); err == nil {
		t.Errorf("the forged records have described the file: %+v", file)
	}
	guessByReference(1)
	p.keepsSecret(victim.CRC64, victim.SHA256)

	// Its real sender can still refer to it.
	secret[0]++
	mentions(t, send().Stdout, "unchanged and left out")
	p.holds(base.Path, secret)
}
