package services

import (
	"context"
	"os/exec"
)

// StartMinIO starts MinIO on a single drive.
func StartMinIO(ctx context.Context, dir string) (*S3, error) {
	return startS3(ctx, "MinIO", dir, func(l s3Launch) (*exec.Cmd, error) {
		program, err := installed("minio/bin/minio")
		if err != nil {
			return nil, err
		}
		cmd := serverCommand(l.dir, program, "server", "--address", loopback(l.port), "data")
		cmd.Env = append(cmd.Env,
			"MINIO_ROOT_USER="+l.accessKey,
			"MINIO_ROOT_PASSWORD="+l.secretKey,
			"MINIO_BROWSER=off",
			"MINIO_UPDATE=off",
			"MINIO_PROMETHEUS_AUTH_TYPE=public", // the benchmark reads its counters
			"MINIO_CALLHOME_ENABLE=off",
		)
		return cmd, nil
	})
}
