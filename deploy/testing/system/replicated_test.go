package system

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// brokers is a cluster of three. Its tests take turns, and each leaves all three running.
type brokers struct {
	*testing.T
	kafka *services.Kafka
}

func TestReplicatedKafka(t *testing.T) {
	if kind, _ := services.Selected(); kind != services.Real {
		t.Skip("the embedded broker has no replicas")
	}
	t.Parallel()
	kafka, err := services.StartApacheCluster(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(kafka.Kill)
	for _, test := range []struct {
		name string
		run  func(brokers)
	}{
		{"created topics", createdTopics},
		{"dead broker", deadBroker},
		{"partition without a leader", partitionWithoutALeader},
		{"too few replicas in sync", tooFewReplicasInSync},
		{"unclean election", uncleanElection},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(brokers{t, kafka}) })
		for _, node := range kafka.Nodes {
			must(t, node.Start(t.Context()))
		}
	}
}

func (b brokers) kill(id int) { b.kafka.Nodes[id-1].Kill() }

func (b brokers) restart(id int) { must(b.T, b.kafka.Nodes[id-1].Start(b.Context())) }

// site is a pipeline with a watched directory.
type site struct {
	*pipeline
	dir     string
	watcher *rig.Process
}

// site starts no worker and no watcher. A nil layout gives three replicas of each partition.
func (b brokers) site(layout *rig.Layout) *site {
	b.Helper()
	c := rig.Config{Layout: layout, Services: &services.Set{Kafka: b.kafka, S3: servers.S3}}
	return &site{pipeline: launch(b.T, 2*patience, brisk(c)), dir: b.TempDir()}
}

func (s *site) start(workerFlags ...string) {
	s.addWorker(workerFlags...)
	s.watcher = s.watch(s.dir)
}

func (s *site) stop() {
	must(s.t, errors.Join(s.watcher.Stop(stopLimit), s.Workers()[0].Stop(stopLimit)))
}

// batch is the contents of some files by their paths.
type batch map[string][]byte

func writeBatch(t *testing.T, dir, name string, n int) batch {
	return writeBatchOfSize(t, dir, name, n, 3000)
}

func writeBatchOfSize(t *testing.T, dir, name string, n, size int) batch {
	files := batch{}
	for i := range n {
		path := fmt.Sprintf("%s/%02d", name, i)
		files[path] = random(size)
		replaceFile(t, dir, path, files[path])
	}
	return files
}

// drop gives the watcher enough files to fall on every partition.
func (s *site) drop(name string) batch { return writeBatch(s.t, s.dir, name, 2*partitions) }

func (p *pipeline) sendBatch(name string, n int, flags ...string) batch {
	p.t.Helper()
	dir := p.t.TempDir()
	files := writeBatch(p.t, dir, name, n)
	must(p.t, p.Send(p.ctx, append(flags, dir)...))
	return files
}

func (p *pipeline) receives(batches ...batch) {
	p.t.Helper()
	for _, files := range batches {
		for path, data := range files {
			p.arrivesAt(path, data)
		}
	}
}

func (p *pipeline) awaitProblem(text string) {
	p.t.Helper()
	p.awaitStatus("the problem "+text, func(s api.Status) bool {
		return slices.ContainsFunc(s.Problems, func(problem string) bool { return strings.Contains(problem, text) })
	})
}

// awaitInSync waits until a broker is, or is not, in sync for all partitions that it has a replica of.
func (p *pipeline) awaitInSync(id int32, want bool) {
	p.t.Helper()
	p.await(fmt.Sprint("the replicas of broker ", id), func() error {
		topics, err := p.Admin.ListTopics(p.ctx, p.Topic)
		for _, state := range topics[p.Topic].Partitions {
			if slices.Contains(state.Replicas, id) && (state.Leader >= 0 && slices.Contains(state.ISR, id)) != want {
				return fmt.Errorf("%+v", state)
			}
		}
		return errors.Join(err, topics[p.Topic].Err)
	})
}

