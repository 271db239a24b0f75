package services

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// seaweedIdentities takes the access key and the secret key.
const seaweedIdentities = `{"identities": [{
  "name": "chunkline",
  "credentials": [{"accessKey": %q, "secretKey": %q}],
  "actions": ["Admin", "Read", "Write", "List", "Tagging"]
}]}
`

// StartSeaweedFS starts SeaweedFS's master, volume server, filer and S3 gateway as one process.
func StartSeaweedFS(ctx context.Context, dir string) (*S3, error) {
	var portFlags, sockets []string
	// Each gRPC port is named, as its default is 10,000 above the HTTP port and so may be taken.
	for _, name := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		portFlags = append(portFlags, fmt.Sprintf("-%s=%d", name, port))
		if server, isGRPC := strings.CutSuffix(name, ".port.grpc"); isGRPC {
			sockets = append(sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", server, port))
		}
	}
	s, err := startS3(ctx, "SeaweedFS", dir, func(l s3Launch) (*exec.Cmd, error) { return seaweedCommand(l, portFlags) })
	if err != nil {
		return nil, err
	}
	s.sockets = sockets
	// A new master makes its first volume at once, but no other for some 15 s. A second probe
	// waits that out here, where it does not count against a test's deadline.
	if err := awaitReady(ctx, s.probe); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start SeaweedFS: %w\n%s", err, s.process.LogTail())
	}
	return s, nil
}

func seaweedCommand(l s3Launch, portFlags []string) (*exec.Cmd, error) {
	program, err := installed("seaweedfs/bin/weed")
	if err != nil {
		return nil, err
	}
	identities := filepath.Join(l.dir, "identities.json")
	if err := os.WriteFile(identities, fmt.Appendf(nil, seaweedIdentities, l.accessKey, l.secretKey), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		"-logtostderr", "server", "-dir=" + l.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=64",
		"-volume.max=2000", "-volume.minFreeSpace=100MiB",
		"-filer", "-filer.localSocket=filer.sock",
		"-s3", "-s3.localSocket=s3.sock", "-s3.config=" + identities, "-s3.port.iceberg=0",
		fmt.Sprintf("-s3.port=%d", l.port),
	}
	cmd := serverCommand(l.dir, program, append(args, portFlags...)...)
	// Every bucket has volumes of its own, which by default come seven at a time.
	cmd.Env = append(cmd.Env, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1")
	return cmd, nil
}
