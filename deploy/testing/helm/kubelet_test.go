//go:build helm

package helm

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

// envKubelet is set by kubelet.sh, to the node's address on the pods' bridge.
const envKubelet = "CHUNKLINE_TEST_KUBELET"

type pod struct {
	Metadata metadata
	Status   struct {
		PodIP             string
		ContainerStatuses []struct {
			Image        string
			Ready        bool
			RestartCount int
		}
	}
}

func (r release) pods(selector string) []pod {
	return get[list[pod]](r.t, r.path("", "pods?labelSelector="+url.QueryEscape(selector))).Items
}

// urls are those of the coordinators, at the addresses that their pods have now.
func (r release) urls() (urls []string) {
	for _, p := range r.pods("app.kubernetes.io/component=coordinator") {
		urls = append(urls, "http://"+p.Status.PodIP+":7400")
	}
	return urls
}

func (r release) ask(question func(*api.Client) error) error {
	client, err := api.Credentials{Token: string(r.secret("chunkline-token")["read-token"])}.NewClient(r.urls())
	if err != nil {
		return err
	}
	defer client.Close()
	return question(client)
}

// changeMembers runs a `chunkline cluster` command against the first coordinator.
func (r release) changeMembers(args ...string) {
	env := []string{"CHUNKLINE_INSECURE=true", "CHUNKLINE_COORDINATORS=" + r.urls()[0], "CHUNKLINE_TOKEN=" + string(r.secret("chunkline-token")["token"])}
	commands := rig.ProcessGroup{Dir: r.t.TempDir()}
	check(r.t, must(commands.Spawn("cluster", program, env, append([]string{"cluster"}, args...)...)).Succeed(r.t.Context()))
}

