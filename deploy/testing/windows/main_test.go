//go:build windows && wine

package windows

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/windows"

	"chunkline/source"
	"chunkline/storage/storagetest"
)

// What test.sh has put into the prefix.
const (
	program   = `C:\Program Files\chunkline\chunkline.exe`
	eventLog  = `C:\events.log`
	share     = `\\server\share`
	dataDrive = `D:\`
	// These have 8 MiB each, and are missing without the right to mount.
	smallDrive, stateDrive = `S:\`, `T:\`
)

// patience bounds a test. It is long, since only a test that fails takes it.
const patience = 4 * time.Minute

var check = storagetest.Check

func must[T any](value T, err error) func(*testing.T) T { return storagetest.Must(value, err) }

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && executors[os.Args[1]] != nil {
		if err := executors[os.Args[1]](os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// site is a broker of its own, and the processes that use it.
type site struct {
	*testing.T
	ctx     context.Context
	brokers string
	dir     string // for the test's files
	dest    string // where the receiver publishes
}

func newSite(t *testing.T) *site {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	kafka := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second)))(t)
	t.Cleanup(kafka.Close)
	dir := must(os.MkdirTemp("", "site"))(t) // which goes with the prefix
	return &site{T: t, ctx: ctx, brokers: kafka.ListenAddrs()[0], dir: dir, dest: filepath.Join(dir, "incoming")}
}

// process is chunkline.exe, with all its output in one file.
type process struct {
	*exec.Cmd
	log   string
	ended chan struct{}
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log) // a test that wants some fails without it
	return string(text)
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may have ended
	<-p.ended
}

// start runs chunkline in the site's directory until the test ends.
func (s *site) start(args ...string) *process {
	s.Helper()
	log := must(os.CreateTemp(s.dir, "log"))(s.T)
	defer log.Close()
	p := &process{Cmd: exec.Command(program, args...), log: log.Name(), ended: make(chan struct{})}
	p.Dir, p.Stdout, p.Stderr = s.dir, log, log
	p.Env = append(os.Environ(), "LOCALAPPDATA="+s.dir, "AWS_EC2_METADATA_DISABLED=true")
	if args[0] != "service" { // in lower case, which Windows takes for the same name
		p.Env = append(p.Env, "chunkline_brokers="+s.brokers)
	}
	check(s.T, p.Start())
	go func() {
		defer close(p.ended)
		_ = p.Wait() // the state has the status
	}()
	s.Cleanup(func() {
		if p.kill(); s.Failed() {
			s.Logf("%q:\n%s", args, p.output())
		}
	})
	return p
}

// run returns the output of a command that must end with the status.
func (s *site) run(status int, args ...string) string {
	s.Helper()
	return s.finish(s.start(args...), status)
}

func (s *site) finish(p *process, status int) string {
	s.Helper()
	select {
	case <-p.ended:
	case <-s.ctx.Done():
		s.Fatalf("%q has not ended", p.Args)
	}
	if got := p.ProcessState.ExitCode(); got != status {
		s.Fatalf("%q has ended with status %d, want %d", p.Args, got, status)
	}
	return p.output()
}

var briskReceiver = []string{"--lease", "4s", "--session-timeout", "4s", "--linger", "200ms"}

func (s *site) receive(flags ...string) *process {
	s.Helper()
	p := s.start(slices.Concat([]string{"receive", s.dest}, briskReceiver, flags)...)
	s.awaitOutput(p, "receiving;")
	return p
}

// send sends from this process, under any path. With wait it returns once the receiver has answered.
func (s *site) send(path string, data []byte, wait bool) error {
	cfg := source.Config{Kafka: []kgo.Opt{kgo.SeedBrokers(s.brokers)}, Wait: wait}
	_, err := source.SendStream(s.ctx, cfg, source.Stream{Name: path, Body: bytes.NewReader(data), SizeHint: int64(len(data)), Checked: true})
	return err
}

func (s *site) deliver(path, text string) {
	s.Helper()
	check(s.T, s.send(path, []byte(text), true))
	check(s.T, holds(filepath.Join(s.dest, path), []byte(text)))
}

func (s *site) await(what string, try func() error) {
	s.Helper()
	for err := try(); err != nil; err = try() {
		select {
		case <-s.ctx.Done():
			s.Fatalf("wait for %s: %v", what, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// awaitOutput waits for a line that has all the parts.
func (s *site) awaitOutput(p *process, parts ...string) {
	s.Helper()
	s.await("a line of output", func() error {
		select {
		case <-p.ended:
			s.Fatalf("%q has ended", p.Args)
		default:
		}
		return hasLine(p.output(), parts...)
	})
}

func (s *site) awaitFile(path string, data []byte) {
	s.Helper()
	s.await(path, func() error { return holds(filepath.Join(s.dest, path), data) })
}

// write creates a file below the site's directory, and returns its full name.
func (s *site) write(name string, data []byte) string {
	s.Helper()
	name = filepath.Join(s.dir, name)
	check(s.T, errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, data, 0o666)))
	return name
}

// hold opens or creates a file as another program would, which lets others do only what share says.
func (s *site) hold(name string, access, share uint32) *os.File {
	s.Helper()
	handle := must(windows.CreateFile(windows.StringToUTF16Ptr(name), access, share, nil, windows.OPEN_ALWAYS, 0, 0))(s.T)
	file := os.NewFile(uintptr(handle), name)
	s.Cleanup(func() { file.Close() })
	return file
}

func countLines(text string, parts ...string) (n int) {
	for line := range strings.Lines(text) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			n++
		}
	}
	return n
}

func hasLine(text string, parts ...string) error {
	if countLines(text, parts...) == 0 {
		return fmt.Errorf("no line has %q", parts)
	}
	return nil
}

func holds(name string, want []byte) error {
	got, err := os.ReadFile(name)
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("%s has %d bytes that begin with %.20q, want %d and %.20q", name, len(got), got, len(want), want)
	}
	return err
}

func absent(name string) error {
	if _, err := os.Lstat(name); !errors.Is(err, os.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s is there", name), err)
	}
	return nil
}

// listing returns the names in a directory, less chunkline's own folder.
func listing(t *testing.T, dir string) (names []string) {
	for _, entry := range must(os.ReadDir(dir))(t) {
		if entry.Name() != ".chunkline" {
			names = append(names, entry.Name())
		}
	}
	return names
}

func random(n byte, size int) []byte { return storagetest.NewVersion("", n, size).Data }
