package system

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

// letter is the value of a record on the dead-letter topic.
type letter struct {
	Version   int      `json:"chunkline"`
	Group     string   `json:"group"`
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Reason    string   `json:"reason"`
	Headers   []header `json:"headers"`
}

type header struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// letterFor reads the dead-letter topic up to the letter that points at a record.
func (p *pipeline) letterFor(r *kgo.Record) (found letter) {
	p.t.Helper()
	client, err := p.KafkaClient(kgo.ConsumeTopics(p.DeadTopic))
	must(p.t, err)
	defer client.Close()
	for {
		fetches := client.PollFetches(p.ctx)
		must(p.t, fetches.Err())
		for _, dead := range fetches.Records() {
			found = letter{}
			must(p.t, json.Unmarshal(dead.Value, &found))
			if found.Partition != r.Partition || found.Offset != r.Offset {
				continue
			}
			if found.Version != 1 || found.Group != p.Group || found.Topic != p.Topic || bytes.Contains(dead.Value, r.Value) {
				p.t.Errorf("want a letter that names the group and the topic and has no value, got %s", dead.Value)
			}
			return found
		}
	}
}

func TestDeadLetters(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	damaged, after := small("damaged"), small("after")
	foreign := &kgo.Record{Value: []byte("no chunk at all")}
	flipped := damaged.Records(0, 1)[0]
	flipped.Value = bytes.Repeat([]byte("x"), len(flipped.Value))
	escaping := rig.NewFile("../escape", []byte("out of bounds"), 1000).All(0)[0]
	p.stage(damaged.Records(0, 0), []*kgo.Record{foreign, flipped, escaping}, damaged.Records(0, 2), after.All(0))

	p.arrives(after)
	p.fails(damaged, "dead letter", fmt.Sprint("offset ", flipped.Offset))
	p.absent(damaged)
	mentions(t, p.letterFor(foreign).Reason, "the header chunkline is missing")
	mentions(t, p.letterFor(escaping).Reason, "file.path")
	got := p.letterFor(flipped)
	mentions(t, got.Reason, "chunk.crc64")
	if !slices.Contains(got.Headers, header{"file.path", damaged.Path}) {
		t.Errorf("the letter's headers, %v, lack the path", got.Headers)
	}
	if status := p.status(); status.DeadLetters != 3 || len(status.RecentDeadLetters) != 3 {
		t.Errorf("the status counts %d dead letters and shows %d, want 3", status.DeadLetters, len(status.RecentDeadLetters))
	}
	mentions(t, p.run(0, "status").Stdout, "DEAD LETTER", fmt.Sprintf("%s/0@%d", p.Topic, flipped.Offset))
	p.quiet()

	p.produce(damaged.Records(1, 1))
	p.arrives(damaged)
}

func TestClockTooFarAheadCannotBlockAPath(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	future := rig.NewFile("file", []byte("from the future"), 1000)
	future.Created = future.Created.Add(2 * time.Hour)
	records := future.All(0)
	p.stage(records)
	mentions(t, p.letterFor(records[0]).Reason, "file.created", "ahead")
	p.absent(future)
	p.deliver(small(future.Path))
}

func TestCancellationConflictAndWrongChecksumAreFinal(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	cancelled, conflicting, wrong := large("cancelled"), small("conflicting"), small("wrong")
	p.stage(stripe(cancelled, 0), conflicting.Records(1, 0, 1), wrong.Records(2, 0, 1))

	other := rig.File{File: conflicting.File, Data: random(len(conflicting.Data))}
	last := wrong.Chunk(2)
	last.FileCRC++
	p.produce(other.Records(1, 1), []*kgo.Record{
		rig.Record(0, chunk.Record{File: cancelled.File, Cancel: "it changed"}), rig.Record(2, last),
	})
	p.fails(cancelled, "cancelled", "it changed")
	p.fails(conflicting, "conflict", "chunk 1")
	p.fails(wrong, "wrong checksum", chunk.FormatCRC(last.FileCRC))

	p.produce(cancelled.All(0), conflicting.All(1), wrong.All(2))
	p.quiet()
	mentions(t, p.run(1, "replay", "--failed").Stderr, "3 of 3 paths", "must be sent again")
	p.absent(cancelled, conflicting, wrong)
	if got := p.status().Files; got != (api.Counts{Failed: 3}) {
		t.Errorf("got %+v, want all three failed still", got)
	}
}

func TestCompressedProducers(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for i, codec := range codecs {
		client, err := p.KafkaClient(kgo.ProducerBatchCompression(codec))
		must(t, err)
		defer client.Close()
		f := rig.NewFile(fmt.Sprint("codec-", i), bytes.Repeat(random(100), 3000), 64<<10)
		records := f.All(0)
		must(t, client.ProduceSync(p.ctx, records...).FirstErr())
		if records[0].Attrs.CompressionType() == 0 {
			t.Errorf("%s was not compressed", f.Path)
		}
		p.arrives(f)
	}
	p.quiet()
}

func TestAbortedTransactionIsNotDelivered(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	client, err := p.KafkaClient(kgo.TransactionalID(p.Topic))
	must(t, err)
	defer client.Close()
	transact := func(f *rig.File, end kgo.TransactionEndTry) {
		must(t, client.BeginTransaction())
		must(t, client.ProduceSync(p.ctx, f.All(0)...).FirstErr())
		must(t, client.EndTransaction(p.ctx, end))
	}
	aborted, committed, abortedLast := small("aborted"), small("committed"), small("aborted-last")
	transact(aborted, kgo.TryAbort)
	transact(committed, kgo.TryCommit)
	transact(abortedLast, kgo.TryAbort)
	p.arrives(committed)
	p.quiet()
	p.absent(aborted, abortedLast)
	if s := p.status(); s.Files != (api.Counts{Published: 1}) || s.DeadLetters != 0 || s.Gaps != 0 {
		t.Errorf("got %+v, want one file and no dead letter or gap", s)
	}
}

func TestOddNames(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	names := []string{
		"with space/and  two.txt", "a+b", "a b", "100%", "%2F%41", "#hash", "what?x=1&y", `"double" 'single'`,
		"<tag>&amp;", "semi;colon,comma=:@$", "отчёт/日本語/ملف 🙂.bin", "-dash", "dots.../..x",
	}
	dir := t.TempDir()
	for _, name := range names {
		writeFile(t, dir, name, []byte(name))
	}
	must(t, p.Send(p.ctx, dir))
	for _, name := range names {
		if got := p.arrivesAt(name, []byte(name)).Path; got != name {
			t.Errorf("asked for %q and got %q", name, got)
		}
		mentions(t, p.run(0, "files", "--", name).Stdout, name)
	}
	multipart := large(`large + 100% #1? "é" <&>.bin`)
	p.deliver(multipart)
	p.quiet()

	keys, err := p.Keys(p.ctx, "")
	must(t, err)
	slices.Sort(keys)
	if want := slices.Sorted(slices.Values(append(names, multipart.Path))); !slices.Equal(keys, want) {
		t.Errorf("the store has %q, want %q", keys, want)
	}
}