func (r release) awaitListening(name string) {
	await(r.t, &plane.ProcessGroup, name, func() error {
		address, err := r.resolve(name)
		if !address.IsValid() {
			return fmt.Errorf("it has no address: %w", cmp.Or(err, os.ErrNotExist))
		}
		connection, err := net.DialTimeout("tcp", netip.AddrPortFrom(address, 7400).String(), time.Second)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func (r release) pauseWorkers(paused bool) {
	_, err := plane.call(http.MethodPatch, r.path("apps/v1", workerDeployment), fmt.Appendf(nil, `{"spec": {"paused": %t}}`, paused))
	check(r.t, err)
}

func (r release) awaitRollout(resource string) {
	r.t.Helper()
	await(r.t, &plane.ProcessGroup, "the rollout of "+resource, func() error {
		w := get[workload](r.t, r.path("apps/v1", resource))
		s, n := w.Status, w.Spec.Replicas
		return unless(s.ObservedGeneration == w.Metadata.Generation && s.Replicas == n && s.UpdatedReplicas == n && s.ReadyReplicas == n, "its status is %+v", s)
	})
}

// awaitSettled waits until there are just so many pods, all run an image and are ready, and every worker reads.
// No container may have restarted.
func (r release) awaitSettled(image string, coordinators, workers int) (status api.Status) {
	r.t.Helper()
	r.awaitRollout(coordinatorSet)
	r.awaitRollout(workerDeployment)
	await(r.t, &plane.ProcessGroup, fmt.Sprintf("%d workers of %s", workers, image), func() error {
		pods, ready := r.pods(""), 0
		for _, p := range pods {
			for _, c := range p.Status.ContainerStatuses {
				if c.RestartCount > 0 {
					r.t.Fatalf("%s has restarted", p.Metadata.Name)
				}
				if c.Ready && strings.HasSuffix(c.Image, image) {
					ready++
				}
			}
		}
		if ready != len(pods) || ready != coordinators+workers {
			return fmt.Errorf("the pods are %+v", pods)
		}
		return r.ask(func(client *api.Client) (err error) {
			status, err = client.Status(r.t.Context())
			reading := 0
			for _, w := range status.Workers {
				reading += min(1, len(w.Partitions))
			}
			return unless(status.Leader != "" && len(status.Nodes) == coordinators && reading == workers, "%v, and the status is %+v", err, status)
		})
	})
	return status
}

func (r release) logIfFailed() {
	if !r.t.Failed() {
		return
	}
	r.t.Log(plane.Logs())
	for _, event := range get[list[struct{ Message string }]](r.t, r.path("", "events?fieldSelector=type=Warning")).Items {
		r.t.Log(event.Message)
	}
	for _, path := range must(filepath.Glob("/var/log/pods/*/*/*.log")) {
		log, _ := os.ReadFile(path) // the kubelet may have removed it
		r.t.Logf("%s:\n%s", path, log[max(0, len(log)-3000):])
	}
}

func TestKubelet(t *testing.T) {
	address := os.Getenv(envKubelet)
	if address == "" {
		t.Skip("needs namespaces of its own: run make test-kubelet")
	}
	began := time.Now()
	done := func(step string) { t.Logf("%4.0f s  %s", time.Since(began).Seconds(), step) }
	r := newRelease(t, "files")
	defer r.logIfFailed()
	startNode(t, address, netip.PrefixFrom(netip.MustParseAddr(address), 24).Masked().String())
	r.serveDNS(address)

	broker, endpoint := address+":9092", address+":9000"
	kafka := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(func(network, _ string) (net.Listener, error) { return net.Listen(network, broker) })))
	t.Cleanup(kafka.Close)
	store := startBucket(t, r)
	gateway := &http.Server{Handler: httputil.NewSingleHostReverseProxy(must(url.Parse(store.Endpoint)))}
	go gateway.Serve(must(net.Listen("tcp", endpoint))) //nolint:errcheck // it ends only when closed
	defer gateway.Close()

	values := fmt.Sprintf(`
brokers: [%q]
dest: s3://delivered
s3: {endpoint: "http://%s", region: %s, existingSecret: s3}
image: {pullPolicy: Never}
tls: {insecure: true} # the test calls the pods by their addresses, which no certificate has
worker:
  replicas: 1
  extraEnv: [{name: AWS_EC2_METADATA_DISABLED, value: "true"}]
`, broker, endpoint, store.Region)
	r.apply(values)
	r.awaitSettled("chunkline:local", 3, 1)
	files := startTraffic(t, broker)
	files.awaitProgress()
	done("installed")

	r.pauseWorkers(true)
	r.apply(values, "--set=image.tag=next")
	r.awaitRollout(coordinatorSet)
	if updated := r.workers().Status.UpdatedReplicas; updated != 0 {
		t.Errorf("%d workers were upgraded before the coordinators", updated)
	}
	r.pauseWorkers(false)
	status := r.awaitSettled("chunkline:next", 3, 1)
	files.awaitProgress()
	done("upgraded every pod")

	leader := get[pod](t, r.path("", "pods/"+status.Leader))
	_, err := plane.call(http.MethodDelete, r.path("", "pods/"+status.Leader), nil)
	check(t, err)
	await(t, &plane.ProcessGroup, "the leader's pod to go", func() error {
		return unless(!slices.ContainsFunc(r.pods(""), func(p pod) bool { return p.Metadata.UID == leader.Metadata.UID }), "it is there")
	})
	r.awaitSettled("chunkline:next", 3, 1)
	if get[pod](t, r.path("", "pods/"+status.Leader)).Status.PodIP == leader.Status.PodIP {
		t.Error("the new pod has the old address, so no name had to be resolved again")
	}
	files.awaitProgress()
	done("deleted the leader's pod")

	for _, workers := range []int{4, 1} {
		r.apply(values, fmt.Sprint("--set=image.tag=next,worker.replicas=", workers))
		r.awaitSettled("chunkline:next", 3, workers)
		files.awaitProgress()
		done(fmt.Sprint("scaled the workers to ", workers))
	}

	notes := r.apply(values, "--set=image.tag=next,coordinator.replicas=5,coordinator.resizeFrom=3")
	for _, command := range regexp.MustCompile(`cluster add (\S+=(\S+):7400)`).FindAllStringSubmatch(notes, -1) {
		r.awaitListening(command[2])
		r.changeMembers("add", command[1])
	}
	r.awaitSettled("chunkline:next", 5, 1)
	files.awaitProgress()
	done("grew to 5 coordinators")

	r.changeMembers("remove", "chunkline-coordinator-4")
	r.changeMembers("remove", "chunkline-coordinator-3")
	r.apply(values, "--set=image.tag=next,coordinator.replicas=3,coordinator.resizeFrom=5")
	r.awaitSettled("chunkline:next", 3, 1)
	files.awaitProgress()
	done("shrank to 3 coordinators")

	files.finish(store, func(path string) {
		await(t, &plane.ProcessGroup, path, func() error {
			return r.ask(func(client *api.Client) error {
				file, err := client.File(t.Context(), path)
				return unless(file.State == api.Published, "%v, and the file is %+v", err, file)
			})
		})
	})
	done(fmt.Sprintf("compared %d files", files.published.Load()+1))
}
