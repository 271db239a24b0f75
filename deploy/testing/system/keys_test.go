package system

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/event"
)

// keygen makes a key pair, and returns its files' common name.
func (p *pipeline) keygen(kind, name string) string {
	p.t.Helper()
	p.run(0, "keygen", kind, filepath.Join(p.Dir, name))
	return filepath.Join(p.Dir, name)
}

// trust writes a trust file in which each sender may write below its own name.
func (p *pipeline) trust(names ...string) string {
	var entries []string
	for _, name := range names {
		entries = append(entries, fmt.Sprintf("{name: %s, key: %[1]s.pub, prefixes: [%[1]s]}", name))
	}
	replaceFile(p.t, p.Dir, "trust.yaml", []byte("senders: ["+strings.Join(entries, ", ")+"]"))
	return filepath.Join(p.Dir, "trust.yaml")
}

func (p *pipeline) signed(key string, records []*kgo.Record) []*kgo.Record {
	p.t.Helper()
	private, err := envelope.ReadSigningKey(key + ".key")
	must(p.t, err)
	signer, err := envelope.NewSigner(private, "")
	must(p.t, err)
	for _, r := range records {
		var headers []chunk.Header
		for _, h := range r.Headers {
			headers = append(headers, chunk.Header(h))
		}
		for _, h := range signer.Sign(headers, r.Value)[len(headers):] {
			r.Headers = append(r.Headers, kgo.RecordHeader(h))
		}
	}
	return records
}

// everything returns all the records that a topic has now.
func (p *pipeline) everything(topic string) (records []*kgo.Record) {
	p.t.Helper()
	ends, err := p.Admin.ListEndOffsets(p.ctx, topic)
	must(p.t, err)
	var total int64
	ends.Each(func(o kadm.ListedOffset) { total += o.Offset })
	client, err := p.KafkaClient(kgo.ConsumeTopics(topic))
	must(p.t, err)
	defer client.Close()
	for int64(len(records)) < total {
		fetches := client.PollFetches(p.ctx)
		must(p.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// eventsOf returns the types of the events about a path so far.
func (p *pipeline) eventsOf(path string) (types []event.Type) {
	p.t.Helper()
	for _, r := range p.everything(p.Topic + ".events") {
		e, err := event.Decode(r.Value)
		if must(p.t, err); e.Subject == path {
			types = append(types, e.Type)
		}
	}
	return types
}

// keepsSecret checks that no topic has any of the texts.
func (p *pipeline) keepsSecret(secrets ...string) {
	p.t.Helper()
	for _, topic := range []string{p.Topic, p.DeadTopic, p.Topic + ".events"} {
		for _, r := range p.everything(topic) {
			all := fmt.Appendf(nil, "%s %s %s", r.Key, r.Headers, r.Value)
			if i := slices.IndexFunc(secrets, func(s string) bool { return bytes.Contains(all, []byte(s)) }); i >= 0 {
				p.t.Fatalf("offset %d of %s/%d gives away %q", r.Offset, topic, r.Partition, secrets[i])
			}
		}
	}
}

func (p *pipeline) awaitWarning(text string, shown bool) {
	p.t.Helper()
	p.awaitStatus(fmt.Sprintf("the warning %q to be shown: %t", text, shown), func(s api.Status) bool {
		return s.Leader != "" && strings.Contains(strings.Join(s.Warnings, "\n"), text) == shown
	})
}
