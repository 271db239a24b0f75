package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/cmd/internal/kafka"
	shared "chunkline/source/kafka"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

// Rosters is the rosters of some chunk topics.
type Rosters struct {
	Kafka  []kgo.Opt
	Topics []string
	Log    *slog.Logger
}

// List reads the rosters.
func (r Rosters) List(ctx context.Context) (Sites, error) {
	client, err := r.connect()
	if err != nil {
		return Sites{}, err
	}
	defer client.Close()
	report := Sites{Problems: []string{}, Sites: []Site{}, Senders: []Sender{}}
	for _, topic := range r.Topics {
		entries, err := r.read(ctx, client, topic)
		if err != nil {
			return report, err
		}
		report.add(topic, entries, r.describe(ctx, client, topic), time.Now())
	}
	report.OK = len(report.Problems) == 0
	return report, nil
}

func (r Rosters) connect() (*kgo.Client, error) {
	client, err := kgo.NewClient(append(slices.Clip(r.Kafka), kgo.DisableClientMetrics())...)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	return client, nil
}

func (r Rosters) read(ctx context.Context, client *kgo.Client, topic string) ([]roster.Entry, error) {
	checking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	name := roster.Topic(topic)
	switch err := kafka.Read(name).Check(checking, client); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, fmt.Errorf("there is no topic %q, which a pipeline creates when it starts: check --topic", name)
	case err != nil:
		return nil, fmt.Errorf("read the roster: %w", kafka.Explain(ctx, client, err))
	}
	reading, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	found, err := sites.Read(reading, sites.Config{Kafka: r.Kafka, Topic: topic, Log: r.Log})
	if err == nil && found.Access != roster.Read {
		err = fmt.Errorf("topic %q is gone, or this client may not read it", name)
	}
	return found.Sites, err
}

// describe returns what a chunk topic holds, or nil if Kafka does not tell.
func (r Rosters) describe(ctx context.Context, client *kgo.Client, name string) *chunkLog {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	topic, err := shared.DescribeOne(ctx, client, name)
	log := &chunkLog{id: roster.TopicID(topic.ID[:])}
	if err == nil {
		log.ends, err = shared.ListOffsets(ctx, client, []shared.Topic{topic}, shared.Latest)
	}
	if err != nil {
		r.Log.Info("the topic's end is not known, so a site that is not running is shown as far behind as it last was", "topic", name, "error", err)
		return nil
	}
	return log
}

// Forget removes the sites that an id or a group names from the rosters, and returns their entries. Unless it is
// forced, it refuses one that seems to be running, for which senders would cease to wait until it is back on the roster.
func (r Rosters) Forget(ctx context.Context, name string, force bool) (forgotten []roster.Entry, _ error) {
	client, err := r.connect()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var named []roster.Entry
	for _, topic := range r.Topics {
		entries, err := r.read(ctx, client, topic)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e roster.Entry) bool { return e.Site != name && e.Group != name })
		// A running sender remembers a site even if the topic has been recreated without it.
		if len(entries) == 0 && force && roster.IsSiteID(name) {
			entries = []roster.Entry{{Site: name, Topic: topic}}
		}
		named = append(named, entries...)
	}
	if err := checkForgettable(named, name, force); err != nil {
		return nil, err
	}
	for _, e := range named {
		if err := r.forget(ctx, client, e); err != nil {
			return forgotten, err
		}
		forgotten = append(forgotten, e)
	}
	return forgotten, nil
}

func checkForgettable(named []roster.Entry, name string, force bool) error {
	if len(named) == 0 {
		return fmt.Errorf("no site on the roster has the id or group %q (see chunkline sites)", name)
	}
	var ids []string
	for _, e := range named {
		ids = append(ids, e.Site)
	}
	if ids = slices.Compact(slices.Sorted(slices.Values(ids))); len(ids) > 1 {
		return fmt.Errorf("%d sites have the group %q, so give one of their ids: %s", len(ids), name, strings.Join(ids, ", "))
	}
	for _, e := range named {
		if !force && e.Live(time.Now()) {
			return fmt.Errorf("site %q was heard %s ago, and would put itself back: stop it first, or give --force if it is gone",
				cmp.Or(e.Group, e.Site), max(0, time.Since(e.LastHeard())).Round(time.Second))
		}
	}
	return nil
}

func (r Rosters) forget(ctx context.Context, client *kgo.Client, e roster.Entry) error {
	if err := kafka.Write(roster.Topic(e.Topic)).Check(ctx, client); err != nil {
		return kafka.Explain(ctx, client, err)
	}
	writer, err := sites.NewWriter(r.Kafka, e.Topic, nil)
	if err != nil {
		return err
	}
	defer writer.Close()
	return writer.Forget(ctx, e.Site)
}
