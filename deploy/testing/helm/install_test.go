//go:build helm

package helm

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
)

func TestTwoValuesAreEnough(t *testing.T) {
	t.Parallel()
	r := newRelease(t, "least")
	if notes := r.apply(leastValues); !strings.Contains(notes, "exec chunkline-coordinator-0 -- chunkline status") {
		t.Errorf("the notes do not say how to check the cluster:\n%s", notes)
	}
	coordinators := r.coordinators()
	if policy := coordinators.Spec.PodManagementPolicy; policy != "Parallel" {
		t.Errorf("with the policy %s, the first coordinator waits for a quorum for ever", policy)
	}
	budget := get[disruptionBudget](t, r.path("policy/v1", "poddisruptionbudgets/chunkline-coordinator")).Spec
	if selects := budget.Selector.MatchLabels.selects; budget.MaxUnavailable != 1 ||
		!selects(coordinators.Spec.Template.Metadata.Labels) || selects(r.workers().Spec.Template.Metadata.Labels) {
		t.Errorf("the disruption budget is %+v, want one coordinator at a time", budget)
	}
	for _, resource := range []string{coordinatorSet, workerDeployment} {
		check(t, r.admit(resource))
		pod := get[workload](t, r.path("apps/v1", resource)).Spec.Template
		if links := pod.Spec.EnableServiceLinks; links == nil || *links {
			t.Errorf("%s gets the variables of service links", resource)
		}
		if !pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem {
			t.Errorf("%s can write its root", resource)
		}
		if apart := pod.Spec.Affinity.PodAntiAffinity.Preferred; len(apart) != 1 || !apart[0].PodAffinityTerm.LabelSelector.MatchLabels.selects(pod.Metadata.Labels) {
			t.Errorf("%s has the anti-affinity %+v", resource, apart)
		}
	}

	r.apply(leastValues, "--set=worker.podSecurityContext.runAsNonRoot=false")
	if err := r.admit(workerDeployment); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("a worker that may be root: got %v, want the namespace to refuse it", err)
	}
}

func TestAnUpgradeKeepsTheTokensAndRestartsNoCoordinator(t *testing.T) {
	t.Parallel()
	r, other := newRelease(t, "tokens"), newRelease(t, "other-tokens")
	r.apply(leastValues)
	other.apply(leastValues)
	before, generation := r.secret("chunkline-token"), r.coordinators().Metadata.Generation
	if token := before["token"]; len(token) < 32 || bytes.Equal(token, before["read-token"]) || bytes.Equal(token, other.secret("chunkline-token")["token"]) {
		t.Errorf("the token %q is short, or is used twice", token)
	}
	r.apply(leastValues, "--set=worker.replicas=4")
	if after := r.secret("chunkline-token"); !reflect.DeepEqual(before, after) {
		t.Errorf("the tokens went from %q to %q", before, after)
	}
	if got := r.workers().Spec.Replicas; got != 4 {
		t.Errorf("got %d workers, want 4", got)
	}
	if r.coordinators().Metadata.Generation != generation {
		t.Error("more workers changed the coordinators")
	}
}

func TestTLSIsOnUnlessTurnedOff(t *testing.T) {
	t.Parallel()
	const restart, secret = "delete pods", "chunkline-generated-tls"
	r := newRelease(t, "tls")
	r.apply(leastValues, "--set=tls.insecure=true")
	if env := r.workers().Spec.Template.Spec.Containers[0].Env; !strings.Contains(fmt.Sprint(env), "CHUNKLINE_INSECURE") {
		t.Errorf("a worker would refuse to send its token: %v", env)
	}
	if notes := r.apply(leastValues); !strings.Contains(notes, restart) {
		t.Errorf("the notes do not say how to turn TLS on:\n%s", notes)
	}
	before := r.secret(secret)
	pair := must(tls.X509KeyPair(before["tls.crt"], before["tls.key"]))
	check(t, pair.Leaf.VerifyHostname("chunkline-coordinator-2.chunkline-peers.tls.svc.cluster.local"))
	if notes := r.apply(leastValues, "--set=log.level=debug"); strings.Contains(notes, restart) || !reflect.DeepEqual(before, r.secret(secret)) {
		t.Errorf("an upgrade replaced the certificates, or asks for a restart:\n%s", notes)
	}
}

func TestRaftMembersDoNotChangeByAccident(t *testing.T) {
	t.Parallel()
	r := newRelease(t, "members")
	r.apply(leastValues)
	for _, c := range []struct{ set, says string }{
		{"coordinator.replicas=1", "coordinator.resizeFrom=3"},
		{"coordinator.replicas=1,coordinator.resizeFrom=5", "coordinator.resizeFrom=3"},
		{"clusterDomain=other.local", "must stay cluster.local"},
	} {
		if output, err := r.try(leastValues, "--set", c.set); err == nil || !strings.Contains(output, c.says) {
			t.Errorf("%s: got %v, want a refusal with %q", c.set, err, c.says)
		}
	}
	notes := r.apply(leastValues, "--set=coordinator.replicas=5,coordinator.resizeFrom=3")
	const add = "cluster add chunkline-coordinator-4=chunkline-coordinator-4.chunkline-peers.members.svc.cluster.local:7400"
	if got := r.coordinators().Spec.Replicas; got != 5 || !strings.Contains(notes, add) || strings.Count(notes, "cluster add") != 2 {
		t.Errorf("got %d coordinators and the notes\n%s", got, notes)
	}
}

