package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"chunkline/deploy/testing/bench/internal/nightly"
	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
)

// deltaBytes counts what a night's changes to files of one size put into Kafka. Counts do not vary, so it runs once.
type deltaBytes struct {
	title string
	size  int64
}

func (d deltaBytes) measure(ctx context.Context, s *site) error {
	d.size = s.scaled(d.size)
	return s.receiverRound(ctx, func(ctx context.Context, r *round, receiver *rig.Process) error {
		daemon, err := r.startRsyncd(ctx)
		if err != nil {
			return err
		}
		for _, kind := range nightly.Kinds {
			if err := d.againstRsync(ctx, r.newOrigin(receiver), daemon, kind); err != nil {
				return err
			}
		}
		return d.underOtherNames(ctx, r, receiver)
	})
}

// receiverRound is a round on Kafka alone, with a receiver that has joined its group.
func (s *site) receiverRound(ctx context.Context, run func(context.Context, *round, *rig.Process) error) error {
	return s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
		receiver, err := r.startReceiver()
		if err == nil {
			err = r.awaitMember(ctx)
		}
		if err != nil {
			return err
		}
		return errors.Join(run(ctx, r, receiver), receiver.Stop(time.Minute))
	})
}

func (d deltaBytes) againstRsync(ctx context.Context, o *origin, daemon *rsyncd, kind nightly.Kind) error {
	title, local := d.title+", "+kind.Title, o.local(kind.Name)
	if err := errors.Join(os.MkdirAll(o.dir, 0o755), kind.Write(ctx, local, d.size, false), daemon.seed(local)); err != nil {
		return err
	}
	if err := errors.Join(o.setUp(ctx), kind.Write(ctx, local, d.size, true)); err != nil {
		return err
	}
	_, produced, err := o.send(ctx, title+": chunkline", "--delta")
	if err != nil {
		return err
	}
	_, moved, err := o.rsync(ctx, title+": rsync -z", daemon, local, "-z")
	o.sheet.Read(report.Target{What: title + ": into Kafka", Unit: " KiB"}, float64(produced)/kib)
	o.sheet.Read(ratio(title+": that, against rsync -z", report.AtMost, 1.5), float64(produced)/float64(moved))
	return errors.Join(err, o.remove(), os.Remove(filepath.Join(daemon.dir, kind.Name)))
}

// underOtherNames sets the dump's change under another name against the same change under its own. The files of the
// second night are listed with what they hold.
func (d deltaBytes) underOtherNames(ctx context.Context, r *round, receiver *rig.Process) error {
	first, second, fresh := filepath.Join(r.Dir, "first"), filepath.Join(r.Dir, "second"), filepath.Join(r.Dir, "fresh")
	err := errors.Join(nightly.Dump.Write(ctx, first, d.size, false), nightly.Dump.Write(ctx, second, d.size, true), os.WriteFile(fresh, []byte("begun\n"), 0o644))
	if err != nil {
		return err
	}
	const name = "2026-01-01.sql"
	var own int64
	for i, move := range []struct {
		what string
		to   string
		left string // what the old name holds afterwards
	}{
		{"under its own name", name, ""},
		{"renamed", "orders.backup", ""},
		{"copied", "orders.backup", first},
		{"rotated", name + ".1", fresh},
		{"filed under a new date", "2026-01-02.sql", first},
	} {
		o := r.newOrigin(receiver)
		if err := errors.Join(os.MkdirAll(o.dir, 0o755), copyFile(first, o.local(name)), o.setUp(ctx)); err != nil {
			return err
		}
		if move.left != first {
			err = os.Rename(o.local(name), o.local(move.to))
		}
		if move.left == fresh {
			err = errors.Join(err, copyFile(fresh, o.local(name)))
		}
		if err := errors.Join(err, copyFile(second, o.local(move.to))); err != nil {
			return err
		}
		_, produced, err := o.send(ctx, d.title+", the dump "+move.what, "--delta", "--changed")
		if err := errors.Join(err, o.remove()); err != nil {
			return err
		}
		if i == 0 {
			own = produced
			continue
		}
		r.sheet.Read(most(fmt.Sprintf("%s, the dump changed and %s: bytes beyond those under its old name, of its size", d.title, move.what), 0.1, "%"),
			100*float64(produced-own)/float64(d.size))
	}
	return nil
}

// origin is a directory that is sent to a receiver, with a journal and a prefix of its own.
type origin struct {
	*round
	receiver           *rig.Process
	dir, state, prefix string
}

func (r *round) newOrigin(receiver *rig.Process) *origin {
	name := rand.Text()
	return &origin{r, receiver, filepath.Join(r.Dir, name), filepath.Join(r.Dir, name+"-state"), name}
}

func (o *origin) local(name string) string { return filepath.Join(o.dir, name) }

func (o *origin) args(flags ...string) []string {
	return slices.Concat([]string{"send", "--topic", o.Topic, "--source", "bench", "--state-dir", o.state, "--prefix", o.prefix, o.dir}, flags)
}

// setUp delivers the files as bases, without crossing any path.
func (o *origin) setUp(ctx context.Context) error {
	sender, err := o.Spawn("sender", o.chunkline, o.kafka.Env(), o.args("--delta")...)
	if err != nil {
		return err
	}
	return sender.Succeed(ctx)
}

// send times a sender from before its start until it has ended. It checks the files, and tells by how much the
// broker's log has grown.
func (o *origin) send(ctx context.Context, name string, flags ...string) (cost report.Cost, produced int64, err error) {
	entries, err := os.ReadDir(o.dir)
	if err != nil {
		return cost, 0, err
	}
	var size int64
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return cost, 0, err
		}
		size += info.Size()
	}
	before, err := o.topicSize(o.Topic)
	if err = errors.Join(err, warm(filepath.Join(o.Directory, o.prefix, "*")), warm(o.local("*"))); err != nil {
		return cost, 0, err
	}
	cost, err = o.trial(ctx, name, withKafka, size, func(m *meter) error {
		if err := m.join("receiver", o.receiver); err != nil {
			return err
		}
		sender, err := o.spawn("sender", o.chunkline, o.kafka.Env(), o.args(flags...)...)
		return m.finish("sender", sender, err)
	})
	if err != nil {
		return cost, 0, err
	}
	after, err := o.topicSize(o.Topic)
	for _, entry := range entries {
		err = errors.Join(err, sameFiles(o.local(entry.Name()), filepath.Join(o.Directory, o.prefix, entry.Name())))
	}
	return cost, after - before, err
}

// remove deletes the files at both ends.
func (o *origin) remove() error {
	return errors.Join(os.RemoveAll(o.dir), os.RemoveAll(filepath.Join(o.Directory, o.prefix)))
}
