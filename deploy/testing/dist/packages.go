package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// packaging is what the .deb and the .rpm of every architecture are made from: files by their names in nfpm.yaml.
type packaging map[string][]byte

// newPackaging collects the files. It has program, which must run on this machine, write the completions and the
// manual pages.
func (r release) newPackaging(program []byte) (packaging, error) {
	p := packaging{}
	for name, data := range r.manual {
		if unit, ok := strings.CutPrefix(name, "deploy/systemd/"); ok {
			p["systemd/"+unit] = bytes.ReplaceAll(data, []byte("/usr/local/bin/chunkline"), []byte("/usr/bin/chunkline"))
		} else if !strings.HasPrefix(name, "deploy/") {
			p["doc/"+name] = data
		}
	}
	if err := readFolder("deploy/packages", func(name string, data []byte) { p[name] = data }); err != nil {
		return nil, err
	}
	err := inTemporaryFolder(func(dir string) (err error) {
		own := filepath.Join(dir, "chunkline.exe") // a name that every system runs
		if err := os.WriteFile(own, program, 0o755); err != nil {
			return err
		}
		for _, shell := range []string{"bash", "zsh", "fish"} {
			if p["completion."+shell], err = output(dir, nil, own, "completion", shell); err != nil {
				return err
			}
		}
		if _, err := output(dir, nil, own, "manual", "man"); err != nil {
			return err
		}
		return readFolder(filepath.Join(dir, "man"), func(name string, data []byte) { p["man/"+name+".gz"] = gzipped(data) })
	})
	return p, err
}

func readFolder(dir string, add func(name string, data []byte)) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		add(entry.Name(), data)
	}
	return err
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	_, _ = compressor.Write(data) // a buffer takes everything
	compressor.Close()
	return packed.Bytes()
}

// pack returns a target's package in a format, which is deb or rpm.
func (r release) pack(p packaging, t target, program []byte, format string) (name string, data []byte, err error) {
	name = fmt.Sprintf("chunkline_%s_%s_%s.%s", r.version, t.os, t.arch, format)
	err = inTemporaryFolder(func(dir string) error {
		err := r.stage(dir, "chunkline", 0o755, program)
		for name, data := range p {
			err = errors.Join(err, r.stage(dir, name, 0o644, data))
		}
		if err != nil {
			return err
		}
		env := []string{"ARCH=" + t.arch, "VERSION=" + packageVersion(r.version), fmt.Sprint("SOURCE_DATE_EPOCH=", r.date.Unix())}
		if _, err := output(dir, env, "nfpm", "package", "--packager", format, "--target", name); err != nil {
			return err
		}
		data, err = os.ReadFile(filepath.Join(dir, name))
		return err
	})
	return name, data, err
}

// stage writes a file below dir. nfpm takes modes and times from there, so they must not be the builder's.
func (r release) stage(dir, name string, mode fs.FileMode, data []byte) error {
	file := filepath.Join(dir, name)
	err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, data, mode), os.Chmod(file, mode), os.Chtimes(file, r.date, r.date))
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		folder := filepath.Join(dir, parent)
		err = errors.Join(err, os.Chmod(folder, 0o755), os.Chtimes(folder, r.date, r.date))
	}
	return err
}

// describedVersion matches a release's number, a pre-release's name, and what git describe adds to either.
var describedVersion = regexp.MustCompile(`^v?(\d+(?:\.\d+)+)(-.+?)??(-\d+-g[0-9a-f]+)?(-dirty)?(\+.+)?$`)

// packageVersion returns a version that dpkg and rpm put in the right order: a pre-release before its release, and
// later commits after it. A name without a number comes before every release.
func packageVersion(version string) string {
	dotted := strings.NewReplacer("-", ".").Replace
	parts := describedVersion.FindStringSubmatch(version)
	if parts == nil {
		return "0~" + dotted(version)
	}
	version = parts[1]
	if preRelease := parts[2]; preRelease != "" {
		version += "~" + dotted(preRelease[1:])
	}
	for _, later := range parts[3:] {
		if later != "" {
			version += "+" + dotted(later[1:])
		}
	}
	return version
}

// output runs a program in dir, with no variables but env, so that no setting of the builder's changes what it writes.
func output(dir string, env []string, program string, args ...string) ([]byte, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append([]string{}, env...), os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", filepath.Base(program), args[0], err)
	}
	return text, nil
}

func inTemporaryFolder(use func(dir string) error) error {
	dir, err := os.MkdirTemp("", "chunkline-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder that stays does not spoil the release
	return use(dir)
}
