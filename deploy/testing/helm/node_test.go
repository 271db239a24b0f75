//go:build helm

package helm

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"
)

// containerdConfig takes the node's folder.
const containerdConfig = `version = 2
root = "%[1]s/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "pause:local"
  disable_apparmor = true
  restrict_oom_score_adj = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = "%[1]s/cni"
`

// networkConfig takes the subnet of the bridge that kubelet.sh makes.
const networkConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "ipam": {"type": "host-local", "subnet": "%s"}}
]}`

// kubeletConfig takes the node's folder and its address.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
enableServer: false
healthzPort: 0
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
protectKernelDefaults: true
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
volumePluginDir: %[1]s/plugins
clusterDNS: [%[2]s]
clusterDomain: cluster.local
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
`

const localVolume = `
metadata: {name: volume-%d}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  local: {path: %q}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
`

func pack(t *testing.T, files fstest.MapFS) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	check(t, archive.AddFS(files))
	check(t, archive.Close())
	return packed.Bytes()
}

// importImage gives containerd an image that holds one static program, with the user and the path of deploy/Dockerfile.
func importImage(t *testing.T, name, source, entrypoint string) {
	layer := pack(t, fstest.MapFS{"usr/local/bin/" + filepath.Base(source): {Data: must(os.ReadFile(source)), Mode: 0o755}})
	cmd := exec.CommandContext(t.Context(), "ctr", "--namespace=k8s.io", "images", "import", "-")
	cmd.Stdin = bytes.NewReader(pack(t, fstest.MapFS{
		"layer.tar":     {Data: layer},
		"manifest.json": {Data: fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, name)},
		"config.json": {Data: fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]},
			"config": {"User": "65532:65532", "Env": ["PATH=/usr/local/bin"], "Entrypoint": %s}}`, runtime.GOARCH, sha256.Sum256(layer), entrypoint)},
	}))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("import %s: %v\n%s", name, err, output)
	}
}

// startNode adds the controllers, the scheduler and one node to the control plane. The node has
// five volumes, and the images chunkline:local and chunkline:next.
func startNode(t *testing.T, address, subnet string) {
	// The folder holds mounts until the namespaces end, so kubelet.sh removes it.
	root := must(os.MkdirTemp("", "node-"))
	write := func(name, format string, args ...any) string {
		path := filepath.Join(root, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644))
		return path
	}
	spawn := func(program string, args ...string) {
		must(plane.Spawn(filepath.Base(program), program, []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + root}, args...))
	}
	kubeconfig := "--kubeconfig=" + plane.kubeconfig
	spawn(filepath.Join(tools, "kube-controller-manager"), kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=statefulset,deployment,replicaset,endpointslice,disruption,persistentvolume-binder,nodelifecycle")
	spawn(filepath.Join(tools, "kube-scheduler"), kubeconfig, "--leader-elect=false", "--secure-port=0")

	write("cni/pods.conflist", networkConfig, subnet)
	spawn("containerd", "--config", write("containerd.toml", containerdConfig, root))
	await(t, &plane.ProcessGroup, "containerd", func() error { return exec.CommandContext(t.Context(), "ctr", "version").Run() })
	importImage(t, "pause:local", must(exec.LookPath("busybox")), `["busybox", "sleep", "86400"]`)
	importImage(t, "chunkline:local", program, `["chunkline"]`)
	importImage(t, "chunkline:next", program, `["/usr/local/bin/chunkline"]`)
	spawn(filepath.Join(tools, "kubelet"), kubeconfig, "--config", write("kubelet.yaml", kubeletConfig, root, address),
		"--root-dir", filepath.Join(root, "kubelet"), "--hostname-override=node", "--node-ip", address)

	for i := range 5 {
		dir := filepath.Join(root, fmt.Sprint("volume-", i))
		check(t, os.Mkdir(dir, 0o755))
		create(t, "/api/v1/persistentvolumes", localVolume, i, dir)
	}
}
