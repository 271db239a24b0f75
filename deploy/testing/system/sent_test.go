package system

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestSentNamesTheSitesBesideARunningWatcher(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	a, b, outbox, state := p.Group+"-a", p.Group+"-b", t.TempDir(), t.TempDir()
	p.receiveAs("a")
	second := p.receiveAs("b")
	p.awaitRoster(a+" running", b+" running")
	_, err := p.Command("watch", outbox, "--state-dir", state, "--min-age", "100ms", "--after", "delete")
	must(t, err)
	// awaitLine waits for a file whose content is its name, and returns the whole listing.
	awaitLine := func(name, sites string, flags ...string) (listing string) {
		t.Helper()
		want := fmt.Sprintf("%d B       %x  %s (%s)\n", len(name), sha256.Sum256([]byte(name)), name, sites)
		p.await("the listing", func() error {
			result, err := p.Run(p.ctx, "sent", append(flags, "--state-dir", state)...)
			if listing = result.Stdout; err == nil && !strings.Contains(listing, want) {
				return fmt.Errorf("got %q and %q, want %q", listing, result.Stderr, want)
			}
			return err
		})
		return listing
	}

	must(t, os.WriteFile(filepath.Join(outbox, "first"), []byte("first"), 0o644))
	awaitLine("first", "published at "+a+", "+b+"; removed here")

	must(t, second.Stop(stopLimit))
	must(t, os.WriteFile(filepath.Join(outbox, "second"), []byte("second"), 0o644))
	if listing := awaitLine("second", "published at "+a+"; missing at "+b, "--missing"); strings.Contains(listing, "first") {
		t.Errorf("--missing lists a file that both sites have:\n%s", listing)
	}

	p.run(0, "send", "--state-dir", state, "--wait-for", a, "--name", "stream", "--exec", "--", "/bin/sh", "-c", "printf stream")
	awaitLine("stream", "published at "+a+"; missing at "+b)
}
