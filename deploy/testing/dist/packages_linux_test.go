//go:build packages

package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"chunkline/deploy/testing/services"
)

// build writes a release for this machine. Its program is compiled as the other tests compile theirs, so that their
// packages are reused.
func build(t *testing.T, dir, version string) (release, []byte) {
	r := must(describe(version, "1700000000"))
	r.manual, r.targets, r.formats = must(readManual()), []target{host}, packageFormats
	file := filepath.Join(t.TempDir(), "chunkline")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w -X main.version="+version, "-o", file, "./cmd/chunkline").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	program := must(os.ReadFile(file))
	if err := r.write(dir, func(target) ([]byte, error) { return program, nil }); err != nil {
		t.Fatal(err)
	}
	return r, program
}

func TestPackages(t *testing.T) {
	t.Chdir("../../..")
	dir := t.TempDir()
	named := func(version, format string) string {
		return filepath.Join(dir, "chunkline_"+version+"_linux_"+runtime.GOARCH+"."+format)
	}
	build(t, dir, "v1.0.0-rc.1")
	r, program := build(t, dir, "v1.0.0")
	check := exec.Command("sha256sum", "--check", "chunkline_v1.0.0_checksums.txt")
	check.Dir = dir
	if output, err := check.CombinedOutput(); err != nil || bytes.Count(output, []byte("OK")) != 3 {
		t.Errorf("the checksums are not those of an archive and two packages: %v\n%s", err, output)
	}

	for format, tool := range map[string]string{"deb": "dpkg", "rpm": "rpm"} {
		t.Run(format+" repeats", func(t *testing.T) {
			pack := func() []byte {
				_, data, err := r.pack(must(r.newPackaging(program)), host, []byte("a program that is quick to compress"), format)
				return must(data, err)
			}
			first := pack()
			time.Sleep(time.Second) // the resolution of a package's times
			defer syscall.Umask(syscall.Umask(0o077))
			if !bytes.Equal(first, pack()) {
				t.Error("a later build under another umask differs")
			}
		})
		t.Run(format+" is installed, upgraded and removed", func(t *testing.T) {
			if _, err := exec.LookPath(tool); err != nil {
				t.Skip("needs " + tool)
			}
			isolate := []string{"--mount", "--propagation=private", "--pid", "--fork", "--kill-child"}
			if err := exec.Command("unshare", append(isolate, "true")...).Run(); err != nil {
				t.Skipf("needs root, to make namespaces (%v)", err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
			defer cancel()
			kafka := must(services.StartEmbeddedKafka(ctx, t.TempDir()))
			defer kafka.Kill()
			cmd := exec.CommandContext(ctx, "unshare", append(isolate, "bash", "deploy/testing/dist/testdata/overlay.sh", t.TempDir(),
				"deploy/testing/dist/testdata/lifecycle.sh", named("v1.0.0-rc.1", format), named("v1.0.0", format))...)
			cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "FORMAT=" + format, "BROKER=" + kafka.Brokers[0]}
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
