//go:build helm

package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// leastValues are enough to install the chart. Nothing connects to what they name.
const leastValues = "{brokers: ['kafka.invalid:9092'], dest: 's3://delivered'}"

// release is the chart in a namespace of its own, which enforces the restricted Pod Security level.
type release struct {
	t         *testing.T
	namespace string
}

// releaseName is also the prefix of the objects' names.
const releaseName = "chunkline"

func newRelease(t *testing.T, namespace string) release {
	create(t, "/api/v1/namespaces", "metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}", namespace)
	return release{t, namespace}
}

// helm runs Helm with values in YAML, and with nothing of the user's configuration.
func helm(t *testing.T, values string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(tools, "helm"), append(args, "--values=-")...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + plane.Dir, "KUBECONFIG=" + plane.kubeconfig}, strings.NewReader(values)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %s: %w\n%s", args[0], err, output)
	}
	return string(output), err
}

func (r release) try(values string, args ...string) (string, error) {
	return helm(r.t, values, append([]string{"upgrade", "--install", releaseName, chart, "--namespace", r.namespace}, args...)...)
}

// apply installs or upgrades the release, and returns what Helm printed.
func (r release) apply(values string, args ...string) string {
	r.t.Helper()
	output, err := r.try(values, args...)
	check(r.t, err)
	return output
}

// path is that of a resource in the namespace. The API is a group and its version, or "" for the core.
func (r release) path(api, resource string) string {
	if api == "" {
		return "/api/v1/namespaces/" + r.namespace + "/" + resource
	}
	return "/apis/" + api + "/namespaces/" + r.namespace + "/" + resource
}

const (
	coordinatorSet   = "statefulsets/" + releaseName + "-coordinator"
	workerDeployment = "deployments/" + releaseName + "-worker"
)

func (r release) coordinators() workload {
	return get[workload](r.t, r.path("apps/v1", coordinatorSet))
}

func (r release) workers() workload { return get[workload](r.t, r.path("apps/v1", workerDeployment)) }

func (r release) secret(name string) secretData {
	r.t.Helper()
	return get[struct{ Data secretData }](r.t, r.path("", "secrets/"+name)).Data
}

func (r release) secretValue(ref secretKey) string {
	r.t.Helper()
	value, found := r.secret(ref.Name)[ref.Key]
	if !found && !ref.Optional {
		r.t.Fatalf("the secret %s has no key %s", ref.Name, ref.Key)
	}
	return string(value)
}

func (r release) createSecret(name string, data secretData) {
	r.t.Helper()
	create(r.t, r.path("", "secrets"), "{metadata: {name: %s}, data: %s}", name, must(json.Marshal(data)))
}

// admit asks whether the API server would create a pod of a workload, as its controller would ask.
func (r release) admit(resource string) error {
	type template struct{ Spec map[string]json.RawMessage }
	path := r.path("apps/v1", resource)
	spec := get[struct{ Spec struct{ Template template } }](r.t, path).Spec.Template.Spec
	var volumes []json.RawMessage
	check(r.t, json.Unmarshal(spec["volumes"], &volumes))
	for _, claim := range get[workload](r.t, path).Spec.VolumeClaimTemplates {
		volumes = append(volumes, fmt.Appendf(nil, `{"name": %q, "persistentVolumeClaim": {"claimName": %[1]q}}`, claim.Metadata.Name))
	}
	spec["volumes"] = must(json.Marshal(volumes))
	_, err := plane.call(http.MethodPost, r.path("", "pods?dryRun=All"), fmt.Appendf(nil, "{metadata: {name: trial}, spec: %s}", must(json.Marshal(spec))))
	return err
}