// loseBroker kills broker 1 under two sites. The processes of one keep running, and those
// of the other are stopped before and started afterwards, with backlog as a file in
// partition 0 that they have yet to read.
func (b brokers) loseBroker(layout *rig.Layout, backlog *rig.File) (running, stopped *site) {
	running, stopped = b.site(layout), b.site(layout)
	for _, s := range []*site{running, stopped} {
		s.start()
		s.receives(s.drop("before"))
		s.awaitInSync(1, true)
	}
	stopped.stop()
	stopped.produce(backlog.All(0))
	b.kill(1)
	stopped.start()
	return running, stopped
}

// recover brings broker 1 back, and checks that nothing stays behind.
func (b brokers) recover(sites ...*site) {
	b.restart(1)
	for _, s := range sites {
		s.awaitInSync(1, true)
		s.receives(s.drop("after"))
		s.healthy()
		s.quiet()
		if status := s.status(); status.Gaps != 0 || status.Files.Failed != 0 || strings.Contains(s.watcher.Stderr(), "has lost") {
			b.Errorf("a loss was reported where there was none: %+v\n%s", status, s.watcher.Stderr())
		}
	}
}

func createdTopics(b brokers) {
	p := b.site(&rig.Layout{Replicas: [][]int32{{1, 2}}, Unclean: true})
	hasRows(b.T, p.run(0, "doctor").Stdout, "warn replication .* is 2 on 3 brokers", "warn unclean election")

	fresh := p.Topic + "-fresh"
	p.addWorker("--topic", fresh)
	p.sendBatch("first", 1, "--topic", fresh, "--wait")
	report := p.run(0, "doctor", "--topic", fresh).Stdout
	for _, topic := range []string{fresh, fresh + ".dead", fresh + ".events"} {
		hasRows(b.T, report, "ok replication "+topic+" the replication factor is 3, and min.insync.replicas is 2")
	}
}

func deadBroker(b brokers) {
	backlog := small("backlog")
	running, stopped := b.loseBroker(nil, backlog)
	for _, s := range []*site{running, stopped} {
		s.receives(s.drop("meanwhile"), s.sendBatch("sent", partitions, "--wait"))
		s.healthy()
	}
	stopped.arrives(backlog)
	hasRows(b.T, running.run(0, "doctor").Stdout, "warn partitions .* not in sync")

	fresh := running.Topic + "-fresh"
	running.sendBatch("elsewhere", 1, "--topic", fresh)
	topics, err := running.Admin.ListTopics(running.ctx, fresh)
	if replicas := topics[fresh].Partitions.NumReplicas(); err != nil || replicas != 3 {
		b.Errorf("a topic created while a broker is down has %d replicas (error: %v)", replicas, err)
	}
	b.recover(running, stopped)
}

func partitionWithoutALeader(b brokers) {
	const cause = "no leader for partition 0"
	backlog := small("backlog")
	running, stopped := b.loseBroker(&rig.Layout{Replicas: [][]int32{{1}, {2}, {3}}}, backlog)
	for _, s := range []*site{running, stopped} {
		s.receives(s.drop("meanwhile"), s.sendBatch("sent", partitions, "--wait"))
		s.awaitProblem(cause)
		s.awaitOutput(s.watcher, 1, cause)
	}
	hasRows(b.T, running.run(1, "doctor").Stdout, "fail partitions .*"+cause)
	stopped.absent(backlog)
	b.recover(running, stopped)
	stopped.arrives(backlog)
}

