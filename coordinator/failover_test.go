package coordinator_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
)

func claim(request uint64) *wire.Op {
	return &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: request, Most: 10}}}
}

// stage makes a path ready to be merged from a segment.
func (w *worker) stage(path string, segment uint64) {
	w.Helper()
	w.submit(&wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: w.terms.SegmentName(w.name, segment), Reports: []*wire.Report{report(path, 1)}}}})
}

func (w *worker) beat(tokens ...uint64) (*wire.BeatReply, error) {
	return w.link.Heartbeat(w.Context(), &wire.Beat{Epoch: w.terms.Epoch, Worker: w.name, Tokens: tokens})
}

func TestEveryNodeForwardsToTheLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	for _, n := range c.nodes {
		client, id := c.client(n), n.config.Node.ID
		w := join(t, client, "via-"+id)
		w.publish(report(id, 1))
		await(t, "answers through "+id, func() error {
			_, beatErr := w.beat()
			file, fileErr := client.File(t.Context(), id)
			s, err := client.Status(t.Context())
			if file.State != api.Published || !slices.ContainsFunc(s.Workers, func(seen api.Worker) bool { return seen.ID == w.name }) {
				return errors.Join(beatErr, fileErr, err, fmt.Errorf("the file is %q and the status %+v", file.State, s))
			}
			return nil
		})
	}
	await(t, "the leader alone to take a request that has made its hop", func() error {
		var statuses []int
		for _, n := range c.nodes {
			status, _ := n.ask(t, "GET", "/v1/files", "", http.Header{"Chunkline-Forwarded": {"c9"}})
			statuses = append(statuses, status)
		}
		if slices.Sort(statuses); !slices.Equal(statuses, []int{200, 503, 503}) {
			return fmt.Errorf("the nodes answer %v", statuses)
		}
		return nil
	})
}

func TestStatusWithoutALeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	join(t, c.api, "w").publish(report("a", 1))
	last := c.leader()
	c.kill(c.others(last)[0])
	c.status("a node to be missed", func(s api.Status) bool {
		return slices.ContainsFunc(s.Nodes, func(n api.Node) bool { return n.State == "unreachable" })
	})
	c.kill(c.others(last)[1])
	c.status("the last node's own view", func(s api.Status) bool {
		return s.Leader == "" && s.Files.Published == 1 && len(s.Nodes) == 3 && s.AnsweredBy == last.config.Node.ID &&
			len(s.Problems) == 3 && strings.Contains(s.Problems[0], "no leader") && !s.AsOf.IsZero() && !s.WorkersAsOf.IsZero()
	})
	// A leader that cannot be verified steps down a moment later.
	await(t, "the node to be unready", func() error {
		if status, _ := last.ask(t, "GET", "/readyz", "", nil); status != http.StatusServiceUnavailable {
			return fmt.Errorf("status %d", status)
		}
		return nil
	})
	for route, want := range map[string]int{
		"/healthz": 200, "/v1/files": 503, "/v1/files/a": 503, "/v1/sources": 503,
		"/v1/files?stale=true": 200, "/v1/files/a?stale=true": 200, "/v1/files/b?stale=true": 404, "/v1/sources?stale=true": 200,
	} {
		if status, body := last.ask(t, "GET", route, "", nil); status != want {
			t.Errorf("%s gives %d %s, want %d", route, status, body, want)
		}
	}

	back := c.others(last)[0]
	c.network.Heal(back.config.Node.ID)
	back.start(t)
	c.status("the quorum's return", func(s api.Status) bool { return s.Leader != "" && s.Files.Published == 1 })
}

func TestRequestRepeatedAfterTheLeaderDiesGetsNoSecondLease(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	holder, rival := join(t, c.api, "holder"), join(t, c.api, "rival")
	holder.stage("staged", 1)
	requests := []*wire.Op{claim(1), whole(report("whole", 1), 2)}
	var tokens []uint64
	for _, op := range requests {
		tokens = append(tokens, holder.lease(op).Token)
	}

	c.kill(c.leader())
	for i, op := range requests {
		if again := holder.lease(op).Token; again != tokens[i] {
			t.Errorf("the repeat got the token %d, and the first request %d", again, tokens[i])
		}
		if tasks := rival.submit(op).Tasks; len(tasks) > 0 {
			t.Errorf("a rival was granted %v", tasks)
		}
		if !holder.submit(confirm(tokens[i])).Confirmed {
			t.Errorf("lease %d did not outlive the leader", tokens[i])
		}
	}
}

