package system

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestUnprivilegedSiteHealsWhatItMayNotRead(t *testing.T) {
	if out, err := exec.Command(unprivileged[0], slices.Concat(unprivileged[1:], []string{"true"})...).CombinedOutput(); err != nil {
		t.Skipf("%s does not work here: %v: %s", unprivileged[0], err, out)
	}
	p := start(t, rig.Config{Directory: true})
	site, dir := filepath.Join(p.Dir, "site"), p.newRelease()
	receive := []string{program, "receive", site, "--topic", p.Topic, "--state-dir", site + ".state", "--group", p.Group}
	_, err := p.Spawn("receive", unprivileged[0], servers.Kafka.Env(), slices.Concat(unprivileged[1:], receive, briskReceiver)...)
	must(t, err)
	p.awaitRoster(p.Group + " running")
	p.mirror(0, dir)

	p.output("cd site/app; chmod 0 config lib/1.so lib; chmod 600 etc")
	p.mirror(0, dir, "--timeout", "1m")
	equalTrees(t, dir, filepath.Join(site, "app"))
}