func tooFewReplicasInSync(b brokers) {
	const cause = "fewer in-sync replicas than min.insync.replicas"
	backlog := small("backlog")
	running, stopped := b.loseBroker(&rig.Layout{Replicas: [][]int32{{2, 1}, {3, 1}}, MinInSync: 2}, backlog)
	waiting := map[*site]batch{running: running.drop("meanwhile"), stopped: stopped.drop("meanwhile")}
	for s := range waiting {
		s.awaitOutput(s.watcher, 1, cause)
		s.awaitProblem(cause)
		s.awaitReadiness(s.Workers()[0].Server, http.StatusServiceUnavailable, cause)
	}
	hasRows(b.T, running.run(1, "doctor").Stdout, "fail partitions .*"+cause)
	stopped.arrives(backlog) // reading needs no replica but the leader
	b.recover(running, stopped)
	for s, files := range waiting {
		s.receives(files)
	}
}

// uncleanElection lets broker 2 take the lead without the records that only broker 1 has.
func uncleanElection(b brokers) {
	layout := &rig.Layout{Replicas: [][]int32{{1, 2}}, Unclean: true}
	running, stopped, unread := b.site(layout), b.site(layout), b.site(layout)
	far := b.site(layout)
	readers := []*site{running, far, stopped}
	unread.watcher = unread.watch(unread.dir)
	for _, s := range readers {
		s.start(map[*site][]string{far: manyConnections}[s]...)
		s.receives(s.sendBatch("replicated", 10))
		s.awaitInSync(2, true)
	}

	b.kill(2)
	replicated := map[*site]int64{} // ten files, and the watcher's heartbeats so far
	for _, s := range readers {
		s.await("the log's end", func() error {
			ends, err := s.Admin.ListEndOffsets(s.ctx, s.Topic)
			replicated[s] = ends[s.Topic][0].Offset
			return cmp.Or(err, ends.Error())
		})
		s.receives(s.sendBatch("read", 20))
		s.caughtUp()
	}
	must(b.T, stopped.Workers()[0].Stop(stopLimit))
	// A watcher that starts asks for a receipt with a file's last chunk, so that must not be the only one.
	cut := map[*site]batch{stopped: writeBatchOfSize(b.T, stopped.dir, "cut", 6, defaultChunk+1), unread: unread.drop("cut")}
	for s, files := range cut {
		s.awaitOutput(s.watcher, len(files), "cut/")
	}
	must(b.T, stopped.watcher.Stop(stopLimit))
	writeFile(b.T, unread.Dir, "awaited", random(100))
	awaiting, err := unread.StartSender("awaiting", "send", "--wait", "-v", "awaited")
	must(b.T, err)
	// A record whose acknowledgement died with the broker would be written again, and not be lost.
	unread.awaitOutput(awaiting, 1, "sent awaited")

	b.kill(1)
	b.restart(2)
	result, err := awaiting.Result(unread.ctx)
	if mentions(b.T, result.Stderr, "has lost records that it had acknowledged"); err != nil || result.Status != 1 {
		b.Errorf("send --wait ended with status %d (error: %v)", result.Status, err)
	}
	// These take the offsets of the lost records, and more.
	later := map[*site]batch{running: running.sendBatch("later", 40), far: far.sendBatch("later", 40), stopped: stopped.sendBatch("later", 40)}
	// The watchers must find the loss by themselves. A site that is at work could have the files sent again first.
	stopped.watcher = stopped.watch(stopped.dir)
	for s, files := range cut {
		s.awaitOutput(s.watcher, 1, fmt.Sprintf("Kafka has lost\" files=%d", len(files)))
		s.addWorker()
	}
	for _, s := range readers {
		s.receives(later[s])
		status := s.awaitStatus("the truncation to be reported", func(s api.Status) bool { return s.Gaps > 0 })
		if gap := status.RecentGaps[0]; status.Gaps != 1 || gap.From < 10 || gap.From > replicated[s] || gap.Records < 20 {
			b.Errorf("got %d gaps, %+v, want one of the 20 records from an offset of 10 to %d", status.Gaps, status.RecentGaps, replicated[s])
		}
	}
	for s, files := range cut {
		s.receives(files)
	}
}
