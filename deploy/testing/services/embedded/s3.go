package embedded

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/embedgw"
	"github.com/versity/versitygw/s3api"
)

// Region is the region for which requests to the S3 server must be signed.
const Region = "us-east-1"

const (
	maxConnections = 4096
	maxParts       = 10_000
	maxCopy        = 5 << 30    // bytes in one CopyObject
	healthPath     = "/_health" // no bucket can have this name
)

// S3Config says where an S3 server keeps its state, where it listens and whom it serves.
type S3Config struct {
	Dir       string // created if missing
	Port      int    // 0 picks a free one
	AccessKey string
	SecretKey string
	Buckets   []Bucket // exist once the server has started
}

// Bucket is a bucket whose objects are plain files, named by their keys.
type Bucket struct {
	Name string
	// Dir holds the files, and the server's hidden folder .sgwtmp. It is created if missing.
	// When empty, the bucket lives below the server's own directory.
	Dir string
}

// S3 is an S3 server on the local file system.
type S3 struct {
	port  int
	close func() error
}

// s3Running is checked before the working directory moves, which would break a running server.
var s3Running atomic.Bool

// StartS3 returns a server that is ready for clients.
//
// The server finds its files through the working directory of the process, which it takes over
// until Close. So make every other path absolute first, and run one server at a time.
func StartS3(cfg S3Config) (*S3, error) {
	if !s3Running.CompareAndSwap(false, true) {
		return nil, errors.New("start embedded S3: one is already running in this process")
	}
	server, err := startS3(cfg)
	if err != nil {
		s3Running.Store(false)
		return nil, fmt.Errorf("start embedded S3: %w", err)
	}
	return server, nil
}

func startS3(cfg S3Config) (*S3, error) {
	if cfg.Dir == "" || cfg.AccessKey == "" || cfg.SecretKey == "" {
		return nil, errors.New("a directory, an access key and a secret key are required")
	}
	// The gateway takes no listener and does not say which port it bound.
	listener, port, err := listen(cfg.Port)
	if err != nil {
		return nil, err
	}
	listener.Close()

	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	store, err := openBackend(cfg)
	if err != nil {
		return nil, errors.Join(err, os.Chdir(workDir))
	}
	stop, err := runGateway(store, cfg, port)
	if err != nil {
		return nil, errors.Join(err, os.Chdir(workDir))
	}
	return &S3{port: port, close: sync.OnceValue(func() error {
		defer s3Running.Store(false)
		return errors.Join(stop(), os.Chdir(workDir))
	})}, nil
}

// runGateway returns once the gateway answers requests.
func runGateway(store backend.Backend, cfg S3Config, port int) (stop func() error, err error) {
	listening := make(chan struct{})
	root := auth.Account{Access: cfg.AccessKey, Secret: cfg.SecretKey, Role: auth.RoleAdmin}
	gateway := &embedgw.Config{
		RootUserAccess:    root.Access,
		RootUserSecret:    root.Secret,
		IAMService:        auth.NewIAMServiceSingle(root), // the default announces itself on standard output
		Region:            Region,
		Ports:             []string{loopback(port)},
		MaxConnections:    maxConnections,
		MaxRequests:       maxConnections,
		MultipartMaxParts: maxParts,
		HealthPath:        healthPath,
		KeepAlive:         true,
		Quiet:             true,
		S3Options:         []s3api.Option{s3api.WithOnListen(func() { close(listening) })},
	}

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- embedgw.RunVersityGW(ctx, store, gateway) }()
	stop = func() error {
		cancel()
		return <-ended
	}

	select {
	case err := <-ended:
		cancel()
		return nil, fmt.Errorf("run gateway: %w", err)
	case <-listening:
	}
	// The hook runs before the accept loop, and a shutdown between the two would be missed.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}
	reply, err := client.Get("http://" + loopback(port) + healthPath)
	if err != nil {
		return nil, errors.Join(err, stop())
	}
	reply.Body.Close()
	return stop, nil
}

// Endpoint is the server's URL. Buckets are addressed by path.
func (s *S3) Endpoint() string { return "http://" + loopback(s.port) }

// Port is the port on which the server listens.
func (s *S3) Port() int { return s.port }

// Close gives requests under way ten seconds to finish, and restores the working directory.
// It may be called more than once.
func (s *S3) Close() error { return s.close() }
