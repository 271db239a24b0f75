package system

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

const (
	recipeChunk = 64 << 10
	baseDiffers = "the file at the destination is not the one that this delta refers to"
)

// provable returns a file whose sender can prove that it sent it.
func provable(path string, data []byte, sealed bool) *rig.File {
	f := rig.NewFile(path, data, recipeChunk)
	f.Secret = chunk.NewSecret()
	f.ID = f.Secret.ID(sealed)
	return f
}

// recipeOf returns all of f as one recipe.
func recipeOf(f, base *rig.File, copies func(offset, size int64) []chunk.Copy) chunk.Record {
	r := f.Chunk(f.Count() - 1)
	r.Index, r.Count, r.Base, r.BaseSecret, r.Value = 0, int64(f.Count()), &base.Generation, base.Secret, nil
	for offset := int64(0); offset < f.Size; offset += f.ChunkSize {
		data := f.Data[offset:min(offset+f.ChunkSize, f.Size)]
		r.Value = chunk.AppendFormula(r.Value, data, sha256.Sum256(data), copies(offset, int64(len(data))))
	}
	r.CRC = chunk.Checksum(r.Value)
	return r
}

// prepended returns a file that is base after a few more bytes, and its recipe.
func prepended(path string, base *rig.File, sealed bool) (*rig.File, chunk.Record) {
	const inserted = 7
	f := provable(path, append(random(inserted), base.Data...), sealed)
	return f, recipeOf(f, base, func(offset, size int64) []chunk.Copy {
		at := max(0, inserted-offset)
		return []chunk.Copy{{At: at, From: offset + at - inserted, Size: size - at}}
	})
}

func (p *pipeline) produceOne(r chunk.Record) { p.produce([]*kgo.Record{rig.Record(0, r)}) }

func TestARecipeFindsItsBaseInAnyOrder(t *testing.T) {
	atEachDestination(t, nil, func(_ *testing.T, p *pipeline) {
		// A log is rotated. The new file of its name is published before the site hears of the old one.
		old := provable("app.log", random(3*recipeChunk+5), false)
		rotated, recipe := prepended("app.log.1", old, false)
		fresh := provable("app.log", random(100), false)
		fresh.Spares = true
		p.deliver(fresh)
		p.produce(old.All(1))
		p.produceOne(recipe)
		p.arrives(rotated, fresh)

		// A recipe is read before its base, which is itself a recipe.
		second, ofSecond := prepended("app.log.1", rotated, false)
		third, ofThird := prepended("app.log.2", second, false)
		p.produce([]*kgo.Record{rig.Record(0, ofThird), rig.Record(0, ofSecond)})
		p.arrives(second, third)

		lacking, recipe := prepended("copy", provable("never sent", random(100), false), false)
		p.produceOne(recipe)
		if failed := p.reaches(lacking, api.Failed); failed.Reason != baseDiffers || !failed.Resendable {
			p.t.Errorf("got %+v", failed)
		}
	})
}

