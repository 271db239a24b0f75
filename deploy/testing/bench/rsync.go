package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
)

// rsyncd is an rsync daemon on loopback, which takes files into one directory.
type rsyncd struct {
	*rig.Process
	dir, url string
}

func (r *round) startRsyncd(ctx context.Context) (*rsyncd, error) {
	return r.startRsyncdIn(ctx, filepath.Join(r.Dir, "rsynced"))
}

func (r *round) startRsyncdIn(ctx context.Context, dir string) (*rsyncd, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().(*net.TCPAddr)
	d, config := &rsyncd{dir: dir, url: "rsync://" + address.String() + "/files/"}, filepath.Join(r.Dir, "rsyncd.conf")
	settings := fmt.Sprintf("address = %s\nport = %d\nlog file = %s.log\nreverse lookup = no\n[files]\npath = %s\nread only = no\nuse chroot = no\n",
		address.IP, address.Port, config, d.dir)
	if os.Geteuid() == 0 { // it would become nobody
		settings += "uid = 0\ngid = 0\n"
	}
	if err := errors.Join(listener.Close(), os.MkdirAll(d.dir, 0o755), os.WriteFile(config, []byte(settings), 0o644)); err != nil {
		return nil, err
	}
	if d.Process, err = r.Spawn("rsyncd", "rsync", nil, "--daemon", "--no-detach", "--config", config); err != nil {
		return nil, err
	}
	return d, r.Await(ctx, "the rsync daemon", func() error {
		conn, err := net.Dial("tcp", address.String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// rsync times the update of the daemon's copy of a file, until that is synced. It checks the copy, and tells how
// many bytes went in both directions.
func (r *round) rsync(ctx context.Context, name string, to *rsyncd, local string, flags ...string) (cost report.Cost, moved int64, err error) {
	want, err := sumOf(local)
	if err = errors.Join(err, warm(filepath.Join(to.dir, filepath.Base(local)))); err != nil {
		return cost, 0, err
	}
	var process *rig.Process
	cost, err = r.trial(ctx, name, storeOnly, want.Size, func(m *meter) (err error) {
		process, err = r.spawn("rsync", "rsync", nil, append(flags, "--ignore-times", "--fsync", "--stats", "--no-human-readable", local, to.url)...)
		return m.finish("rsync", process, err)
	})
	if err != nil {
		return cost, 0, err
	}
	for _, key := range []string{"Total bytes sent:", "Total bytes received:"} {
		var n int64
		_, rest, _ := strings.Cut(process.Stdout(), key)
		if _, err := fmt.Sscan(rest, &n); err != nil {
			return cost, 0, fmt.Errorf("rsync's %q: %w", key, err)
		}
		moved += n
	}
	return cost, moved, sameFiles(local, filepath.Join(to.dir, filepath.Base(local)))
}

// seed gives the daemon its first copy of a file.
func (d *rsyncd) seed(local string) error {
	return copyFile(local, filepath.Join(d.dir, filepath.Base(local)))
}
