package compose

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

const (
	// envImages is set by test.sh, to "stand-in" or "real".
	envImages = "CHUNKLINE_TEST_COMPOSE"
	// project keeps the test's containers and volumes apart from those of `docker compose up`.
	project = "chunkline-test"

	patience = 3 * time.Minute
)

// stack is docker-compose.yml at work in a copy of the repository, so that ./inbox is the test's own.
type stack struct {
	t       *testing.T
	real    bool
	dir     string
	program string // chunkline, for this machine
	env     []string
	client  *api.Client
	waiter  rig.ProcessGroup
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func newStack(t *testing.T) *stack {
	if os.Getenv(envImages) == "" {
		t.Skip("needs Docker: run make test-compose")
	}
	s := &stack{t: t, real: os.Getenv(envImages) == "real", dir: t.TempDir(), waiter: rig.ProcessGroup{Dir: t.TempDir()}}
	for _, name := range []string{"cluster", "cmd", "coordinator", "deploy", "source", "storage", "worker"} {
		check(t, os.CopyFS(filepath.Join(s.dir, name), os.DirFS("../../../"+name)))
	}
	for _, name := range []string{"docker-compose.yml", ".dockerignore", "go.mod", "go.sum", "inbox/hello.txt"} {
		s.write(name, read(t, "../../../"+name))
	}
	s.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "CHUNKLINE_") || strings.HasPrefix(entry, "COMPOSE_")
	})
	s.env = append(s.env, "COMPOSE_PROJECT_NAME="+project, "XDG_STATE_HOME="+t.TempDir())

	var err error
	s.program, err = rig.Build(t.Context(), t.TempDir(), "chunkline", false)
	check(t, err)
	s.client, err = api.NewClient([]string{"http://127.0.0.1:7400", "http://127.0.0.1:7401", "http://127.0.0.1:7402"})
	check(t, err)
	t.Cleanup(s.close)
	return s
}

func (s *stack) close() {
	s.client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if s.t.Failed() {
		state, _ := s.try(ctx, "docker", "compose", "--profile=*", "ps", "--all")
		logs, _ := s.try(ctx, "docker", "compose", "--profile=*", "logs", "--no-color", "--tail=25")
		s.t.Logf("\n%s\n%s", state, logs)
	}
	if _, err := s.try(ctx, "docker", "compose", "--profile=*", "down", "--volumes", "--timeout=0"); err != nil {
		s.t.Error(err)
	}
}

// write makes a file in the copy of the repository, and returns its full path.
func (s *stack) write(name string, content []byte) string {
	path := filepath.Join(s.dir, name)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.t, os.WriteFile(path, content, 0o644))
	return path
}

// try returns a program's standard output.
func (s *stack) try(ctx context.Context, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, s.env, &stdout, &stderr
	cmd.WaitDelay = 5 * time.Second // Compose is a child of docker, and may outlive it
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%.4000s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (s *stack) run(program string, args ...string) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*patience)
	defer cancel()
	output, err := s.try(ctx, program, args...)
	check(s.t, err)
	return output
}

func (s *stack) compose(args ...string) string {
	s.t.Helper()
	return s.run("docker", append([]string{"compose"}, args...)...)
}

func (s *stack) await(what string, condition func() error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	check(s.t, s.waiter.Await(ctx, what, condition))
}

func (s *stack) awaitStatus(what string, ok func(api.Status) bool) (status api.Status) {
	s.t.Helper()
	s.await(what, func() (err error) {
		if status, err = s.client.Status(s.t.Context()); err != nil {
			return err
		}
		return unless(status.Leader != "" && ok(status), "%+v", status)
	})
	return status
}

func (s *stack) awaitFile(path string, ok func(api.File) bool) (file api.File) {
	s.t.Helper()
	s.await(path, func() (err error) {
		if file, err = s.client.File(s.t.Context(), path); err != nil {
			return err
		}
		return unless(ok(file), "%+v", file)
	})
	return file
}

func (s *stack) get(url string) ([]byte, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	return body, unless(response.StatusCode == http.StatusOK, "%s: %.500s", response.Status, body)
}

// container is part of what `docker inspect` says.
type container struct {
	Name            string
	RestartCount    int
	Config          struct{ Image, User string }
	NetworkSettings struct {
		Networks map[string]struct{ IPAddress string }
		Ports    map[string][]struct{ HostIP string }
	}
}

func (c container) address() string { return c.NetworkSettings.Networks[project+"_default"].IPAddress }

// containers are those that are running.
func (s *stack) containers() (all []container) {
	ids := strings.Fields(s.compose("--profile=*", "ps", "--quiet"))
	check(s.t, json.Unmarshal([]byte(s.run("docker", append([]string{"inspect"}, ids...)...)), &all))
	return all
}
