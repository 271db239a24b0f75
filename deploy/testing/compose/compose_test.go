package compose

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

const (
	partitions = 12 // of a topic that chunkline creates
	chunkSize  = 256 << 10
	// The long file goes in instalments, so that it is surely unfinished during each upheaval.
	instalments     = 5
	instalmentCount = 2 * partitions
)

func TestCompose(t *testing.T) {
	s := newStack(t)
	delivered := map[string][]byte{"hello.txt": read(t, "../../../inbox/hello.txt")}
	long := rig.NewFile("long.bin", random(instalments*instalmentCount*chunkSize), chunkSize)
	began := time.Now()
	done := func(step string) { t.Logf("%4.0f s  %s", time.Since(began).Seconds(), step) }

	s.compose("up", "--wait")
	s.awaitWorkers(2)
	s.checkConfinement()
	done("built and started")

	delivered["a folder/watched.bin"], delivered["sent.bin"] = random(3<<20), random(12<<20)
	s.write("inbox/a folder/watched.bin", delivered["a folder/watched.bin"])
	s.run(s.program, "send", s.write("sent.bin", delivered["sent.bin"]))
	generations := s.awaitDelivered(delivered)
	if status := s.run(s.program, "status"); !strings.Contains(status, "coordinator-3:7400") {
		t.Errorf("chunkline status does not name the coordinators:\n%s", status)
	}
	if files := s.compose("exec", "-T", "worker", "chunkline", "files"); !strings.Contains(files, "sent.bin") {
		t.Errorf("chunkline files, in a worker, does not list sent.bin:\n%s", files)
	}
	if sites := s.run(s.program, "sites"); !strings.Contains(sites, "s3://delivered") {
		t.Errorf("chunkline sites does not list the cluster:\n%s", sites)
	}
	if _, err := s.get("http://127.0.0.1:8333/delivered/hello.txt"); err == nil || !strings.HasPrefix(err.Error(), "403") {
		t.Errorf("reading from S3 without the key: %v, want 403", err)
	}
	done("delivered from ./inbox and from the host")

	s.produce(long, 0)
	s.compose("up", "--wait", "--scale", "worker=5")
	s.awaitWorkers(5)
	s.awaitReceived(long, 1)
	done("scaled to 5 workers")

	if s.real {
		s.compose("--profile=monitoring", "up", "--wait", "--scale", "worker=5")
	} else {
		s.compose("up", "--wait", "prometheus") // Grafana has no stand-in
	}
	s.monitoring(5)
	done("checked the alerts and the dashboard's queries")

	s.produce(long, 1)
	s.compose("up", "--wait", "--scale", "worker=1")
	s.awaitWorkers(1)
	s.awaitReceived(long, 2)
	done("scaled to 1 worker")

	s.produce(long, 2)
	old := s.awaitStatus("a leader", func(api.Status) bool { return true })
	s.compose("kill", "coordinator-"+strings.TrimPrefix(old.Leader, "c"))
	s.awaitStatus("another leader", func(status api.Status) bool { return status.Leader != old.Leader })
	afterKill := map[string][]byte{"after-kill.bin": random(1 << 20)}
	s.write("inbox/after-kill.bin", afterKill["after-kill.bin"])
	generations["after-kill.bin"] = s.awaitDelivered(afterKill)["after-kill.bin"]
	delivered["after-kill.bin"] = afterKill["after-kill.bin"]
	s.awaitReceived(long, 3)
	done("killed the leader, " + old.Leader)

	s.produce(long, 3)
	s.restartElsewhere()
	s.awaitWorkers(2)
	s.awaitReceived(long, 4)
	s.produce(long, 4)
	// Once the watcher has sent a new file, it has also looked at the old ones.
	delivered["long.bin"], delivered["after-restart.bin"] = long.Data, random(1<<20)
	s.write("inbox/after-restart.bin", delivered["after-restart.bin"])
	now := s.awaitDelivered(delivered)
	for path, id := range generations {
		if now[path] != id {
			t.Errorf("%s was sent again after the restart", path)
		}
	}
	status := s.awaitStatus("three coordinators and no problems", func(status api.Status) bool {
		followers := 0
		for _, node := range status.Nodes {
			if node.State == "follower" {
				followers++
			}
		}
		return followers == 2 && len(status.Problems) == 0
	})
	if status.Epoch != old.Epoch || status.Files != (api.Counts{Published: int64(len(delivered))}) || status.Gaps+status.DeadLetters != 0 {
		t.Errorf("after the restart: %+v, want epoch %s, %d files published and nothing lost", status, old.Epoch, len(delivered))
	}
	s.checkConfinement()
	done("went down, came up at new addresses and finished the long file")
}

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// produce spreads one instalment of a file over all partitions.
func (s *stack) produce(file *rig.File, instalment int) {
	client, err := kgo.NewClient(kgo.SeedBrokers("127.0.0.1:9092"), kgo.DefaultProduceTopic("chunkline"),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordDeliveryTimeout(patience))
	check(s.t, err)
	defer client.Close()
	var records []*kgo.Record
	for i := range instalmentCount {
		records = append(records, file.Records(int32(i%partitions), instalment*instalmentCount+i)...)
	}
	check(s.t, client.ProduceSync(s.t.Context(), records...).FirstErr())
}

