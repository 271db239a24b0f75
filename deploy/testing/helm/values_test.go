//go:build helm

package helm

import (
	"regexp"
	"strings"
	"testing"
)

// offlineValues lets the chart be rendered without a cluster.
const offlineValues = "{brokers: [kafka.invalid:9092], dest: 's3://delivered', auth: {existingSecret: auth}, tls: {existingSecret: tls}}"

func TestLint(t *testing.T) {
	t.Parallel()
	_, err := helm(t, leastValues, "lint", "--strict", chart)
	check(t, err)
}

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ set, says string }{
		{"brokers=null", "brokers"},
		{"brokers=kafka:9092", "/brokers"},
		{"brokers={kafka}", "/brokers/0"},
		{"dest=delivered", "/dest"},
		{"destination=s3://delivered", "destination"},
		{"worker.replica=3", "replica"},
		{"worker.memoryMiB=16", "/worker/memoryMiB"},
		{"coordinator.replicas=2", "/coordinator/replicas"},
		{"keda.minReplicas=0", "/keda/minReplicas"},
		{"keda.enabled=true,keda.minReplicas=13", "above keda.maxReplicas"},
		{"keda.enabled=true,kafka.sasl.mechanism=AWS_MSK_IAM", "keda.authenticationRef is required"},
		{"kafka.sasl.mechanism=PLAIN", "kafka.sasl.existingSecret is required"},
		{"kafka.sasl.existingSecret=login", "kafka.sasl.mechanism is required"},
		{"kafka.sasl.mechanism=OAUTHBEARER,kafka.sasl.existingSecret=login", "oauthTokenURL is required"},
		{"kafka.sasl.mechanism=PLAIN,kafka.sasl.existingSecret=login", "in the clear"},
		{"tls.insecure=true", "turns TLS off"},
		{"auth.existingSecret=", "each run would replace"},
		{"tls.existingSecret=", "each run would replace"},
		{"decrypt.existingSecret=keys", "go together"},
		{"dest=file:///srv/delivered", "on no volume"},
		{"dest=file:///srv/a,destClaim=a,staging=file:///srv/ab", "file:///srv/ab is on no volume"},
		{"destClaim=delivered", "dest is a bucket"},
		{"worker.resources.limits.memory=400M", "at least 384Mi"},
		{"worker.extraArgs={--memory=1GiB}", "has --memory,"},
	} {
		if output, err := helm(t, offlineValues, "template", chart, "--set", c.set); err == nil || !strings.Contains(output, c.says) {
			t.Errorf("%s: got %v, want a refusal with %q", c.set, err, c.says)
		}
	}
}

func TestWorkersMemoryFitsTheirBudget(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ set, limit, request string }{
		{"worker.memoryMiB=1024", "1216Mi", "1216Mi"},
		{"worker.resources.limits.memory=0.5Gi", "0.5Gi", "0.5Gi"},
		{"worker.resources.requests.memory=300Mi", "448Mi", "300Mi"},
		{"worker.resources.requests.memory=1G", "1G", "1G"},
	} {
		output, err := helm(t, offlineValues, "template", chart, "--show-only=templates/worker.yaml", "--set", c.set)
		check(t, err)
		if want := `{"limits":{"memory":"` + c.limit + `"},"requests":{"cpu":"250m","memory":"` + c.request + `"}}`; !strings.Contains(output, want) {
			t.Errorf("%s: want %s in\n%s", c.set, want, output)
		}
	}
}

func TestLongReleaseNamesGiveShortDistinctNames(t *testing.T) {
	t.Parallel()
	const longestStatefulSet = 52
	name := func(release string) string {
		output, err := helm(t, offlineValues, "template", release, chart, "--show-only=templates/coordinator.yaml")
		check(t, err)
		return regexp.MustCompile(`name: (\S+)`).FindStringSubmatch(output)[1]
	}
	stem := strings.Repeat("a", 52)
	if first, second := name(stem+"1"), name(stem+"2"); first == second || len(first) > longestStatefulSet {
		t.Errorf("got the names %s and %s", first, second)
	}
}
