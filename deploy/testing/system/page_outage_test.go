//go:build browser

package system

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

func TestStatusPageAccountsForEveryWorker(t *testing.T) {
	t.Parallel()
	broker, err := services.StartPrivateKafka(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(broker.Kill)
	p := launch(t, patience, brisk(rig.Config{Workers: 1, ProxyStore: true, Services: &services.Set{Kafka: broker, S3: servers.S3}}))
	leader := p.leader()
	b := p.browse(leader.URL)
	b.says("lag", "caught up")
	crash := func() string {
		id := p.awaitStatus("a worker", func(s api.Status) bool { return len(s.Workers) == 1 }).Workers[0].ID
		p.Workers()[0].Kill()
		return id
	}

	crashed := crash()
	b.shows("workers", crashed+" gone")
	b.says("health", "needs attention")
	p.disturb(faults.Cut(), func(faults.Request) bool { return true })
	p.addWorker()
	b.shows("workers", crashed+" gone", " waiting")
	b.lacks("workers", "B/s")
	b.says("rate", "not known")
	b.shows("problems", "is waiting for the store: ")
	b.lacks("problems", "no worker is running")
	p.awaitMetric(leader.Server, "chunkline_gone_workers", "", 1)
	p.awaitMetric(leader.Server, "chunkline_waiting_workers", "", 1)
	b.dress("gone", "light", 1280)
	p.clearFaults()
	b.lacks("workers", crashed)
	b.says("health", "healthy")
	b.says("lag", "caught up")

	broker.Kill()
	b.shows("workers", "The lag is not known: ")
	b.shows("problems", "Kafka")
	b.says("lag", "lag not known")
	hasRows(t, p.run(0, "status").Stdout, "Lag not known: ")
	for server, name := range map[rig.Server]string{leader.Server: "chunkline_lag_records", p.Workers()[0].Server: "chunkline_worker_lag_records"} {
		p.await(name+" to go", func() error {
			s, err := p.scrape(server)
			if s[name] != nil {
				return fmt.Errorf("it is %v", s[name])
			}
			return err
		})
	}

	crashed = crash()
	waiting := p.addWorker()
	b.shows("problems", "is waiting for Kafka: ", "connection refused")
	b.shows("workers", crashed+" gone")
	hasRows(t, p.run(0, "status").Stdout, crashed+" .* gone$", "Warning the heartbeats of worker "+crashed)
	b.paste(b.command("workers", "acknowledge worker"))
	b.lacks("workers", crashed)
	mentions(t, p.run(1, "acknowledge", "worker", crashed).Stderr, "is gone")
	must(t, waiting.Stop(stopLimit))
	b.shows("problems", "no worker is running")
	b.lacks("workers", "gone", "waiting")
}

func TestStatusPageOfAReceiver(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	filter := []string{"--include", "*.txt", "--include", "app/", "--exclude", "secret.*"}
	r.start(filter...)
	b := r.browse(r.server.URL)
	r.produce(small("movie.mp4").All(0))
	b.shows("filter", "Include", "*.txt", "Exclude", "secret.*", "Skipped since it started: 1", "movie.mp4")

	tree := t.TempDir()
	writeFile(t, tree, "stays", random(10))
	writeFile(t, tree, "goes", random(20))
	r.mirror(0, tree)
	must(t, os.Remove(filepath.Join(tree, "goes")))
	r.mirror(0, tree)
	mirror := r.awaitStatus("the second manifest", func(s api.Status) bool {
		return len(s.Mirrors) == 1 && s.Mirrors[0].Applied.ID == s.Mirrors[0].Manifest.ID
	}).Mirrors[0]
	b.shows("mirrors", "app\tapplied", mirror.Applied.ID)
	b.shows("files", "app/goes\tremoved")
	b.open("app/goes")
	b.shows("detail", "It was removed, because its mirror no longer lists it", "Kept as")
	hasRows(t, r.run(0, "files").Stdout, "removed .*app/goes")
	printed := r.run(0, "status").Stdout
	hasRows(t, printed, "Include \\*.txt app/$", "Skipped 1 ", "movie.mp4 ", "MIRROR STATE APPLIED MANIFEST LACKS", "app \\w+ "+mirror.Applied.ID+" of ")
	if stays, err := r.API.File(r.ctx, "app/stays"); !stays.Mirrored {
		t.Errorf("a mirror's file is not said to be one (error: %v)", err)
	}
	for path, advice := range map[string]string{"app/damaged": "the next send --mirror sends it again", "damaged.txt": "chunkline send --wait"} {
		damaged := small(path).Records(0, 0)
		damaged[0].Value[0]++
		r.produce(damaged)
		b.open(path)
		b.shows("next-step", advice)
	}
	b.dress("receiver", "light", 1280)

	// From the receiver's death on, each state of the page is checked. It may say "caught up" only once it has the backlog.
	const backlog = 30
	r.process.Kill()
	b.shows("problems", "the receiver does not answer")
	for i := range backlog {
		r.produce(small(fmt.Sprint(i, ".txt")).All(int32(i % partitions)))
	}
	b.evaluate(fmt.Sprintf(`(window.untruths = new Set(), new MutationObserver(() => {
		const known = [...document.querySelectorAll("#counts b")].slice(0, 3).reduce((sum, b) => sum + Number(b.innerText), 0);
		if (document.getElementById("lag").innerText === "caught up" && !(known >= %d)) untruths.add("caught up with " + known);
		untruths.add(document.body.innerText.match(/(?<!--)coordinator|majority|leader/i)?.[0] ?? "");
	}).observe(document.body, {subtree: true, childList: true, characterData: true}))`, backlog))
	r.start(filter...)
	b.says("lag", "caught up")
	b.says("health", "healthy")
	b.is(`[...untruths].join("")`, "")
}