// noForwarding keeps a call at the node that gets it, whoever leads by then.
type noForwarding struct{}

func (noForwarding) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set("Chunkline-Forwarded", "test")
	r.Close = true
	return http.DefaultClient.Do(r)
}

func TestLeaderThatIsCutOffGrantsAndRenewsNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	w := join(t, c.api, "w")
	token, leader := w.lease(whole(report("a", 1), 1)).Token, c.leader()
	service := wire.NewWorkerServiceClient(noForwarding{}, "http://"+leader.listen)
	c.network.Isolate(leader.config.Node.ID)

	// All at once, while it still takes itself for the leader.
	var calls sync.WaitGroup
	for _, op := range []*wire.Op{confirm(token), whole(report("b", 1), 2)} {
		calls.Go(func() {
			if reply, err := service.Submit(t.Context(), &wire.Submission{Epoch: w.terms.Epoch, Worker: w.name, Ops: []*wire.Op{op}}); err == nil {
				t.Errorf("%v is answered with %v", op, reply)
			}
		})
	}
	// Each follower may have had one acknowledgement on its way in.
	var err error
	for range 3 {
		_, err = service.Heartbeat(t.Context(), &wire.Beat{Epoch: w.terms.Epoch, Worker: w.name, Tokens: []uint64{token}})
	}
	if err == nil {
		t.Error("the lease is renewed")
	}
	calls.Wait()
}

func TestSilentWorkersLeaseExpires(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	c := startCluster(t, 1, func(config *coordinator.Config) { config.Settings.Lease = lease })
	silent, heir := join(t, c.api, "silent"), join(t, c.api, "heir")
	silent.stage("a", 1)
	asked := time.Now()
	first := silent.lease(claim(1))
	var tasks []*wire.Task
	await(t, "the task to be offered again", func() error {
		if tasks = heir.submit(claim(1)).Tasks; len(tasks) == 0 {
			return errors.New("no task")
		}
		return nil
	})
	if waited := time.Since(asked); waited < lease || tasks[0].Path != "a" || tasks[0].Token <= first.Token {
		t.Errorf("after %s the heir got %v", waited, tasks)
	}
	if silent.submit(confirm(first.Token)).Confirmed || !slices.Equal(must(silent.beat(first.Token))(t).Lost, []uint64{first.Token}) {
		t.Error("the silent worker still holds its lease")
	}
}

func TestANodeThatRestartsWithoutAMajorityShowsWhatItHas(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, func(c *coordinator.Config) { c.Node.SnapshotEntries = 4 })
	w := join(t, c.api, "w")
	for _, path := range []string{"a", "b", "c"} {
		w.publish(report(path, 1))
	}
	last := c.leader()
	for _, n := range c.nodes {
		c.kill(n)
	}
	c.network.Heal(last.config.Node.ID)
	last.start(t)
	c.status("its own log", func(s api.Status) bool {
		return s.Leader == "" && s.Files.Published == 3 && !s.AsOf.IsZero() && s.Progress.State == api.NotKnown
	})
	for route, want := range map[string]string{"/v1/files/c?stale=true": "published", "/metrics": `chunkline_files{state="published"} 3`} {
		if _, body := last.ask(t, "GET", route, "", nil); !strings.Contains(body, want) {
			t.Errorf("%s gives %s", route, body)
		}
	}

	other := c.others(last)[0]
	c.network.Heal(other.config.Node.ID)
	other.start(t)
	w.publish(report("d", 1))
	await(t, "the node to show the live ledger", func() error {
		if _, body := last.ask(t, "GET", "/metrics", "", nil); !strings.Contains(body, `chunkline_files{state="published"} 4`) {
			return fmt.Errorf("its metrics are %s", body)
		}
		return nil
	})
}