func TestAHostileRecipeFailsAlone(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	worker := p.addWorker()
	base := provable("base", random(4<<20), false)
	p.deliver(base)

	// formula has a sum that no chunk has, and copies of one size from each of the offsets.
	formula := func(size int64, offsets ...int64) []byte {
		value := make([]byte, sha256.Size)
		for _, offset := range offsets {
			value = binary.AppendUvarint(binary.AppendUvarint(append(value, 0), uint64(size)), uint64(offset))
		}
		return value
	}
	scattered := make([]int64, 128)
	for i := range scattered {
		scattered[i] = int64(i*5%8) << 19
	}
	hostile := map[*rig.File]string{}
	for name, c := range map[string]struct {
		chunkSize, count int64
		formula          []byte
		reason           string
	}{
		"huge":         {4 << 20, chunk.MaxReference, formula(4<<20, 0), baseDiffers},
		"overlapping":  {1 << 20, 16, formula(512, make([]int64, 2048)...), baseDiffers},
		"scattered":    {recipeChunk, 150, formula(512, scattered...), baseDiffers},
		"out of range": {recipeChunk, 1, formula(recipeChunk, 1<<40), baseDiffers},
		"tiny":         {4096, 1, formula(1, make([]int64, 4096)...), "more copies than"},
		"cut short":    {4096, 1, formula(4095, 0), "is cut short"},
	} {
		f := rig.NewFile(name, nil, c.chunkSize)
		f.Size, hostile[f] = c.chunkSize*c.count, c.reason
		value := bytes.Repeat(c.formula, int(c.count))
		p.produceOne(chunk.Record{File: f.File, Base: &base.Generation, BaseSecret: base.Secret, Count: c.count, Value: value, CRC: chunk.Checksum(value), Last: true})
	}

	// A recipe that is right arrives, however scattered it is.
	shuffled := provable("shuffled", nil, false)
	var copies []chunk.Copy
	for _, from := range slices.Repeat(scattered, 140) {
		copies = append(copies, chunk.Copy{At: int64(len(shuffled.Data)) % recipeChunk, From: from, Size: 512})
		shuffled.Data = append(shuffled.Data, base.Data[from:from+512]...)
	}
	shuffled.Size = int64(len(shuffled.Data))
	p.produceOne(recipeOf(shuffled, base, func(offset, _ int64) []chunk.Copy { return copies[offset/512:][:len(scattered)] }))
	p.deliver(small("bystander"))
	p.arrives(shuffled)
	for f, reason := range hostile {
		p.fails(f, reason)
		p.absent(f)
	}
	if measuresMemory {
		peak, err := worker.PeakMemory()
		must(t, err)
		p.withinMemory(worker.Name, peak, workerMemory)
	}
	for _, letter := range p.everything(p.DeadTopic) {
		if bytes.Contains(letter.Value, []byte(hex.EncodeToString(base.Secret))) {
			t.Errorf("a dead letter has the base's secret: %s", letter.Value)
		}
	}
}

// Each recipe here guesses right. One that may not use its base gets the answer that a wrong guess would.
func TestARecipeCannotCopyAnotherSendersFile(t *testing.T) {
	p := start(t, rig.Config{})
	north, south, key := p.keygen("sign", "north"), p.keygen("sign", "south"), p.keygen("encrypt", "site")
	p.addWorker("--trust", p.trust("north", "south"), "--decrypt-key", key+".key")
	public, err := envelope.ReadEncryptionKey(key + ".pub")
	must(t, err)
	encrypter, err := envelope.NewEncrypter(public)
	must(t, err)
	send := func(signer string, c chunk.Record, encrypted bool) {
		r := rig.Record(0, c)
		if encrypted {
			dataKey, err := encrypter.NewDataKey(c.Generation)
			must(t, err)
			c.Value = bytes.Clone(c.Value)
			headers, value := dataKey.Encrypt(&c, true)
			r.Value, r.Headers = value, nil
			for _, h := range headers {
				r.Headers = append(r.Headers, kgo.RecordHeader(h))
			}
		}
		p.produce(p.signed(signer, []*kgo.Record{r}))
	}
	plain, sealed := provable("north/plain", random(1000), false), provable("north/sealed", random(1000), true)
	send(north, plain.Chunk(0), false)
	send(north, sealed.Chunk(0), true)
	p.arrives(plain, sealed)

	f, recipe := prepended("north/encrypted copy", sealed, true)
	send(north, recipe, true)
	p.arrives(f)
	p.keepsSecret(hex.EncodeToString(sealed.Secret), string(sealed.Secret), string(recipe.Value[:sha256.Size]), string(f.Data[:7]))

	guess := func(ledger string) {
		for name, c := range map[string]struct {
			signer, folder string
			base           *rig.File
			secret         chunk.Secret
			encrypted      bool
		}{
			"without a secret":            {north, "north", plain, nil, false},
			"with another secret":         {north, "north", sealed, plain.Secret, true},
			"outside the signer's prefix": {south, "south", plain, plain.Secret, false},
			"in the clear":                {north, "north", sealed, sealed.Secret, false},
		} {
			f, recipe := prepended(fmt.Sprintf("%s/%s, %s", c.folder, name, ledger), c.base, c.encrypted)
			recipe.BaseSecret = c.secret
			send(c.signer, recipe, c.encrypted)
			if failed := p.reaches(f, api.Failed); failed.Reason != baseDiffers || !failed.Resendable {
				t.Errorf("%s: got %+v", f.Path, failed)
			}
		}
		f, recipe := prepended("north/copy, "+ledger, plain, false)
		send(north, recipe, false)
		p.arrives(f)
	}
	guess("known")
	p.finished()
	p.wipe(p.Coordinators[0])
	guess("forgotten")
}
