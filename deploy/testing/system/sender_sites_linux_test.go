package system

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/kafka"
	"chunkline/source/roster"
)

// crowd plays many sites, which keep roster entries and answer for each file of one chunk, and store nothing.
type crowd struct {
	*pipeline
	client *kgo.Client

	mu      sync.Mutex
	entries []roster.Entry
	away    bool     // the first site reads nothing
	beats   int      // heartbeats read
	records int      // and other records
	resent  []string // the paths that were addressed to the first site alone
}

func (p *pipeline) crowdOf(n int) *crowd {
	for _, topic := range []string{roster.Topic(p.Topic), p.eventsTopic()} {
		_, _ = p.Admin.CreateTopic(p.ctx, 1, 1, nil, topic) // it may exist, and producing to it shows any other failure
	}
	client, err := p.KafkaClient(kgo.ConsumeTopics(p.Topic))
	must(p.t, err)
	c := &crowd{pipeline: p, client: client}
	for i := range n {
		c.entries = append(c.entries, roster.Entry{Site: fmt.Sprintf("%026d", i), Group: fmt.Sprint("site-", i), Topic: p.Topic, CaughtUp: true})
	}
	c.renew(func(*roster.Entry) {})
	ctx, stop := context.WithCancel(p.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for renewed := time.Now(); ctx.Err() == nil; {
			polling, cancel := context.WithTimeout(ctx, time.Second)
			client.PollRecords(polling, 100).EachRecord(c.answer)
			if cancel(); time.Since(renewed) >= roster.RenewEvery {
				renewed = time.Now()
				c.renew(func(*roster.Entry) {})
			}
		}
	})
	p.t.Cleanup(func() {
		stop()
		running.Wait()
		client.Close()
	})
	return c
}

func (c *crowd) write(topic, key string, value []byte, err error) {
	if err != nil {
		c.t.Error(err)
	}
	c.client.Produce(c.ctx, &kgo.Record{Topic: topic, Key: []byte(key), Value: value}, nil) // a loss shows as a wait that fails
}

// renew changes the first site's entry, and writes them all.
func (c *crowd) renew(change func(first *roster.Entry)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.entries[0])
	c.away = c.entries[0].Stopped
	for _, e := range c.entries {
		e.Written = time.Now()
		value, err := roster.Encode(e)
		c.write(roster.Topic(c.Topic), e.Site, value, err)
	}
}

func (c *crowd) answer(raw *kgo.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if chunk.IsHeartbeat(kafka.HeadersOf(raw)) {
		c.beats++
		return
	}
	r, err := chunk.Decoder{Addressed: true}.Decode(kafka.HeadersOf(raw), raw.Value)
	if c.records++; r.Resend != 0 && slices.Equal(r.To, []string{c.entries[0].Site}) {
		c.resent = append(c.resent, r.Path)
	}
	for i, e := range c.entries {
		if (i > 0 || !c.away) && (r.To == nil || slices.Contains(r.To, e.Site)) {
			value, failure := json.Marshal(event.New(event.TypePublished, e.Group, event.Generation{Path: r.Path, ID: r.ID, Created: r.Created, Site: e.Site}))
			c.write(c.eventsTopic(), r.Path, value, cmp.Or(err, failure))
		}
	}
}

func (c *crowd) counts() (beats, records int, resent []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.beats, c.records, slices.Sorted(slices.Values(c.resent))
}

func TestSenderServesManySites(t *testing.T) {
	p, full := sizedPipeline(t, rig.Config{})
	files, beats := 200, 1
	if full {
		files, beats = 100_000, 4
	}
	const lacking, lacks = 100, "chunkline_sender_site_lacking_files"
	c, dir, state, content := p.crowdOf(20), t.TempDir(), t.TempDir(), random(100)
	var missed []string
	for i := range files {
		if path := fmt.Sprintf("%03d/%04d", i/1000, i%1000); i < files-lacking {
			writeFile(t, dir, path, content)
		} else {
			missed = append(missed, path)
		}
	}
	began := time.Now()
	watcher, server := p.watchAndListen(dir, "--state-dir", state)
	p.awaitMetric(server, "chunkline_sender_files_total", "sent", files-lacking)
	p.awaitOutput(watcher, files-lacking, "published ")
	p.awaitMetric(server, lacks, "", 0)
	t.Logf("all receipts were in after %s", time.Since(began).Round(time.Second))

	c.renew(func(first *roster.Entry) { first.Stopped = true })
	ends, err := p.Admin.ListEndOffsets(p.ctx, p.Topic)
	must(t, cmp.Or(err, ends.Error()))
	for _, path := range missed {
		writeFile(t, dir, path, content)
	}
	p.awaitOutput(watcher, files, "published ")
	p.awaitMetric(server, lacks, "", lacking)
	p.logPeak("the first run", watcher)
	must(t, watcher.Stop(stopLimit))

	// The restarted watcher is idle, since the only site that lacks anything is away.
	watcher, server = p.watchAndListen(dir, "--state-dir", state)
	beatsBefore, recordsBefore, _ := c.counts()
	p.awaitMetric(server, lacks, "site-0", lacking)
	before := p.awaitMetric(server, lacks, "", lacking)
	began = time.Now()
	p.await("heartbeats", func() error {
		if got, _, _ := c.counts(); got < beatsBefore+beats {
			return fmt.Errorf("there are %d", got-beatsBefore)
		}
		return nil
	})
	if _, records, _ := c.counts(); records != recordsBefore {
		t.Errorf("an idle watcher sent %d records beside its heartbeats", records-recordsBefore)
	}
	const cpu = "process_cpu_seconds_total"
	t.Logf("it used %.1f s of CPU in %s of idling", p.awaitMetric(server, lacks, "", lacking).sum(cpu, "")-before.sum(cpu, ""), time.Since(began).Round(time.Second))
	p.logPeak("a restart", watcher)

	back, err := p.Admin.ListEndOffsets(p.ctx, p.Topic)
	must(t, cmp.Or(err, back.Error()))
	c.renew(func(first *roster.Entry) {
		first.Stopped = false
		for number, end := range ends[p.Topic] {
			first.Partitions = append(first.Partitions, roster.Partition{Number: number, Gaps: []roster.Gap{{First: end.Offset, End: back[p.Topic][number].Offset}}})
		}
	})
	p.awaitMetric(server, lacks, "", 0)
	if _, records, resent := c.counts(); !slices.Equal(resent, missed) || records != recordsBefore+lacking {
		t.Errorf("%d records went, with %d resends to the site, want the %d files that it lacked", records-recordsBefore, len(resent), lacking)
	}
	must(t, filepath.WalkDir(state, func(name string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); err == nil && !entry.IsDir() {
			t.Logf("%s has %d MiB", filepath.Base(name), info.Size()>>20)
		}
		return err
	}))
}
