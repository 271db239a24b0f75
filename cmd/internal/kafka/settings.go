// Package kafka turns the settings for reaching Kafka, from flags and from a Java client.properties,
// into the options that all of a command's clients share. Before a command starts work, it makes sure
// that Kafka can be reached, and that topics exist and may be used. Its errors say how to fix the problem.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	shared "chunkline/source/kafka"
)

// Settings say how to reach Kafka. A zero field has the default.
type Settings struct {
	Brokers        []string
	ClientID, Rack string
	TLS            TLS
	Login          Login
	Limits         shared.Limits
	Log            *slog.Logger

	RequestTimeout, RetryBackoff, IdleTimeout, MetadataMaxAge time.Duration

	// These two are not the client's, but defaults for flags of the commands that have them.
	Compression    string
	SessionTimeout time.Duration

	maxRequestSize int
}

// Azure Event Hubs hangs up on a request of more than 1,046,528 bytes, which is
// less than Kafka's default limit, and recommends eventHubsRequestSize.
const (
	eventHubsRequestSize = 1_000_000
	eventHubsBatchSize   = 990_000
)

// Options fills in the defaults and returns the client's options. It reads the
// files that the settings name, and its errors name the flag to change.
func (s *Settings) Options() ([]kgo.Opt, error) {
	if err := s.checkBrokers(); err != nil {
		return nil, err
	}
	if s.Limits.Connections < 0 {
		return nil, errors.New("--kafka-max-connections: is negative")
	}
	if rate := s.Limits.Rate; rate != 0 && !(rate >= 1 && rate <= maxConnectRate) {
		return nil, fmt.Errorf("--kafka-connect-rate: is not from 1 to %d", maxConnectRate)
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(s.Brokers...), kgo.ClientID(cmp.Or(s.ClientID, "chunkline")), kgo.Rack(s.Rack),
		// The client's default is snappy, which not every service takes. A sender adds its own choice.
		// No codec is listed, since every client that is made from these options would write to the list.
		kgo.ProducerBatchCompression(),
	}
	if err := kgo.ValidateOpts(options[0]); err != nil {
		return nil, fmt.Errorf("--brokers: %w", err)
	}
	if s.isEventHubs() {
		s.applyEventHubsDefaults()
		options = append(options, kgo.BrokerMaxWriteBytes(eventHubsRequestSize), kgo.ProducerBatchMaxBytes(eventHubsBatchSize))
	}
	if s.maxRequestSize != 0 && (!s.isEventHubs() || s.maxRequestSize < eventHubsRequestSize) {
		return nil, errors.New("--command-config: cannot honour max.request.size, since requests follow the topic's limit; remove it, and give --chunk-size for smaller records")
	}
	options = append(options, s.timing()...)
	if err := kgo.ValidateOpts(options...); err != nil {
		return nil, fmt.Errorf("--client-id, --rack, --kafka-request-timeout or a time in --command-config: %w", err)
	}

	mechanism, err := s.mechanism()
	if err != nil {
		return nil, err
	}
	if mechanism != nil {
		if mechanism, err = s.guardSecrets(mechanism); err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return append(options, s.dialer(mechanism != nil && mechanism.Name() == MSKIAM).options()...), nil
}

// listenerName matches an address with a prefix such as SASL_SSL://, which Java's client disregards.
var listenerName = regexp.MustCompile(`^[\w%.-]*://(.+:\d+)$`)

func (s *Settings) checkBrokers() error {
	if slices.ContainsFunc(s.Brokers, func(broker string) bool { return strings.Contains(broker, "@") }) {
		return errors.New("--brokers: takes no user or password; give --sasl-user and --sasl-password-file")
	}
	for i, broker := range s.Brokers {
		s.Brokers[i] = listenerName.ReplaceAllString(strings.TrimRight(broker, "/"), "$1")
		if s.Brokers[i] == "" || strings.ContainsAny(s.Brokers[i], `/;"'`) {
			return fmt.Errorf("--brokers: %q is not HOST:PORT; write a list as kafka-1:9092,kafka-2:9092", broker)
		}
	}
	return nil
}

func (s *Settings) timing() (options []kgo.Opt) {
	if s.RequestTimeout != 0 {
		options = append(options, kgo.ProduceRequestTimeout(s.RequestTimeout), kgo.RequestTimeoutOverhead(s.RequestTimeout))
	}
	if backoff := s.RetryBackoff; backoff != 0 {
		// Java's client also doubles it, up to a second.
		options = append(options, kgo.RetryBackoffFn(func(failures int) time.Duration {
			return max(backoff, min(backoff<<min(max(failures-1, 0), 10), time.Second))
		}))
	}
	if s.IdleTimeout != 0 {
		options = append(options, kgo.ConnIdleTimeout(s.IdleTimeout))
	}
	if s.MetadataMaxAge != 0 {
		options = append(options, kgo.MetadataMaxAge(s.MetadataMaxAge))
	}
	return options
}

// isEventHubs recognises Azure Event Hubs by a namespace's name or by its fixed user name.
func (s *Settings) isEventHubs() bool {
	return s.Login.User == "$ConnectionString" ||
		slices.ContainsFunc(s.Brokers, func(broker string) bool { return strings.Contains(strings.ToLower(broker), ".servicebus.") })
}

// applyEventHubsDefaults takes Microsoft's recommendations for what has not been set.
// The service takes none of a sender's codecs.
func (s *Settings) applyEventHubsDefaults() {
	s.RequestTimeout = cmp.Or(s.RequestTimeout, time.Minute)
	s.MetadataMaxAge = cmp.Or(s.MetadataMaxAge, 3*time.Minute)
	s.SessionTimeout = cmp.Or(s.SessionTimeout, 30*time.Second)
	s.Compression = cmp.Or(s.Compression, "none")
}