// define adds a custom resource that takes any content.
func define(t *testing.T, group, version, kind string) {
	plural := strings.ToLower(kind) + "s"
	create(t, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, plural, group, kind, version)
	await(t, &plane.ProcessGroup, kind, func() error {
		resources, err := plane.call(http.MethodGet, "/apis/"+group+"/"+version, nil)
		return unless(bytes.Contains(resources, []byte(plural)), "it is not listed: %v", err)
	})
}

const optionalValues = `
brokers: [a.invalid:9092, b.invalid:9092]
dest: s3://delivered
topics: [scans, reports]
group: "2024"
kafka:
  tls: {caSecret: kafka, clientSecret: kafka}
  sasl: {mechanism: SCRAM-SHA-512, existingSecret: kafka}
tls: {existingSecret: tls}
image: {pullSecrets: [registry]}
keda: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
coordinator:
  antiAffinity: required
  storage: {className: fast}
  podLabels: {team: files}
  tolerations: [{key: dedicated, operator: Exists}]
worker:
  serviceAccount: {annotations: {example.com/role: deliverer}}
  podAnnotations: {example.com/note: "true"}
  nodeSelector: {disk: ssd}
  extraEnvFrom: [{configMapRef: {name: settings}}]
`

func TestOptionalObjects(t *testing.T) {
	t.Parallel()
	const keda, prometheus = "keda.sh/v1alpha1", "monitoring.coreos.com/v1"
	define(t, "keda.sh", "v1alpha1", "ScaledObject")
	define(t, "keda.sh", "v1alpha1", "TriggerAuthentication")
	define(t, "monitoring.coreos.com", "v1", "ServiceMonitor")
	r := newRelease(t, "optional")
	some := []byte("some")
	r.createSecret("kafka", secretData{"username": some, "password": some, "ca.crt": some, "tls.crt": some, "tls.key": some})
	r.apply(optionalValues)
	check(t, r.admit(coordinatorSet))
	check(t, r.admit(workerDeployment))

	workers := r.workers()
	account := get[struct{ Metadata metadata }](t, r.path("", "serviceaccounts/"+workers.Spec.Template.Spec.ServiceAccountName))
	if account.Metadata.Annotations["example.com/role"] != "deliverer" {
		t.Errorf("the workers' service account is %+v", account)
	}
	if pod := r.coordinators().Spec.Template; len(pod.Spec.Affinity.PodAntiAffinity.Required) != 1 || pod.Metadata.Labels["team"] != "files" {
		t.Errorf("the coordinators have the affinity %+v and the labels %v", pod.Spec.Affinity, pod.Metadata.Labels)
	}

	scaled := get[scaledObject](t, r.path(keda, "scaledobjects/chunkline-worker")).Spec
	if scaled.ScaleTargetRef.Name != workers.Metadata.Name || scaled.MinReplicaCount != 1 || len(scaled.Triggers) != 2 {
		t.Fatalf("the ScaledObject is %+v", scaled)
	}
	trigger := scaled.Triggers[1]
	if m := trigger.Metadata; m.BootstrapServers != "a.invalid:9092,b.invalid:9092" || m.ConsumerGroup != "2024" || m.Topic != "reports" || m.TLS != "enable" || m.SASL != "scram_sha512" {
		t.Errorf("the second trigger is %+v", m)
	}
	credentials := get[triggerAuthentication](t, r.path(keda, "triggerauthentications/"+trigger.AuthenticationRef.Name)).Spec.SecretTargetRef
	if len(credentials) != 5 {
		t.Errorf("KEDA gets %+v, want a login, a CA and a key pair", credentials)
	}
	for _, ref := range credentials {
		r.secretValue(ref)
	}

	_, err := plane.call(http.MethodPut, r.path("apps/v1", workerDeployment+"/scale"), []byte("{metadata: {name: chunkline-worker}, spec: {replicas: 7}}"))
	check(t, err)
	r.apply(optionalValues, "--set=log.level=debug")
	if got := r.workers().Spec.Replicas; got != 7 {
		t.Errorf("an upgrade left %d of the autoscaler's 7 workers", got)
	}

	for role, pods := range map[string]workload{"coordinator": r.coordinators(), "worker": workers} {
		monitor := get[serviceMonitor](t, r.path(prometheus, "servicemonitors/chunkline-"+role)).Spec
		var scraped []service
		for _, s := range get[list[service]](t, r.path("", "services")).Items {
			if monitor.Selector.MatchLabels.selects(s.Metadata.Labels) {
				scraped = append(scraped, s)
			}
		}
		if len(scraped) != 1 || !scraped[0].Spec.Selector.selects(pods.Spec.Template.Metadata.Labels) {
			t.Errorf("the monitor of each %s selects %+v, want one service of those pods", role, scraped)
		}
		if endpoint := monitor.Endpoints[0]; role == "coordinator" {
			if endpoint.Scheme != "https" || r.secretValue(endpoint.Authorization.Credentials) != string(r.secret("chunkline-token")["read-token"]) {
				t.Errorf("coordinators are scraped by %+v, want TLS and the read token", endpoint)
			}
		}
	}
}
