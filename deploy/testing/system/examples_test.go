package system

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/event"
)

// examples is the fenced blocks of a page. The test fails if it leaves one unused.
type examples struct {
	p      *pipeline
	blocks []string
	local  *strings.Replacer
}

// examplesOf reads a page, in whose blocks the pairs of names are replaced.
func (p *pipeline) examplesOf(page string, names ...string) *examples {
	text, err := os.ReadFile(filepath.Join("..", "..", "..", "docs", page))
	must(p.t, err)
	x := &examples{p: p, local: strings.NewReplacer(append(names, "s3://delivered", "s3://"+p.Bucket)...)}
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		x.blocks = append(x.blocks, match[1])
	}
	p.t.Cleanup(func() {
		if len(x.blocks) > 0 && !p.t.Failed() {
			p.t.Errorf("%s has examples that are not tested: %q", page, x.blocks)
		}
	})
	return x
}

// take returns the block that mentions a text.
func (x *examples) take(text string) string {
	x.p.t.Helper()
	i := slices.IndexFunc(x.blocks, func(block string) bool { return strings.Contains(block, text) })
	if i < 0 {
		x.p.t.Fatalf("no example mentions %q", text)
	}
	block := x.blocks[i]
	x.blocks = slices.Delete(x.blocks, i, i+1)
	return x.local.Replace(block)
}

func (x *examples) shell(script string) *rig.Process {
	x.p.t.Helper()
	process, err := x.p.Shell(script)
	must(x.p.t, err)
	return process
}

// serve starts a block that is one command, and does not end.
func (x *examples) serve(text string) *rig.Process { return x.shell("exec " + x.take(text)) }

// run returns the output of a block, which runs after the prelude.
func (x *examples) run(prelude, text string) string {
	x.p.t.Helper()
	process := x.shell(prelude + "\n" + x.take(text))
	must(x.p.t, process.Succeed(x.p.ctx))
	return process.Stdout()
}

func TestExamplesOfDelivery(t *testing.T) {
	p := start(t, rig.Config{})
	x := p.examplesOf("cluster/delivery.md", "chunkline/0", p.Topic+"/0")
	x.serve("chunkline worker")
	p.produce(stripe(large("half.bin"), 0))
	p.awaitStatus("a commit watermark", func(s api.Status) bool { return len(s.Floors) > 0 })
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	mentions(t, squeeze(x.run("", "chunkline status")), atLeastOnce, squeeze(x.take("FLOOR")))
}

func TestExamplesOfEvents(t *testing.T) {
	p := start(t, rig.Config{})
	q := p.beside(0) // which has the webhook
	x := p.examplesOf("guide/events.md", "chunkline.events", p.eventsTopic(), "archive,search", p.Group+","+q.Group)
	x.serve("--on-published-exec")
	x.run("", "/dev/urandom")
	keyFile := filepath.Join(p.Dir, "webhook.key")
	text, err := os.ReadFile(keyFile)
	must(t, err)
	key, err := base64.StdEncoding.DecodeString(string(text))
	must(t, err)
	h := newKeyedHook(t, key, accept)
	local := strings.NewReplacer(p.Bucket, q.Bucket, "webhook.key", keyFile, "https://hooks.example.com", h.url)
	worker := local.Replace(x.take("--on-published-webhook"))
	if !strings.Contains(worker, h.url) {
		t.Fatalf("the example would post elsewhere: %s", worker)
	}
	_, err = q.Shell("export CHUNKLINE_TOPIC=" + p.Topic + "; exec " + worker)
	must(t, err)

	writeFile(t, p.Dir, "report.pdf", nil)
	must(t, p.AwaitWorkers(p.ctx, 1))
	if output := x.run("", "send --wait"); strings.Count(output, "published ") != 3 {
		t.Errorf("want three files published:\n%s", output)
	}
	writeFile(t, p.Dir, "outgoing/file", []byte("content"))
	x.serve("--after move")
	p.await("the file to be moved", func() error {
		_, err := os.Stat(filepath.Join(p.Dir, "outgoing/done/file"))
		return err
	})
	p.arrivesAt("file", []byte("content"))
	p.told()
	landed, err := os.ReadFile(filepath.Join(p.Dir, "landed.txt"))
	must(t, err)
	mentions(t, string(landed), "s3://"+p.Bucket+"/report.pdf\n", "s3://"+p.Bucket+"/file\n")

	// The sample is a real event but for its names and times, and has every field.
	sample := x.take("specversion")
	shown, err := event.Decode([]byte(sample))
	must(t, err)
	got := p.awaitEvents(&h.eventLog, 1, event.TypePublished, "report.pdf")[0]
	got.ID, got.Source, got.Time = shown.ID, shown.Source, shown.Time
	g, s := &got.Data, shown.Data
	g.ID, g.Created, g.Updated, g.Source, g.URL, g.Worker, g.Site = s.ID, s.Created, s.Updated, s.Source, s.URL, s.Worker, s.Site
	encoded, err := json.Marshal(got)
	must(t, err)
	if want := strings.Join(strings.Fields(sample), ""); string(encoded) != want {
		t.Errorf("the page shows\n%s\nand a real event is\n%s", want, encoded)
	}

	// The program fails once it cannot write.
	must(t, os.Remove(filepath.Join(p.Dir, "landed.txt")))
	must(t, os.Mkdir(filepath.Join(p.Dir, "landed.txt"), 0o755))
	p.deliver(small("late"))
	id := p.awaitStatus("a failing run", func(s api.Status) bool { return s.Runs.Failing == 1 }).Runs.Failures[0].EventID
	mentions(t, x.run("EVENT_ID="+id, "executors list"), id, "retrying 1", "dropped 1")
}
