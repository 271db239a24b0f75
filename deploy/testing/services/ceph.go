package services

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"chunkline/deploy/testing/services/embedded"
)

// EnvCeph, if set, adds Ceph to the storage contract. Its programs are taken from
// PATH, since install.sh cannot install them without root.
const EnvCeph = "CHUNKLINE_TEST_CEPH"

// cephID names the cluster and its only OSD.
const cephID = "11111111-2222-4333-8444-555555555555"

// cephConfig takes the directory, the monitor's address and the S3 address.
const cephConfig = `[global]
fsid = ` + cephID + `
mon_host = v2:%[2]s
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
ms_mon_client_mode = crc
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
keyring = %[1]s/keyring
run_dir = %[1]s
crash_dir = %[1]s
admin_socket = ""
log_file = ""
mon_cluster_log_to_file = false
mon_data = %[1]s/mon/data
mon_data_avail_crit = 0
paxos_propose_interval = 0.05
osd_data = %[1]s/osd/data
osd_objectstore = memstore
osd_pool_default_size = 1
osd_pool_default_pg_num = 1
osd_pool_default_pgp_num = 1
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
rgw_data = %[1]s/rgw/data
rgw_frontends = beast endpoint=%[3]s
`

// StartCeph starts Ceph's S3 gateway, with one monitor and one OSD that keeps its data in memory.
func StartCeph(ctx context.Context, dir string) (_ *S3, err error) {
	s := &S3{AccessKey: "chunkline", SecretKey: rand.Text(), Region: embedded.Region}
	defer func() {
		if err != nil {
			s.Stop()
			err = fmt.Errorf("start Ceph: %w", err)
		}
	}()
	if dir, err = makeDir(dir); err != nil {
		return nil, err
	}
	for _, daemon := range []string{"mon", "osd", "rgw"} {
		if _, err := makeDir(filepath.Join(dir, daemon, "data")); err != nil {
			return nil, err
		}
	}
	addrs, err := freeAddrs(2)
	if err != nil {
		return nil, err
	}
	monitor, config := addrs[0], filepath.Join(dir, "ceph.conf")
	s.Endpoint = "http://" + addrs[1]
	if err := os.WriteFile(config, fmt.Appendf(nil, cephConfig, dir, monitor, addrs[1]), 0o600); err != nil {
		return nil, err
	}
	command := func(daemon string, args ...string) *exec.Cmd {
		return serverCommand(filepath.Join(dir, daemon), args[0], slices.Concat([]string{"--conf", config}, args[1:])...)
	}
	// Ceph's tools wait for a daemon that is not ready, so timeout(1) bounds them.
	run := func(daemon string, steps ...[]string) error {
		for _, args := range steps {
			bounded := slices.Concat([]string{fmt.Sprint(startTimeout.Seconds())}, command(daemon, args...).Args)
			if _, err := output(serverCommand(filepath.Join(dir, daemon), "timeout", bounded...)); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
		}
		return nil
	}
	background := func(daemon string, args ...string) error {
		process, err := Spawn(command(daemon, args...), filepath.Join(dir, daemon, logName))
		if err == nil {
			s.backends = append(s.backends, process)
		}
		return err
	}

	if err := run("mon",
		[]string{"monmaptool", "--create", "--fsid", cephID, "--addv", "a", "[v2:" + monitor + "]", "monmap"},
		[]string{"ceph-mon", "--id", "a", "--mkfs", "--monmap", "monmap"}); err != nil {
		return nil, err
	}
	if err := background("mon", "ceph-mon", "--id", "a", "-d", "--public-addr", "v2:"+monitor); err != nil {
		return nil, err
	}
	if err := run("osd", []string{"ceph", "osd", "new", cephID}, []string{"ceph-osd", "--id", "0", "--mkfs", "--osd-uuid", cephID}); err != nil {
		return nil, err
	}
	if err := background("osd", "ceph-osd", "--id", "0", "-d"); err != nil {
		return nil, err
	}
	if err := run("rgw", []string{"radosgw-admin", "user", "create", "--uid", "chunkline", "--display-name", "chunkline",
		"--access-key", s.AccessKey, "--secret-key", s.SecretKey}); err != nil {
		return nil, err
	}
	if s.process, err = launch(ctx, command("rgw", "radosgw", "-d"), s.probe); err != nil {
		return nil, err
	}
	return s, nil
}
