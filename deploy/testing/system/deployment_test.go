package system

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// The production recipe runs as it is written, except that every machine is localhost, every
// process listens on a free port of loopback, and the files are in the test's directory.
func TestExamplesOfDeployment(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("needs openssl")
	}
	p := start(t, rig.Config{})
	p.Coordinators[0].Kill()
	names := []string{
		"$node.example.com", "localhost", "kafka.example.com:9092", strings.Join(servers.Kafka.Brokers, ","), "/etc/chunkline/", "",
		"/var/lib/chunkline", "state-c1", "/srv/outgoing", "outgoing", ":7410", "127.0.0.1:0", ":7411", "127.0.0.1:0",
	}
	var ports []int
	for node := range 3 {
		port, err := services.FreePort()
		must(t, err)
		ports = append(ports, port)
		names = append(names, fmt.Sprintf("c%d.example.com:7400", node+1), fmt.Sprint("localhost:", port))
	}
	x := p.examplesOf("cluster/deployment.md", names...)
	// The tests in deploy/testing/compose and deploy/testing/systemd cover these.
	for _, block := range []string{"cp report.pdf", "--scale worker", "docker build", "systemctl enable", "--profile monitoring"} {
		x.take(block)
	}

	x.run("", "openssl req")
	coordinator := x.take("chunkline coordinator")
	for i, port := range ports {
		node, address := fmt.Sprint("c", i+1), fmt.Sprint("127.0.0.1:", port)
		own := strings.NewReplacer("--id c1", "--id "+node, "state-c1", "state-"+node, "c1.pem", node+".pem", "c1.key", node+".key", "--listen :7400", "--listen "+address)
		x.shell("exec " + own.Replace(coordinator))
	}
	x.serve("chunkline worker")
	writeFile(t, p.Dir, "outgoing/report", []byte("content"))
	x.shell("exec " + strings.Replace(x.take("chunkline watch"), "state-c1", "state-watch", 1))

	writeFile(t, p.Dir, "worker.yaml", []byte(x.take("tls-ca:")))
	p.await("the file to be published", func() error {
		// The file's settings count only where no variable is set.
		return x.shell("unset CHUNKLINE_COORDINATORS; chunkline files --config worker.yaml --state published | grep report").Succeed(p.ctx)
	})
	p.holds("report", []byte("content"))
	address := fmt.Sprint("127.0.0.1:", ports[0])
	must(t, x.shell(strings.Replace(x.take("chunkline probe"), "127.0.0.1:7400", address, 1)).Succeed(p.ctx))
	if status, _, _ := (rig.Server{URL: "http://" + address}).Get(p.ctx, "/healthz"); status == http.StatusOK {
		t.Error("a coordinator answers without TLS")
	}
}
