package cluster

import (
	"archive/zip"
	"os"
	"slices"
	"strings"
	"testing"
)

var alone = Peer{ID: "n1", Address: "127.0.0.1:1"}

func wantOpenError(t *testing.T, c Config, want string) {
	t.Helper()
	n, err := Open(c, &words{})
	if err == nil {
		check(t, n.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("Open gives %v, want an error with %q", err, want)
	}
}

func TestDirectoryInUseIsRefused(t *testing.T) {
	c := testConfig(t, "n1", alone)
	first := must(Open(c, &words{}))(t)
	wantOpenError(t, c, "in use by another process")
	check(t, first.Close())
	check(t, must(Open(c, &words{}))(t).Close())
}

func TestAnotherNodesDirectoryIsRefused(t *testing.T) {
	c := testConfig(t, "n1", alone)
	check(t, must(Open(c, &words{}))(t).Close())
	other := c
	other.ID, other.Peers = "n2", []Peer{{ID: "n2", Address: alone.Address}}
	wantOpenError(t, other, `belongs to node "n1", not "n2"`)
	check(t, must(Open(c, &words{}))(t).Close())
}

func TestNewerDirectoryFormatIsRefused(t *testing.T) {
	c := testConfig(t, "n1", alone)
	n := must(Open(c, &words{}))(t)
	check(t, n.store.bolt.Set([]byte("chunkline.format"), []byte("2")))
	check(t, n.Close())
	wantOpenError(t, c, "has format 2 and this release reads 1: upgrade")
}

func TestNodeMustBeAmongItsPeers(t *testing.T) {
	wantOpenError(t, testConfig(t, "n2", alone), `do not include this node, "n2"`)
}

// The sample is the directory of a lone node n1, with w0 to w19 in a snapshot
// and "in the log" after it. It must never be made again.
func TestDirectoryOfFormat1IsRead(t *testing.T) {
	sample := must(zip.OpenReader("testdata/format1.zip"))(t)
	defer sample.Close()
	n := &testNode{config: testConfig(t, "n1", alone), listen: "127.0.0.1:0"}
	check(t, os.CopyFS(n.config.Dir, sample))
	n.start(t, &words{})
	commit(t, []*testNode{n}, "new")
	if got, restored := n.machine.state(); !slices.Equal(got, append(numbered("w", 20), "in the log", "new")) || restored != 20 {
		t.Errorf("the node holds %v, of which %d from the snapshot", got, restored)
	}
}
