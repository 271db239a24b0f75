// Command dist builds the archives and the packages of a release. It runs in the repository's root, with nfpm on PATH,
// and gives the same bytes for the same sources, version, date and Go release.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing/fstest"
	"time"
)

type target struct{ os, arch string }

func (t target) String() string { return t.os + "/" + t.arch }

var targets = []target{
	{"linux", "amd64"}, {"linux", "arm64"},
	{"darwin", "amd64"}, {"darwin", "arm64"},
	{"windows", "amd64"}, {"windows", "arm64"},
}

var (
	host           = target{runtime.GOOS, runtime.GOARCH}
	packageFormats = []string{"deb", "rpm"}
)

// chooseTargets returns those of a list of OS/ARCH or OS, separated by commas or spaces, or all if it is empty.
func chooseTargets(list string) ([]target, error) {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, name := range names {
		if !slices.ContainsFunc(targets, func(t target) bool { return name == t.String() || name == t.os }) {
			return nil, fmt.Errorf("the platform %q is none of %v", name, targets)
		}
	}
	return slices.DeleteFunc(slices.Clone(targets), func(t target) bool {
		return len(names) > 0 && !slices.Contains(names, t.String()) && !slices.Contains(names, t.os)
	}), nil
}

// release is what all archives have in common.
type release struct {
	version string
	date    time.Time
	targets []target
	formats []string          // of the packages for Linux
	manual  map[string][]byte // the pages, and the units and the chart that they install, by name
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("dist: ")
	version := flag.String("version", "", "the version to build in (default: from git describe)")
	out := flag.String("out", "dist", "the folder for the archives")
	platforms := flag.String("platforms", "", "what to build for, such as linux/amd64,darwin (default: all)")
	flag.Parse()
	r, err := describe(*version, os.Getenv("SOURCE_DATE_EPOCH"))
	if err == nil {
		r.formats = packageFormats
		r.targets, err = chooseTargets(*platforms)
	}
	if err == nil {
		r.manual, err = readManual()
	}
	if err == nil {
		err = r.write(*out, r.compile)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// versionPattern is safe in a file's name and in the linker's flags.
var versionPattern = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]*$`)

// describe returns a release of that version and time, and asks git for whichever is empty.
func describe(version, epoch string) (r release, err error) {
	if version == "" {
		if version, err = git("describe", "--tags", "--always", "--dirty", "--abbrev=12"); err != nil {
			return r, fmt.Errorf("%w; outside a clone, set VERSION", err)
		}
	}
	if !versionPattern.MatchString(version) {
		return r, fmt.Errorf("the version %q is not made of letters, digits, dots, + and -", version)
	}
	if epoch == "" {
		if epoch, err = git("show", "--no-patch", "--no-show-signature", "--format=%ct"); err != nil {
			return r, fmt.Errorf("%w; outside a clone, set SOURCE_DATE_EPOCH", err)
		}
	}
	seconds, err := strconv.ParseInt(epoch, 10, 64)
	if err != nil {
		return r, fmt.Errorf("SOURCE_DATE_EPOCH: %q is not a number of seconds", epoch)
	}
	return release{version: version, date: time.Unix(seconds, 0).UTC(), targets: targets}, nil
}

func git(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(output)), nil
}

func readManual() (manual map[string][]byte, err error) {
	names := []string{"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "deploy/senders/README.md", "deploy/testing/bench/README.md"}
	for _, pattern := range []string{"docs/*.*", "docs/*/*", "deploy/systemd/*", "deploy/helm/chunkline/*.*", "deploy/helm/chunkline/templates/*"} {
		matches, err := filepath.Glob(pattern)
		if err != nil {
			return nil, err
		}
		names = append(names, matches...)
	}
	manual = map[string][]byte{}
	for _, name := range names {
		if manual[filepath.ToSlash(name)], err = os.ReadFile(name); err != nil {
			return nil, err
		}
	}
	return manual, nil
}

// write makes every archive and package, and last their checksums, in the form that sha256sum -c reads.
func (r release) write(dir string, compile func(target) ([]byte, error)) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var sums []byte
	save := func(name string, data []byte, err error) error {
		if err != nil {
			return fmt.Errorf("pack %s: %w", name, err)
		}
		log.Println(filepath.Join(dir, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
		return os.WriteFile(filepath.Join(dir, name), data, 0o644)
	}
	contents := sync.OnceValues(func() (packaging, error) {
		program, err := compile(host)
		if err != nil {
			return nil, err
		}
		return r.newPackaging(program)
	})
	for _, t := range r.targets {
		program, err := compile(t)
		if err != nil {
			return fmt.Errorf("build for %s: %w", t, err)
		}
		if err := save(r.archive(t, program)); err != nil {
			return err
		}
		if t.os != "linux" {
			continue
		}
		for _, format := range r.formats {
			p, err := contents()
			if err != nil {
				return fmt.Errorf("collect the packages' files: %w", err)
			}
			if err := save(r.pack(p, t, program, format)); err != nil {
				return err
			}
		}
	}
	return os.WriteFile(filepath.Join(dir, "chunkline_"+r.version+"_checksums.txt"), sums, 0o644)
}

func (r release) compile(t target) (program []byte, err error) {
	err = inTemporaryFolder(func(dir string) error {
		file := filepath.Join(dir, "chunkline")
		cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -X main.version="+r.version, "-o", file, "./cmd/chunkline")
		// The last four override what the builder's own settings might change in the program.
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.os, "GOARCH="+t.arch, "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly", "GOWORK=off")
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			return err
		}
		program, err = os.ReadFile(file)
		return err
	})
	return program, err
}

// archive returns a target's archive, in which everything is in a folder of the archive's name.
// It is packed from a file system in memory, so no owner, time or umask of the builder gets in.
func (r release) archive(t target, program []byte) (name string, data []byte, err error) {
	folder := fmt.Sprintf("chunkline_%s_%s_%s", r.version, t.os, t.arch)
	files := fstest.MapFS{}
	add := func(name string, mode fs.FileMode, data []byte) {
		name = path.Join(folder, name)
		files[name] = &fstest.MapFile{Mode: mode, ModTime: r.date, Data: data}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			files[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: r.date}
		}
	}
	for name, data := range r.manual {
		add(name, 0o644, data)
	}
	var packed bytes.Buffer
	if t.os == "windows" {
		add("chunkline.exe", 0o755, program)
		archive := zip.NewWriter(&packed)
		err = errors.Join(archive.AddFS(files), archive.Close())
		return folder + ".zip", packed.Bytes(), err
	}
	add("chunkline", 0o755, program)
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	err = errors.Join(archive.AddFS(files), archive.Close(), compressor.Close())
	return folder + ".tar.gz", packed.Bytes(), err
}
