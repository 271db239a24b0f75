package main

import (
	"context"
	"time"

	"chunkline/deploy/testing/bench/internal/ledgerload"
	"chunkline/deploy/testing/bench/internal/report"
)

func (s *site) ledgerConfig() ledgerload.Config {
	return ledgerload.Config{Program: s.chunkline, Dir: s.dir}
}

func ledgerCost(trial string, rate ledgerload.Rate) report.Cost {
	cost := report.Cost{Trial: trial, Elapsed: rate.Elapsed}
	for _, p := range rate.Processes {
		switch p.Name {
		case rate.Leader:
			p.Name = "leader"
		case ledgerload.Workers:
		default:
			p.Name = "follower"
		}
		cost.Processes = append(cost.Processes, report.Use{Name: p.Name, CPU: p.CPU, Peak: p.PeakMemory})
	}
	return cost
}

// measureLedger sets the rate at which the ledger takes small files against the store's.
func measureLedger(ctx context.Context, s *site) error {
	from, err := s.newFolder(smallFiles/4, smallSize)
	if err != nil {
		return err
	}
	return s.rounds(ctx, 1, func(ctx context.Context, r *round) error {
		var ledger ledgerload.Rate
		var store report.Cost
		err := r.alternate(func() (err error) {
			ledger, err = ledgerload.Throughput(ctx, s.ledgerConfig(), 8*time.Second)
			return err
		}, func() (err error) {
			store, err = r.copyWithS5cmd(ctx, "5,000 files of 4 KiB: s5cmd", from, s5cmdSmall)
			return err
		})
		s.sheet.Costs = append(s.sheet.Costs, ledgerCost("The ledger under simulated workers", ledger))
		s.sheet.Read(report.Target{What: "Files a second through the ledger"}, ledger.PerSecond())
		s.sheet.Read(ratio("That, against the rate at which the store takes small files", report.AtLeast, 20), ledger.PerSecond()/(store.Rate()/smallSize))
		return err
	})
}

// measureGrowth compares a ledger of 100,000 paths with the same one at a million.
func measureGrowth(ctx context.Context, s *site) error {
	return s.repeat(ctx, func(ctx context.Context) error {
		g, err := ledgerload.Growth(ctx, s.ledgerConfig(), 100_000, 1_000_000)
		if err != nil {
			return err
		}
		grew := func(what string, small, large time.Duration) {
			s.sheet.Read(ratio(what, report.AtMost, 1.5), large.Seconds()/small.Seconds())
		}
		s.sheet.Costs = append(s.sheet.Costs, ledgerCost("The ledger from 80,000 to 120,000 paths", g.Small.Rate), ledgerCost("The ledger from 800,000 to 1,200,000 paths", g.Large.Rate))
		grew("1,000,000 paths against 100,000: processor time for a file", g.Small.Rate.CPUPerFile(), g.Large.Rate.CPUPerFile())
		grew("The latency of the status", g.Small.Status, g.Large.Status)
		grew("The latency of a page of files", g.Small.Page, g.Large.Page)
		s.sheet.Read(most("Heap for each of 1,000,000 paths", 600, " bytes"), g.Large.HeapPerPath())
		s.sheet.Read(most("Elections until each node has a snapshot of that size", 0, ""), float64(g.Elections))
		return nil
	})
}

// measureFailover kills the leader under load.
func measureFailover(ctx context.Context, s *site) error {
	return s.repeat(ctx, func(ctx context.Context) error {
		outage, err := ledgerload.Failover(ctx, s.ledgerConfig())
		s.sheet.Read(report.Target{What: "Leader killed to work resumed", Unit: " s"}, outage.Resumed.Seconds())
		s.sheet.Read(most("That, in election time-outs", 3, ""), outage.Resumed.Seconds()/outage.ElectionTimeout.Seconds())
		return err
	})
}

// repeat is rounds for a measure that needs neither Kafka nor a store.
func (s *site) repeat(ctx context.Context, run func(context.Context) error) error {
	for range s.runs {
		ctx, cancel := context.WithTimeout(ctx, roundLimit)
		err := run(ctx)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}
