package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"chunkline/deploy/testing/bench/internal/report"
)

const (
	titleSecureLarge = "3 files of 512 MiB"
	titleSecureSmall = "5,000 files of 4 KiB"
	whatSecureSmall  = "Sending " + titleSecureSmall + " signed and encrypted, against plain"

	// senderMemoryLimit is a sender's default budget and what it may take beyond that, in MiB.
	senderMemoryLimit = 64 + 64

	trustFile = `senders: [{name: bench, key: s.pub, prefixes: ["/"]}]` + "\n"
)

// protection is how a pipeline's records are protected. The flags name files in the round's directory.
type protection struct {
	name                     string
	senderFlags, workerFlags []string
	format                   string // of its records
}

var (
	plain   = protection{name: "plain", format: "1"}
	secured = protection{
		name:        "signed and encrypted",
		senderFlags: []string{"--sign-key", "s.key", "--encrypt-to", "e.pub"},
		workerFlags: []string{"--trust", "trust.yaml", "--decrypt-key", "e.key"},
		format:      "2",
	}
)

// passage is what it took to send files into Kafka, and then to drain them.
type passage struct{ sent, drained report.Cost }

// measureSecure sets a pipeline that signs and encrypts against one that does neither, for large files and for small.
func measureSecure(ctx context.Context, s *site) error {
	large, err := s.newFolder(3, s.scaled(512*mib))
	if err != nil {
		return err
	}
	small, err := s.newFolder(int(s.scaled(5000)), smallSize)
	if err != nil {
		return err
	}
	for number := range s.runs {
		without, with, err := passBoth(ctx, s, number, titleSecureLarge, large)
		if err != nil {
			return err
		}
		s.sheet.Read(ratio("Sending "+titleSecureLarge+" signed and encrypted, against plain", report.AtLeast, 0.75), with.sent.Rate()/without.sent.Rate())
		s.sheet.Read(ratio("Draining them, against plain", report.AtLeast, 0.75), with.drained.Rate()/without.drained.Rate())
		without.readMemory(&s.sheet, plain)
		with.readMemory(&s.sheet, secured)

		if without, with, err = passBoth(ctx, s, number, titleSecureSmall, small); err != nil {
			return err
		}
		s.sheet.Read(report.Target{What: "Draining " + titleSecureSmall + " signed and encrypted, against plain", Unit: "×"}, with.drained.Rate()/without.drained.Rate())
	}
	return nil
}

// measureSecureSmall times only the sender, for which a signature and a key are much of what a small file costs.
func measureSecureSmall(ctx context.Context, s *site) error {
	from, err := s.newFolder(int(s.scaled(5000)), smallSize)
	if err != nil {
		return err
	}
	for number := range s.runs {
		var without, with report.Cost
		turn := func(p protection, cost *report.Cost) func() error {
			return func() error {
				return s.kafkaRound(ctx, func(ctx context.Context, r *round) (err error) {
					*cost, err = p.send(ctx, r, titleSecureSmall, from)
					return err
				})
			}
		}
		if err := alternate(number, turn(plain, &without), turn(secured, &with)); err != nil {
			return err
		}
		s.sheet.Read(ratio(whatSecureSmall, report.AtLeast, 0.7), with.Rate()/without.Rate())
	}
	return nil
}

// passBoth takes the files through both pipelines, which take turns to be first as the run's number goes up.
func passBoth(ctx context.Context, s *site, number int, title string, from folder) (without, with passage, err error) {
	err = alternate(number, func() (err error) {
		without, err = plain.pass(ctx, s, title, from)
		return err
	}, func() (err error) {
		with, err = secured.pass(ctx, s, title, from)
		return err
	})
	return without, with, err
}

func (p passage) readMemory(sheet *report.Sheet, under protection) {
	sheet.Read(most("The sender's peak memory, "+under.name, senderMemoryLimit, " MiB"), peakOf(p.sent, "sender"))
	sheet.Read(most("The worker's peak memory, "+under.name, memoryLimit, " MiB"), peakOf(p.drained, "worker"))
}

// pass takes a round of its own, since all workers of a pipeline must agree on whether signatures are required.
func (p protection) pass(ctx context.Context, s *site, title string, from folder) (took passage, err error) {
	err = s.round(ctx, 0, defaultPartitions, func(ctx context.Context, r *round) (err error) {
		if took.sent, err = p.send(ctx, r, title, from); err == nil {
			err = r.warmTopic(r.Topic)
		}
		if err != nil {
			return err
		}
		took.drained, err = r.drain(ctx, "Draining "+title+": "+p.name, from.files, p.workerFlags...)
		return err
	})
	return took, err
}

// send times a sender until it ends, and checks that its records are of the expected kind.
func (p protection) send(ctx context.Context, r *round, title string, from folder) (cost report.Cost, err error) {
	if len(p.senderFlags) > 0 {
		err = r.makeKeys(ctx)
	}
	if err := errors.Join(err, from.warm()); err != nil {
		return cost, err
	}
	cost, err = r.trial(ctx, "Sending "+title+": "+p.name, withKafka, totalSize(from.files), func(m *meter) error {
		sender, err := r.StartSender("bench", "send", append([]string{from.dir}, p.senderFlags...)...)
		return m.finish("sender", sender, err)
	})
	if err != nil {
		return cost, err
	}
	return cost, r.checkFormat(ctx, p.format)
}

func (r *round) makeKeys(ctx context.Context) error {
	for kind, name := range map[string]string{"sign": "s", "encrypt": "e"} {
		keygen, err := r.Spawn("keygen", r.chunkline, nil, "keygen", kind, name)
		if err == nil {
			err = keygen.Succeed(ctx)
		}
		if err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(r.Dir, "trust.yaml"), []byte(trustFile), 0o644)
}
