package system

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// foreignChunk is the default chunk size of the senders in deploy/senders.
const foreignChunk = 960 << 10

// foreign is one of those senders, with a pipeline to send to.
type foreign struct {
	*pipeline
	env []string
	// Command lines that take the brokers and the topic next.
	driver, example, awaiter []string
	judge                    []string // needs no Kafka
}

func TestForeignSenders(t *testing.T) {
	t.Parallel()
	kind, err := services.Selected()
	must(t, err)
	if kind != services.Real {
		t.Skip("needs the JDK and the Python of make test-real")
	}
	cache, err := services.CacheDir()
	must(t, err)
	sources, err := filepath.Abs("../../senders")
	must(t, err)
	for name, prepare := range map[string]func(p *pipeline, cache, sources string) foreign{"java": javaSender, "python": pythonSender} {
		t.Run(name, func(t *testing.T) {
			f := prepare(start(t, rig.Config{Workers: 1, WorkerFlags: patientStripes}), cache, sources)
			f.matchesVectors()
			f.deliversStripes()
			f.cancels()
			f.signs()
			f.keepsCreatedRising()
			f.createsNoTopic()
			f.awaitsReceipts()
			f.judgesReceipts()
			if letters := f.status().DeadLetters; letters != 0 {
				t.Errorf("%d records were dead letters", letters)
			}
		})
	}
}

func javaSender(p *pipeline, cache, sources string) foreign {
	// install.sh puts Java into the cache only if the one on PATH will not do.
	java, err := exec.LookPath(filepath.Join(cache, "java/bin/java"))
	if err != nil {
		java, err = exec.LookPath("java")
	}
	must(p.t, err)
	// Of the broker's jars, only those that the sender's users would have.
	classPath := []string{filepath.Join(p.Dir, "classes")}
	for _, pattern := range []string{"kafka-clients-*.jar", "slf4j-api-*.jar"} {
		jars, err := filepath.Glob(filepath.Join(cache, "kafka", pattern))
		must(p.t, err)
		classPath = append(classPath, jars...)
	}
	path := strings.Join(classPath, string(filepath.ListSeparator))
	jvm := []string{java, "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}
	f := foreign{
		pipeline: p,
		driver:   slices.Concat(jvm, []string{"-cp", path, "Driver"}),
		example:  slices.Concat(jvm, []string{"-cp", path, "chunkline.SendFile"}),
		awaiter:  slices.Concat(jvm, []string{"-cp", path, "AwaitReceipts"}),
		judge:    slices.Concat(jvm, []string{"-cp", path, "JudgeReceipts"}),
	}
	f.output(jvm, "--module", "jdk.compiler/com.sun.tools.javac.Main", "-Xlint:all,-path", "-Werror", "-d", classPath[0], "-cp", path,
		sources+"/java/ChunklineSender.java", sources+"/java/ChunklineSigner.java", sources+"/java/SendFile.java", sources+"/testdata/Driver.java",
		sources+"/java/ChunklineReceipts.java", sources+"/testdata/AwaitReceipts.java", sources+"/testdata/JudgeReceipts.java")
	return f
}

func pythonSender(p *pipeline, cache, sources string) foreign {
	python := filepath.Join(cache, "python/bin/python")
	if _, err := os.Stat(python); err != nil {
		p.t.Fatalf("%s: %v", python, services.ErrNotInstalled)
	}
	return foreign{
		pipeline: p,
		env:      []string{"PYTHONPATH=" + sources + "/python", "PYTHONDONTWRITEBYTECODE=1"},
		driver:   []string{python, sources + "/testdata/driver.py"},
		example:  []string{python, sources + "/python/chunkline_sender.py"},
		awaiter:  []string{python, sources + "/testdata/await_receipts.py"},
		judge:    []string{python, sources + "/testdata/judge_receipts.py"},
	}
}

func (f foreign) output(command []string, args ...string) string {
	f.t.Helper()
	process, err := f.Spawn(filepath.Base(command[0]), command[0], f.env, slices.Concat(command[1:], args)...)
	must(f.t, err)
	must(f.t, process.Succeed(f.ctx))
	return strings.TrimSpace(process.Stdout())
}

// job is one call of a sender. A driver takes each as an argument with the fields in this order,
// and answers with a line: "sent ID" or "failed REASON". Jobs of one chunk size share a sender.
type job struct {
	path      string // URL-encoded
	data      []byte // as a file's name
	chunkSize int
	breaks    bool          // the stream fails instead of ending
	skew      time.Duration // of the sender's clock, in seconds
	sizeHint  int64
}

func (f foreign) drive(jobs ...job) []string {
	f.t.Helper()
	return f.driveTo(servers.Kafka.Brokers, f.Topic, jobs...)
}

func (f foreign) driveTo(brokers []string, topic string, jobs ...job) []string {
	f.t.Helper()
	args := []string{strings.Join(brokers, ","), topic}
	for _, j := range jobs {
		file := rand.Text()
		writeFile(f.t, f.Dir, file, j.data)
		args = append(args, fmt.Sprintf("%s %s %d %t %.0f %d",
			url.QueryEscape(j.path), file, cmp.Or(j.chunkSize, foreignChunk), j.breaks, j.skew.Seconds(), j.sizeHint))
	}
	answers := strings.Split(f.output(f.driver, args...), "\n")
	if len(answers) != len(jobs) {
		f.t.Fatalf("%d jobs got the answers %q", len(jobs), answers)
	}
	return answers
}

// id is the generation that an answer names.
func (f foreign) id(answer string) string {
	f.t.Helper()
	id, ok := strings.CutPrefix(answer, "sent ")
	if !ok {
		f.t.Fatalf("the sender %s", answer)
	}
	return id
}

// produced reads the whole topic, and returns its records by key.
func (f foreign) produced() map[string]*kgo.Record {
	f.t.Helper()
	ends, err := f.Admin.ListEndOffsets(f.ctx, f.Topic)
	must(f.t, cmp.Or(err, ends.Error()))
	var left int64
	for _, end := range ends[f.Topic] {
		left += end.Offset
	}
	client, err := f.KafkaClient(kgo.ConsumeTopics(f.Topic))
	must(f.t, err)
	defer client.Close()
	records := map[string]*kgo.Record{}
	for left > 0 {
		fetches := client.PollFetches(f.ctx)
		must(f.t, fetches.Err())
		for _, r := range fetches.Records() {
			records[string(r.Key)] = r
			left--
		}
	}
	return records
}

func headersByName(r *kgo.Record) map[string]string {
	headers := map[string]string{}
	for _, h := range r.Headers {
		headers[h.Key] = string(h.Value)
	}
	return headers
}
