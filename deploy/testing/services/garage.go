package services

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"chunkline/deploy/testing/services/embedded"
)

// garageConfig takes the RPC address, the RPC secret, the S3 address and the region.
const garageConfig = `metadata_dir = "meta"
data_dir = "data"
db_engine = "lmdb"
lmdb_map_size = "1G"
replication_factor = 1
compression_level = "none"
rpc_bind_addr = %[1]q
rpc_public_addr = %[1]q
rpc_secret = %[2]q

[s3_api]
api_bind_addr = %[3]q
s3_region = %[4]q
`

// StartGarage starts a Garage cluster of one node.
func StartGarage(ctx context.Context, dir string) (s *S3, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start Garage: %w", err)
		}
	}()
	program, err := installed("garage/bin/garage")
	if err != nil {
		return nil, err
	}
	if dir, err = makeDir(dir); err != nil {
		return nil, err
	}
	addrs, err := freeAddrs(2)
	if err != nil {
		return nil, err
	}
	rpc, api := addrs[0], addrs[1]
	config := filepath.Join(dir, "garage.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, garageConfig, rpc, randomHex(32), api, embedded.Region), 0o600); err != nil {
		return nil, err
	}
	garage := func(args ...string) (string, error) {
		return output(serverCommand(dir, program, append([]string{"--config", config}, args...)...))
	}

	// Garage takes keys of this form only.
	s = &S3{Endpoint: "http://" + api, AccessKey: "GK" + randomHex(12), SecretKey: randomHex(32), Region: embedded.Region}
	if s.process, err = launch(ctx, serverCommand(dir, program, "--config", config, "server"), func(context.Context) error {
		_, err := garage("status")
		return err
	}); err != nil {
		return nil, err
	}
	node, err := garage("node", "id", "--quiet")
	node, _, _ = strings.Cut(node, "@")
	for _, step := range [][]string{
		{"layout", "assign", "--zone", "local", "--capacity", "100G", node},
		{"layout", "apply", "--version", "1"},
		{"key", "import", "--yes", s.AccessKey, s.SecretKey},
		{"key", "allow", "--create-bucket", s.AccessKey},
	} {
		if err == nil {
			_, err = garage(step...)
		}
	}
	if err == nil {
		err = awaitReady(ctx, s.probe)
	}
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("%w\n%s", err, s.process.LogTail())
	}
	return s, nil
}

func randomHex(bytes int) string {
	raw := make([]byte, bytes)
	_, _ = rand.Read(raw) // it cannot fail
	return hex.EncodeToString(raw)
}
