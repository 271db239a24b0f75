package system

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"net/http"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// verifies runs verify --json, and compares the outcomes by path. It returns the reasons.
func (p *pipeline) verifies(status int, want map[string]string, args ...string) map[string]string {
	p.t.Helper()
	var report struct {
		Files    []struct{ Path, Outcome, Reason string }
		Counts   map[string]int
		Complete bool
	}
	stdout := p.run(status, "verify", append(args, "--json")...).Stdout
	must(p.t, json.Unmarshal([]byte(stdout), &report))
	got, reasons, counts := map[string]string{}, map[string]string{}, map[string]int{}
	for _, f := range report.Files {
		got[f.Path], reasons[f.Path] = f.Outcome, f.Reason
		counts[f.Outcome]++
	}
	if !maps.Equal(got, want) || !maps.Equal(counts, report.Counts) || !report.Complete {
		p.t.Errorf("verify %q: want %q, got\n%s", args, want, stdout)
	}
	return reasons
}

// withSHA256 is f's records, of which the last has the SHA-256 of some bytes.
func withSHA256(f *rig.File, of []byte) []*kgo.Record {
	last, sum := f.Chunk(f.Count()-1), sha256.Sum256(of)
	last.SHA256 = sum[:]
	return append(f.All(0)[:f.Count()-1], rig.Record(0, last))
}

// corrupt gives an object other bytes under the same metadata.
func (p *pipeline) corrupt(path string, data []byte) {
	p.t.Helper()
	info, err := p.Store.StatObject(p.ctx, p.Bucket, path, minio.StatObjectOptions{})
	must(p.t, err)
	_, err = p.Store.PutObject(p.ctx, p.Bucket, path, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{UserMetadata: info.UserMetadata, DisableContentSha256: true})
	must(p.t, err)
}

func flipped(data []byte) []byte {
	data = bytes.Clone(data)
	data[len(data)/2] ^= 1
	return data
}

func TestVerifyTellsWhatIsWrongWithAnObject(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	odd, big, empty := small("good/é 日本+%20#?\u202e.txt"), large("good/large"), rig.NewFile("good/empty", nil, 1000)
	earlier, later, waiting := small("good/changing"), small("good/changing"), small("good/waiting")
	later.Created = earlier.Created.Add(1)
	rotten, short, gone, lied := small("bad/rotten"), small("bad/short"), small("bad/gone"), small("bad/sha256")
	p.produce(withSHA256(odd, odd.Data), withSHA256(lied, nil))
	p.deliver(big, empty, earlier, rotten, short, gone)
	p.arrives(odd, lied)
	p.stage(later.Records(0, 0), waiting.Records(0, 0))
	p.corrupt(rotten.Path, flipped(rotten.Data))
	p.corrupt(short.Path, short.Data[:100])
	p.remove(gone)

	want := map[string]string{odd.Path: "intact", big.Path: "intact", empty.Path: "intact", earlier.Path: "intact", waiting.Path: "unpublished"}
	p.verifies(0, want, "--prefix", "good/")
	maps.Copy(want, map[string]string{rotten.Path: "damaged", short.Path: "damaged", lied.Path: "damaged", gone.Path: "missing"})
	reasons := p.verifies(1, want, "--all")
	mentions(t, reasons[rotten.Path], "CRC-64")
	mentions(t, reasons[short.Path], "size is 100", "2500")
	mentions(t, reasons[lied.Path], "SHA-256")

	// The prefix in the file is a sender's.
	writeFile(t, p.Dir, "sender.yaml", []byte("prefix: edge\n"))
	if got, want := p.run(0, "verify", odd.Path, "--config", "sender.yaml").Stdout, `intact      good/é 日本+%20#?\u202e.txt`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	mentions(t, p.run(1, "verify", waiting.Path).Stdout, "unpublished", "receiving")
	mentions(t, p.run(1, "verify", "unknown").Stderr, "does not know")
	p.verifies(1, nil, "--prefix", "god/")
	p.run(2, "verify")
	p.run(2, "verify", odd.Path, "--prefix", "good/")

	p.run(0, "replay", "--prefix", "bad/")
	p.returns(rotten, gone)
	p.verifies(0, map[string]string{rotten.Path: "intact"}, rotten.Path)
}

func TestVerifyBesideANewerGenerationAndAFailingStore(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	first, other := small("report"), small("other")
	p.deliver(first, other)

	gate := p.hold(faults.OpGet, first.Path)
	verify, err := p.Command("verify", first.Path)
	must(t, err)
	p.awaitHeld(gate)
	p.clearFaults()
	second := small(first.Path)
	p.deliver(second)
	p.release(gate)
	must(t, verify.Succeed(p.ctx))
	mentions(t, verify.Stdout(), "replaced", second.ID)

	p.disturb(faults.TruncateResponse(100), func(r faults.Request) bool { return r.Op == faults.OpGet && r.Key == other.Path })
	p.verifies(1, map[string]string{second.Path: "intact", other.Path: "unreadable"}, "--all")

	p.disturb(faults.Refuse(http.StatusServiceUnavailable, "SlowDown"), func(faults.Request) bool { return true })
	result := p.run(1, "verify", "--all", "--json")
	mentions(t, result.Stderr, "the destination cannot be read", "SlowDown")
	mentions(t, result.Stdout, `"complete": false`)
}
