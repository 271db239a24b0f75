package main

import (
	"context"
	"path/filepath"
	"time"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// measureSlowBroker sends over a near link to a broker that takes 250 ms to acknowledge, and over the same link to
// one that answers at once. No worker reads.
func measureSlowBroker(ctx context.Context, s *site) error {
	const delay = 250 * time.Millisecond
	large, err := s.newFolder(1, s.scaled(512*mib))
	if err != nil {
		return err
	}
	return s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
		send := func(name string, delay time.Duration) (report.Cost, error) {
			proxy, err := faults.NewKafkaProxy(s.kafka.Brokers[0], faults.Link{Rate: pathRate, AckDelay: delay})
			if err != nil {
				return report.Cost{}, err
			}
			defer proxy.Close()
			return r.produce(ctx, "Sending 512 MiB at 25 MB/s: "+name, large, func(topic string) (*rig.Process, error) {
				return r.StartSender("sender", "send", "--brokers", proxy.Addr(), "--topic", topic, filepath.Join(large.dir, large.files[0].Path))
			})
		}
		return r.repeat(func() error {
			var slow, quick report.Cost
			err := r.alternate(func() (err error) {
				slow, err = send("a broker that takes 250 ms", delay)
				return err
			}, func() (err error) {
				quick, err = send("a broker that answers at once", 0)
				return err
			})
			s.sheet.Read(ratio("A broker that takes 250 ms to acknowledge, against one that answers at once", report.AtLeast, 0.85), slow.Rate()/quick.Rate())
			return err
		})
	})
}
