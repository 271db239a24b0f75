package services

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"chunkline/deploy/testing/services/embedded"
)

const (
	apacheConfigName = "server.properties"
	apacheStopGrace  = 30 * time.Second
	// quickStart has Java start with less processor time, and then run slower.
	quickStart = "-XX:TieredStopAtLevel=1"
)

// singleConfig takes the broker's address, the controller's, and further listeners.
const singleConfig = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s%[3]s
advertised.listeners=PLAINTEXT://%[1]s%[3]s
controller.quorum.voters=1@%[2]s
offsets.topic.replication.factor=1
`

// commonConfig takes the shortest session in milliseconds. Limits on record size and the default
// replication factor keep their defaults, which is what senders will meet.
const commonConfig = `controller.listener.names=CONTROLLER
log.dirs=data
auto.create.topics.enable=false

group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=%d
offsets.topic.num.partitions=2
transaction.state.log.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1

# After a crash the broker cannot register again until its old session has run out.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000

# Give back the disk space of a deleted topic at once.
log.initial.task.delay.ms=500
log.segment.delete.delay.ms=500
log.cleaner.dedupe.buffer.size=8388608
`

// StartApacheKafka starts a single Apache Kafka node in KRaft mode, in a directory that is new.
func StartApacheKafka(ctx context.Context, dir string) (*Kafka, error) {
	return startApache(ctx, dir, "", "")
}

// SystemSocketBuffers is the settings with which a broker leaves its sockets' buffers to the system.
const SystemSocketBuffers = "socket.send.buffer.bytes=-1\nsocket.receive.buffer.bytes=-1\n"

// StartApacheKafkaWith is StartApacheKafka with further lines of settings.
func StartApacheKafkaWith(ctx context.Context, dir, settings string) (*Kafka, error) {
	return startApache(ctx, dir, "", settings)
}

// startApache takes further listeners, each after a comma, further lines of settings, and options for Java.
func startApache(ctx context.Context, dir, listeners, settings string, jvm ...string) (*Kafka, error) {
	addrs, err := freeAddrs(2)
	if err != nil {
		return nil, err
	}
	node, err := newApacheNode(ctx, dir, newClusterID(), fmt.Sprintf(singleConfig, addrs[0], addrs[1], listeners), settings)
	if err != nil {
		return nil, err
	}
	return startKafka(ctx, addrs[0], func(ctx context.Context) (*broker, error) {
		return node.boot(ctx, func(ctx context.Context) error { return probeKafka(ctx, addrs[0]) }, jvm...)
	})
}

type apacheNode struct {
	java, jars, dir string
}

// newApacheNode readies a directory. The settings come last, and so override the common ones.
func newApacheNode(ctx context.Context, dir, clusterID, role, settings string) (node apacheNode, err error) {
	if node.jars, err = installed("kafka"); err != nil {
		return node, err
	}
	if node.java, err = findJava(); err != nil {
		return node, err
	}
	if node.dir, err = makeDir(dir); err != nil {
		return node, err
	}
	config := role + fmt.Sprintf(commonConfig, embedded.MinSessionTimeout.Milliseconds()) + settings
	if err := os.WriteFile(filepath.Join(node.dir, apacheConfigName), []byte(config), 0o644); err != nil {
		return node, err
	}
	if err := node.format(ctx, clusterID); err != nil {
		return node, fmt.Errorf("format Apache Kafka's storage: %w", err)
	}
	return node, nil
}

func freeAddrs(n int) (addrs []string, err error) {
	addrs = make([]string, n)
	for i := 0; i < n && err == nil; i++ {
		addrs[i], err = FreeAddr()
	}
	return addrs, err
}

// findJava prefers the cache, where install.sh puts Java only if the one on PATH will not do.
func findJava() (string, error) {
	if java, err := installed("java/bin/java"); err == nil {
		return java, nil
	}
	if java, err := exec.LookPath("java"); err == nil {
		return java, nil
	}
	return "", fmt.Errorf("java: %w", ErrNotInstalled)
}

func (n apacheNode) command(args ...string) *exec.Cmd {
	jvm := []string{
		"-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + n.dir,
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-cp", filepath.Join(n.jars, "*"),
	}
	return serverCommand(n.dir, n.java, append(jvm, args...)...)
}

func newClusterID() string {
	var id [16]byte
	rand.Read(id[:])
	id[0] &= 0x7f // Kafka refuses an id whose encoding begins with a dash
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func (n apacheNode) format(ctx context.Context, clusterID string) error {
	cmd := n.command(quickStart, "kafka.tools.StorageTool", "format", "--config", apacheConfigName, "--cluster-id", clusterID)
	process, err := Spawn(cmd, filepath.Join(n.dir, logName))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	if err := process.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", err, process.LogTail())
	}
	return nil
}

func (n apacheNode) boot(ctx context.Context, probe func(context.Context) error, jvm ...string) (*broker, error) {
	process, err := launch(ctx, n.command(append(jvm, "kafka.Kafka", apacheConfigName)...), probe)
	if err != nil {
		return nil, fmt.Errorf("start Apache Kafka: %w", err)
	}
	// Java exits with 143 after even a clean shutdown, so the status says nothing.
	return &broker{stop: func() { _ = process.Stop(apacheStopGrace) }, kill: process.Kill, process: process}, nil
}