func (s *stack) awaitReceived(file *rig.File, instalments int) {
	s.t.Helper()
	s.awaitFile(file.Path, func(f api.File) bool {
		return f.State == api.Receiving && f.Chunks.Received == int64(instalments*instalmentCount)
	})
}

func (s *stack) awaitWorkers(n int) {
	s.t.Helper()
	s.awaitStatus(fmt.Sprintf("%d workers to share the partitions", n), func(status api.Status) bool {
		busy, held := 0, 0
		for _, worker := range status.Workers {
			busy += min(1, len(worker.Partitions))
			held += len(worker.Partitions)
		}
		return busy == n && held == partitions
	})
}

// awaitDelivered reads files back with the command of docs/cluster/deployment.md, and returns their generations' ids.
func (s *stack) awaitDelivered(files map[string][]byte) map[string]string {
	s.t.Helper()
	ids := map[string]string{}
	for path, want := range files {
		ids[path] = s.awaitFile(path, func(f api.File) bool { return f.State == api.Published }).ID
		got := s.run("curl", "-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "chunkline:chunkline-secret",
			"http://127.0.0.1:8333/delivered/"+strings.ReplaceAll(path, " ", "%20"))
		if got != string(want) {
			s.t.Errorf("%s: the %d bytes in the bucket differ from the %d that were sent", path, len(got), len(want))
		}
	}
	return ids
}

func (s *stack) checkConfinement() {
	for _, c := range s.containers() {
		if c.Config.Image == "chunkline:local" && c.Config.User != "65532:65532" {
			s.t.Errorf("%s runs as user %q", c.Name, c.Config.User)
		}
		if c.RestartCount > 0 {
			s.t.Errorf("%s has crashed %d times", c.Name, c.RestartCount)
		}
		for port, bindings := range c.NetworkSettings.Ports {
			for _, binding := range bindings {
				if binding.HostIP != "127.0.0.1" {
					s.t.Errorf("%s publishes %s on %q", c.Name, port, binding.HostIP)
				}
			}
		}
	}
}

// restartElsewhere runs `down` and `up`, with the old subnet taken so that no address stays the same.
func (s *stack) restartElsewhere() {
	before := map[string]bool{}
	for _, c := range s.containers() {
		before[c.address()] = true
	}
	subnet := s.run("docker", "network", "inspect", "--format={{(index .IPAM.Config 0).Subnet}}", project+"_default")
	s.compose("--profile=monitoring", "down")

	const squatter = project + "-squatter"
	s.run("docker", "network", "create", "--subnet="+strings.TrimSpace(subnet), squatter)
	defer s.run("docker", "network", "rm", squatter)
	s.compose("up", "--wait")
	for _, c := range s.containers() {
		if before[c.address()] {
			s.t.Errorf("%s has the old address %q", c.Name, c.address())
		}
	}
}
