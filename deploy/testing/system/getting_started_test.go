package system

import (
	"fmt"
	"testing"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// The rig stands in for the page's first three steps: it builds the program, sets the same
// variables, and creates the bucket and the topic. The other steps run as they are written,
// except that the coordinator gets a free port.
func TestExamplesOfGettingStarted(t *testing.T) {
	p := start(t, rig.Config{})
	port, err := services.FreePort()
	must(t, err)
	address := fmt.Sprintf("127.0.0.1:%d", port)
	x := p.examplesOf("getting-started.md", "127.0.0.1:7400", address+" --listen "+address)
	for _, step := range []string{"go install", "export CHUNKLINE_BROKERS", "aws s3 mb", "kafka-topics.sh"} {
		x.take(step)
	}
	x.run("", "chunkline doctor")

	x.serve("chunkline coordinator")
	prelude := "export CHUNKLINE_COORDINATORS=http://" + address
	x.shell(prelude + "; exec " + x.take("chunkline worker"))
	mentions(t, x.run(prelude, "send --wait"), "sent hello.txt", "published hello.txt")
	mentions(t, x.run(prelude, "chunkline verify"), "intact")
}
