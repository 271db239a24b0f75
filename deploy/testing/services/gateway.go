package services

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"chunkline/deploy/testing/services/embedded"
)

// envGateway holds an embedded.S3Config as JSON, and turns a program that links this package
// into that server before its own main or tests begin.
const envGateway = "CHUNKLINE_TEST_GATEWAY"

// StartEmbeddedS3 starts the embedded S3 server in a second copy of this program. In this one it
// would take over the working directory, and there could be only one.
func StartEmbeddedS3(ctx context.Context, dir string) (*S3, error) {
	return startS3(ctx, "embedded S3", dir, func(l s3Launch) (*exec.Cmd, error) {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		config, err := json.Marshal(embedded.S3Config{Dir: l.dir, Port: l.port, AccessKey: l.accessKey, SecretKey: l.secretKey})
		if err != nil {
			return nil, err
		}
		cmd := serverCommand(l.dir, self)
		cmd.Env = append(cmd.Env, envGateway+"="+string(config))
		return cmd, nil
	})
}

func init() {
	config := os.Getenv(envGateway)
	if config == "" {
		return
	}
	if err := serveGateway(config); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveGateway(configJSON string) error {
	var config embedded.S3Config
	if err := json.Unmarshal([]byte(configJSON), &config); err != nil {
		return fmt.Errorf("%s: %w", envGateway, err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := embedded.StartS3(config)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return server.Close()
}
