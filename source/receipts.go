package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"chunkline/source/trust"
)

// Receipts says where a sender learns what became of its files.
type Receipts struct {
	// EventsTopic is the pipelines' topic for events, by default Topic with ".events".
	EventsTopic string
	// ReplyTo is a topic that gets a copy of this sender's events, and is read in
	// place of EventsTopic. Its name must begin with that one's and a dot.
	ReplyTo string
	// WaitFor names the consumer groups that must all answer for a file. It counts as published if at least one
	// has published it, and the others leave it out or have a newer one. [AllSites] stands for every site on the
	// roster. With [AnySite], or if WaitFor is empty, the first group to publish or fail the file counts. But if it is
	// empty, WatchConfig.After waits for every site.
	WaitFor []string
	// Trust is the name of a file that lists sites and their keys. Only what those have signed is then believed, and
	// WatchConfig.After waits for them all. A watcher reloads the file when it changes.
	Trust string

	// PrepareTopic is called with a topic for receipts before it is used. It is
	// the place to create it: a missing reply topic loses its events.
	PrepareTopic func(ctx context.Context, topic string) error
	// OnReceipt is called for each file that was published, or else with Err set.
	// No call overlaps another, or one of OnResult.
	OnReceipt func(Result)

	trust *trust.SiteFile // set by complete
}

func (r *Receipts) complete(topic string, log *slog.Logger) (err error) {
	if len(r.WaitFor) > 1 && slices.Contains(r.WaitFor, AnySite) {
		return &ConfigError{"wait-for", errors.New("any takes the first answer, so it cannot stand beside other names")}
	}
	if r.Trust != "" {
		if r.trust, err = trust.OpenSites(r.Trust, log); err != nil {
			return &ConfigError{"trust", err}
		}
	}
	r.EventsTopic = cmp.Or(r.EventsTopic, topic+".events")
	switch {
	case r.EventsTopic == topic:
		return &ConfigError{"events-topic", fmt.Errorf("%s is also the topic to send to", topic)}
	case r.ReplyTo == "":
	case !topicName.MatchString(r.ReplyTo):
		return badTopic("reply-to", r.ReplyTo)
	case !strings.HasPrefix(r.ReplyTo, r.EventsTopic+"."):
		return &ConfigError{"reply-to", fmt.Errorf("must begin with the events topic's name and a dot, as in %s.%s", r.EventsTopic, r.ReplyTo)}
	}
	if r.EventsTopic != topic+".events" && !topicName.MatchString(r.EventsTopic) {
		return badTopic("events-topic", r.EventsTopic)
	}
	return nil
}

func badTopic(setting, name string) error {
	return &ConfigError{setting, fmt.Errorf("%q is not 1 to 249 of A-Z, a-z, 0-9, '.', '_' and '-'", name)}
}

func (r *Receipts) prepare(ctx context.Context, topic string) error {
	if r.PrepareTopic == nil {
		return nil
	}
	return r.PrepareTopic(ctx, topic)
}
