package system

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// The rig stands in for the steps that build the program, set the variables, and create the
// bucket and the topic. The others run as they are written, except that the coordinator gets
// a free port.
func TestExamplesOfGettingStarted(t *testing.T) {
	p := start(t, rig.Config{})
	port, err := services.FreePort()
	must(t, err)
	address := fmt.Sprintf("127.0.0.1:%d", port)
	x := p.examplesOf("getting-started.md", "127.0.0.1:7400", address+" --listen "+address)
	for _, step := range []string{"go install", "export CHUNKLINE_BROKERS", "export CHUNKLINE_DEST", "aws s3 mb", "kafka-topics.sh"} {
		x.take(step)
	}
	receiver := x.shell("unset CHUNKLINE_GROUP; exec " + x.take("chunkline receive"))
	watcher := x.shell(strings.Replace(x.take("chunkline watch"), "chunkline watch", "exec chunkline watch", 1))
	p.awaitOutput(watcher, 1, "sent first.txt")
	p.awaitOutput(receiver, 1, "received first.txt")
	fileHolds(t, p.Dir, "incoming/first.txt", []byte("hello\n"))
	must(t, errors.Join(watcher.Stop(stopLimit), receiver.Stop(stopLimit)))

	x.run("", "chunkline doctor")

	x.serve("chunkline coordinator")
	prelude := "export CHUNKLINE_COORDINATORS=http://" + address
	x.shell(prelude + "; exec " + x.take("chunkline worker"))
	mentions(t, x.run(prelude, "send --wait"), "published hello.txt", "total: 1 file")
	mentions(t, x.run(prelude, "chunkline verify"), "intact")
}
