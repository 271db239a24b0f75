package producer

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
)

// Beat writes a heartbeat. It uses a connection of its own, so that it waits behind no chunk and needs no session.
func Beat(ctx context.Context, cfg Config, h *chunk.Heartbeat) error {
	key, headers, value, err := h.Encode()
	if err != nil {
		return err
	}
	if signer := cfg.Envelope.Signer; signer != nil {
		headers = signer.Sign(headers, value)
	}
	client, err := kgo.NewClient(append(slices.Clip(cfg.Kafka),
		kgo.DefaultProduceTopic(cfg.Topic), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0), kgo.DisableClientMetrics())...)
	if err != nil {
		return fmt.Errorf("connect to Kafka: %w", err)
	}
	defer client.Close()
	done := make(chan error, 1)
	client.Produce(ctx, newKafkaRecord(key, headers, value), func(_ *kgo.Record, err error) { done <- err })
	select {
	case err = <-done:
	case <-ctx.Done(): // the client keeps waiting for a record that is in flight
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("write a heartbeat to topic %q: %w", cfg.Topic, err)
	}
	return nil
}
