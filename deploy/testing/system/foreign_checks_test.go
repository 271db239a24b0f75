package system

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
)

type vectorRecord struct {
	Key, Value, Blames string
	Headers            map[string]string
}

// matchesVectors compares records with the format's vectors, which have an empty file and one that
// is a multiple of its chunk size. Only a generation's name and the optional stripe may differ.
func (f foreign) matchesVectors() {
	var vectors struct {
		Files []struct {
			Path, Content string
			Records       []vectorRecord
		}
		Invalid []vectorRecord
	}
	text, err := os.ReadFile("../../../source/chunk/testdata/v1.json")
	must(f.t, err)
	must(f.t, json.Unmarshal(text, &vectors))
	var jobs []job
	for _, v := range vectors.Files {
		size, err := strconv.Atoi(v.Records[0].Headers["file.chunk-size"])
		must(f.t, err)
		jobs = append(jobs, job{path: v.Path, data: []byte(v.Content), chunkSize: size})
	}
	for _, v := range vectors.Invalid {
		if v.Blames == "file.path" {
			jobs = append(jobs, job{path: v.Headers["file.path"]})
		}
	}
	var paths struct{ Valid, Invalid []string }
	text, err = os.ReadFile("../../../source/chunk/testdata/paths.json")
	must(f.t, err)
	must(f.t, json.Unmarshal(text, &paths))
	for _, path := range paths.Invalid {
		jobs = append(jobs, job{path: path})
	}
	jobs = append(jobs, job{path: strings.Repeat("é", 128)}, job{path: strings.Repeat("a/", 512) + "a"})
	answers := f.drive(jobs...)
	for _, answer := range answers[len(vectors.Files):] {
		mentions(f.t, answer, "failed ", "file.path: ")
	}

	records := f.produced()
	for i, v := range vectors.Files {
		id := f.id(answers[i])
		for _, want := range v.Records {
			key := strings.Replace(want.Key, want.Headers["file.id"], id, 1)
			r, ok := records[key]
			if !ok {
				f.t.Fatalf("%s: there is no record %s", v.Path, key)
			}
			delete(records, key)
			got := headersByName(r)
			want.Headers["file.id"], want.Headers["file.created"], want.Headers["file.stripe"] = id, got["file.created"], got["file.stripe"]
			if !maps.Equal(got, want.Headers) || string(r.Value) != want.Value {
				f.t.Errorf("got %q with %q, want %q with %q", r.Value, got, want.Value, want.Headers)
			}
		}
		f.arrivesAt(v.Path, []byte(v.Content))
	}
	if len(vectors.Files) == 0 || len(records) > 0 {
		f.t.Errorf("%d files gave %d records beyond the vectors'", len(vectors.Files), len(records))
	}
	for _, answer := range f.drive(jobsAt(paths.Valid)...) {
		f.id(answer)
	}
}

func jobsAt(paths []string) (jobs []job) {
	for _, path := range paths {
		jobs = append(jobs, job{path: path})
	}
	return jobs
}

// deliversStripes has the example send three stripes, and the last ends with a full chunk.
func (f foreign) deliversStripes() {
	const perStripe, chunks = 17, 2*17 + 2
	data := random(chunks * foreignChunk)
	writeFile(f.t, f.Dir, "large", data)
	id := f.output(f.example, strings.Join(servers.Kafka.Brokers, ","), f.Topic, "a/large.bin", "large")
	if file := f.arrivesAt("a/large.bin", data); file.ID != id || *file.Chunks.Total != chunks {
		f.t.Errorf("the sender printed %s, and generation %s has %d chunks", id, file.ID, *file.Chunks.Total)
	}
	records := f.produced()
	first := records[id+"/0"].Partition
	for index := range int32(chunks) {
		r := records[fmt.Sprintf("%s/%d", id, index)]
		if want, stripe := (first+index/perStripe)%partitions, headersByName(r)["file.stripe"]; r.Partition != want || stripe != fmt.Sprint(perStripe) {
			f.t.Errorf("chunk %d is on partition %d in stripes of %s, want %d and %d", index, r.Partition, stripe, want, perStripe)
		}
	}
}

func (f foreign) cancels() {
	good := small("dump.sql")
	untouched := small("untouched")
	f.deliver(good, untouched)
	answers := f.drive(
		job{path: good.Path, data: random(3500), chunkSize: 1000, breaks: true},
		job{path: untouched.Path, data: random(10), breaks: true},
		job{path: "too-large", data: random(2 << 20), chunkSize: 2 << 20},
	)
	mentions(f.t, answers[0], "failed ", "the stream broke")
	mentions(f.t, answers[1], "failed ", "the stream broke")
	mentions(f.t, strings.ToLower(answers[2]), "failed ", "large")
	file, err := f.AwaitState(f.ctx, good.Path, api.Failed)
	must(f.t, err)
	mentions(f.t, file.Reason, "the stream broke")
	f.holds(good.Path, good.Data)
	// A stream that fails before its first chunk leaves no trace.
	f.quiet()
	f.arrives(untouched)
}

// createsNoTopic uses a broker of its own, since the shared one creates no topic on request.
// The driver's producer has its library's defaults, which allow that.
func (f foreign) createsNoTopic() {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation())
	must(f.t, err)
	defer broker.Close()
	answer := f.driveTo(broker.ListenAddrs(), "misspelt", job{path: "f", data: random(10)})[0]
	mentions(f.t, answer, "failed ", "misspelt")
	if created := broker.PartitionInfos("misspelt"); len(created) > 0 {
		f.t.Errorf("the sender created the topic, with %d partitions", len(created))
	}
}

func (f foreign) keepsCreatedRising() {
	answers := f.drive(
		job{path: "clock", data: []byte("first")},
		job{path: "clock", data: []byte("second"), skew: -time.Minute, sizeHint: chunk.MaxFileSize},
		// To the sender, this is a clock that was two hours ahead and has been corrected.
		job{path: "corrected", skew: -2 * time.Hour},
	)
	id := f.id(answers[1])
	_, err := f.AwaitFile(f.ctx, "clock", func(file api.File) bool { return file.ID == id && file.State == api.Published })
	must(f.t, err)
	f.holds("clock", []byte("second"))
	if created := f.arrivesAt("corrected", nil).Created; time.Since(created) < time.Hour {
		f.t.Errorf("file.created is %s, and did not follow a clock that was set back by over an hour", created)
	}
	stripe := headersByName(f.produced()[id+"/0"])["file.stripe"]
	if want := chunk.StripeLength(foreignChunk, chunk.MaxFileSize, 0); stripe != fmt.Sprint(want) {
		f.t.Errorf("a hint of 5 TiB gave stripes of %s chunks, want %d", stripe, want)
	}
}
