package doctor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/cmd/internal/kafka"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

// checkRoster checks a chunk topic's roster. Files arrive without one, so most of what it finds is a warning.
func (k Kafka) checkRoster(ctx context.Context, client *kgo.Client, chunkTopic string, brokers int) (findings []Finding) {
	name := roster.Topic(chunkTopic)
	c := check{"roster", name}
	permissions, loss := []kafka.Permission{kafka.Read(name), kafka.Write(name)}, "senders neither wait for this site nor send it what it has missed"
	if k.Sender {
		permissions, loss = permissions[:1], "this sender sends no site what it has missed, and --after needs --wait-for"
	}
	for _, permission := range permissions {
		switch problem := retryRequest(ctx, client, 3, func(ctx context.Context) error { return permission.Check(ctx, client) }); {
		case problem == nil:
		case errors.Is(problem, kerr.UnknownTopicOrPartition):
			return []Finding{k.missingRoster(ctx, client, chunkTopic, loss)}
		default:
			findings = append(findings, c.found(Warn, problem.Fix, "%v, so %s", problem.Cause, loss))
		}
	}
	if findings != nil {
		return findings
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	s, err := describeTopic(ctx, client, name)
	findings = s.checkReplicas(ctx, client, brokers)
	switch {
	case err == nil:
		findings = append(findings, s.compaction())
	case !k.Sender:
		findings = append(findings, check{"compaction", name}.found(Warn, "allow this client DescribeConfigs on the topic", "is unchecked (%v)", err))
	}
	return append(findings, k.checkSites(ctx, chunkTopic)...)
}

func (k Kafka) missingRoster(ctx context.Context, client *kgo.Client, chunkTopic, loss string) Finding {
	c := check{"roster", roster.Topic(chunkTopic)}
	if k.Sender {
		return c.found(Warn, "check --topic, and start or upgrade the pipelines, or "+sites.Advice(chunkTopic), "is missing, so this sender does not know which sites there are")
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	replies, err := kadm.NewClient(client).ValidateCreateTopics(ctx, 1, -1, map[string]*string{"cleanup.policy": new("compact")}, c.subject)
	if err = cmp.Or(err, replies.Error()); err != nil {
		return c.found(Warn, sites.Advice(chunkTopic), "is missing, and this client cannot create it (%v), so %s", err, loss)
	}
	return c.ok("is missing, and the first worker will create it")
}

func (s resourceConfig) compaction() Finding {
	const day = 24 * time.Hour
	c, policy := check{"compaction", s.topic}, s.text("cleanup.policy")
	segment, _ := s.number("segment.ms")
	switch {
	case policy == "":
		return c.found(Skipped, "", "the broker does not tell cleanup.policy")
	case policy != "compact":
		return c.found(Fail, s.alter("cleanup.policy=compact"), "cleanup.policy is %s, so %v", policy, sites.ErrNotCompacted)
	case segment > day.Milliseconds():
		return c.found(Warn, s.alter("segment.ms=600000"), "segment.ms is %d, so each sender reads days of old entries when it starts", segment)
	}
	return c.ok("is on, and no entry expires")
}

// checkSites reads the roster as a sender would.
func (k Kafka) checkSites(ctx context.Context, chunkTopic string) (findings []Finding) {
	c := check{"roster", roster.Topic(chunkTopic)}
	r, err := sites.Read(ctx, sites.Config{Kafka: k.Options, Topic: chunkTopic, Trust: k.Trust, Log: slog.New(slog.DiscardHandler)})
	switch {
	case err != nil:
		return []Finding{c.found(Warn, "see the brokers' logs", "%v", err)}
	case r.Access != roster.Read:
		return []Finding{c.found(Warn, "allow this client Read on the topic", "cannot be read")}
	case k.Sender && !r.Signed && len(r.Sites) == 0:
		return []Finding{c.found(Warn, "check --topic, or start a receiver", "has no site, so nothing is known to receive the files")}
	}
	for _, site := range r.Trusted {
		if r.Site(site.Site) == nil {
			findings = append(findings, c.found(Warn, "start it with --sign-key, and compare its id and key in chunkline sites --json with the trust file",
				"has no entry that site %s has signed, so --after would wait for it", site.Name))
		}
	}
	return append(findings, c.ok("may be used; sites on it: %d", len(r.Sites)))
}
