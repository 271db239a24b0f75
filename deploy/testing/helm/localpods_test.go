//go:build helm

package helm

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// localPods runs a release's pods as processes. In their settings it replaces a DNS name that
// Kubernetes would publish, and the pod's own port, with an address on loopback, and a path on a
// volume with a path in a temporary folder. A wrong name or path is left as it is, and fails.
type localPods struct {
	rig.ProcessGroup
	t                     *testing.T
	release               release
	client                *http.Client
	dns                   []string // pairs of a name with its port, and an address
	coordinators, workers []*localPod
}

type localPod struct {
	name, address string
	owner         workload
	env           []string
	process       *rig.Process
}

func (p *localPod) container() container { return p.owner.Spec.Template.Spec.Containers[0] }

// newLocalPods reads the workloads from the API server. It starts nothing.
func newLocalPods(r release) *localPods {
	t := r.t
	l := &localPods{ProcessGroup: rig.ProcessGroup{Dir: t.TempDir()}, t: t, release: r}
	// The kubelet's probes do not verify certificates either.
	l.client = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	t.Cleanup(func() {
		if err := l.Close(); err != nil || t.Failed() {
			t.Errorf("%v\n%s", err, l.Logs())
		}
	})
	pods := func(owner workload) (pods []*localPod) {
		for i := range owner.Spec.Replicas {
			pods = append(pods, &localPod{name: fmt.Sprintf("%s-%d", owner.Metadata.Name, i), address: must(services.FreeAddr()), owner: owner})
		}
		return pods
	}
	set := r.coordinators()
	l.coordinators, l.workers = pods(set), pods(r.workers())

	peers := get[service](t, r.path("", "services/"+set.Spec.ServiceName))
	if s := peers.Spec; s.ClusterIP != "None" || !s.PublishNotReadyAddresses || !s.Selector.selects(set.Spec.Template.Metadata.Labels) {
		t.Fatalf("the service %+v gives no names to coordinators that are not ready", peers)
	}
	for _, p := range l.coordinators {
		name := fmt.Sprintf("%s.%s.%s.svc.cluster.local:%d", p.name, peers.Metadata.Name, r.namespace, p.container().Ports[0].ContainerPort)
		l.dns = append(l.dns, name, p.address)
	}
	return l
}

func (l *localPods) all() []*localPod { return slices.Concat(l.coordinators, l.workers) }

// claim is the folder of a PersistentVolumeClaim that pods share.
func (l *localPods) claim(name string) string { return filepath.Join(l.Dir, "claim-"+name) }

// mount makes a volume's folder, with the files of its secret.
func (l *localPods) mount(p *localPod, name string) string {
	dir, volumes := filepath.Join(l.Dir, p.name, name), p.owner.Spec.Template.Spec.Volumes
	var v volume
	if i := slices.IndexFunc(volumes, func(v volume) bool { return v.Name == name }); i >= 0 {
		v = volumes[i]
	}
	if claim := v.PersistentVolumeClaim.ClaimName; claim != "" {
		dir = l.claim(claim)
	}
	check(l.t, os.MkdirAll(dir, 0o755))
	files := secretData{}
	for _, item := range v.Secret.Items {
		files[item.Path] = []byte(l.release.secretValue(secretKey{Name: v.Secret.SecretName, Key: item.Key}))
	}
	if v.Secret.SecretName != "" && len(files) == 0 {
		files = l.release.secret(v.Secret.SecretName)
	}
	for file, data := range files {
		check(l.t, os.WriteFile(filepath.Join(dir, file), data, 0o644))
	}
	return dir
}

func (l *localPods) start(pods ...*localPod) {
	for _, p := range pods {
		c, pairs := p.container(), slices.Clone(l.dns)
		for _, m := range c.VolumeMounts {
			pairs = append(pairs, m.MountPath, l.mount(p, m.Name))
		}
		local := strings.NewReplacer(pairs...)
		p.env = []string{"TMPDIR=" + local.Replace("/tmp")}
		for _, v := range c.Env {
			value := local.Replace(v.Value)
			switch {
			case v.ValueFrom.FieldRef.FieldPath == "metadata.name":
				value = p.name
			case v.ValueFrom.SecretKeyRef.Name != "":
				value = l.release.secretValue(v.ValueFrom.SecretKeyRef)
			case value == fmt.Sprintf(":%d", c.Ports[0].ContainerPort):
				value = p.address
			case strings.Contains(value, ".svc"):
				l.t.Fatalf("%s has a name that Kubernetes would not publish: %s", v.Name, value)
			}
			p.env = append(p.env, v.Name+"="+value)
		}
		p.process = must(l.Spawn(p.name, program, p.env, c.Args...))
	}
}

// request returns the body of an answer that the kubelet would count as a success.
func (l *localPods) request(p *localPod, scheme, path, token string) (string, error) {
	request := must(http.NewRequest(http.MethodGet, strings.ToLower(scheme)+"://"+p.address+path, nil))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := l.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	return string(body), unless(response.StatusCode < http.StatusBadRequest, "%s: %s: %s", p.name, response.Status, body)
}

func (l *localPods) probe(p *localPod, probe probe) error {
	if port := p.container().Ports[0].Name; probe.HTTPGet.Port != port {
		l.t.Fatalf("%s is probed at the port %q, and has %q", p.name, probe.HTTPGet.Port, port)
	}
	_, err := l.request(p, probe.HTTPGet.Scheme, probe.HTTPGet.Path, "")
	return err
}

// awaitReadiness waits until the pods have started and are ready or not, and checks that the kubelet would not restart them.
func (l *localPods) awaitReadiness(ready bool, pods ...*localPod) {
	l.t.Helper()
	for _, p := range pods {
		c := p.container()
		await(l.t, &l.ProcessGroup, p.name+" to start", func() error { return l.probe(p, c.StartupProbe) })
		await(l.t, &l.ProcessGroup, fmt.Sprintf("%s's readiness to be %t", p.name, ready), func() error {
			err := l.probe(p, c.ReadinessProbe)
			return unless((err == nil) == ready, "the probe's error is %v", err)
		})
		check(l.t, l.probe(p, c.LivenessProbe))
		if log := p.process.Stderr(); strings.Contains(log, "is no setting") {
			l.t.Errorf("%s has a misspelt variable:\n%s", p.name, log)
		}
	}
}

// run runs a command of chunkline to its end, and returns what it printed.
func (l *localPods) run(env []string, args ...string) string {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), patience)
	defer cancel()
	process := must(l.Spawn(args[0], program, env, args...))
	if err := process.Succeed(ctx); err != nil {
		l.t.Fatalf("%v\n%s", err, process.Stdout())
	}
	return process.Stdout()
}
