package main

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/kafka"
)

func TestCommandConfigReachesKafka(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "in/a.txt", "hello")
	ca, server := privateCA(t)
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(server), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "edge", `pa"ss`))
	noError(t, err)
	defer kafka.Close()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	writeFile(t, "client.properties", fmt.Sprintf(`bootstrap.servers=%s
security.protocol=SASL_SSL
ssl.truststore.type=PEM
ssl.truststore.location=%s
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="edge" \
    password="pa\\"ss";
`, kafka.ListenAddrs()[0], ca.CertFile))
	wantSent(t, "--command-config=client.properties")
	wantOneLine(t, exitFailed, "check --sasl-user", "send", "in", "--command-config=client.properties", "--sasl-password=wrong")

	writeFile(t, "client.properties", "acks=1\ninterceptor.classes=a.B\nbootstrap.servers="+kafka.ListenAddrs()[0])
	wantOneLine(t, exitUsage, "acks unless it is all or -1; cannot honour interceptor.classes", "send", "in", "--command-config=client.properties")
}

func TestFlagsTakePrecedenceOverCommandConfig(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "client.properties", "bootstrap.servers=127.0.0.1:1\nclient.id=file\nclient.rack=a\nrequest.timeout.ms=20000\nsession.timeout.ms=45000\n")
	for flags, want := range map[string]string{
		"": "[127.0.0.1:1] file a 20s 45s",
		"--brokers=127.0.0.1:2 --client-id=flag --rack=b --kafka-request-timeout=30s --session-timeout=15s": "[127.0.0.1:2] flag b 30s 15s",
	} {
		root, client := parseKafkaFlags(t, append([]string{"worker", "--dest=s3://files", "--command-config=client.properties"}, strings.Fields(flags)...)...)
		got := fmt.Sprintln(client.OptValue(kgo.SeedBrokers), client.OptValue(kgo.ClientID), client.OptValue(kgo.Rack),
			client.OptValue(kgo.ProduceRequestTimeout), root.Worker.SessionTimeout)
		if got != want+"\n" {
			t.Errorf("with %q got %q, want %q", flags, got, want)
		}
	}
	t.Setenv("CHUNKLINE_BROKERS", "127.0.0.1:3")
	if root, _ := parseKafkaFlags(t, "send", "in", "--command-config=client.properties"); !slices.Equal(root.Send.Brokers, config.List{"127.0.0.1:3"}) {
		t.Errorf("the variable gave way to the file: %q", root.Send.Brokers)
	}
}

// The user name alone marks this broker as Azure Event Hubs.
func TestEventHubsGetsUncompressedBatchesAndMoreTime(t *testing.T) {
	sandbox(t)
	writeFile(t, "in/a.txt", strings.Repeat("text that shrinks well ", 10_000))
	kafka := useBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "$ConnectionString", "Endpoint=sb://x/"))
	var codecs, timeout atomic.Int32
	kafka.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		request := r.(*kmsg.ProduceRequest)
		timeout.Store(request.TimeoutMillis)
		for _, partition := range request.Topics[0].Partitions {
			var batch kmsg.RecordBatch
			if err := batch.ReadFrom(partition.Records); err != nil {
				t.Error(err)
			}
			codecs.Or(int32(batch.Attributes & 7))
		}
		return nil, nil, false
	})
	login := []string{"--sasl-mechanism=PLAIN", "--sasl-user=$ConnectionString", "--sasl-password=Endpoint=sb://x/"}
	wantSent(t, login...)
	if codecs.Load() != 0 || timeout.Load() != 60_000 {
		t.Errorf("sent codec %d with a time-out of %d ms", codecs.Load(), timeout.Load())
	}
	if wantSent(t, append(login, "--compression=zstd", "--state-dir", t.TempDir())...); codecs.Load() == 0 {
		t.Error("--compression was not heeded")
	}

	root, client := parseKafkaFlags(t, append([]string{"worker", "--dest=s3://files"}, login...)...)
	if codecs := client.OptValue(kgo.ProducerBatchCompression).([]kgo.CompressionCodec); len(codecs) > 0 ||
		root.Worker.SessionTimeout != 30*time.Second {
		t.Errorf("a worker has the codecs %v and a session of %s", codecs, root.Worker.SessionTimeout)
	}
}

// No client is made, so the name is never looked up.
func TestEventHubsIsKnownByItsName(t *testing.T) {
	s := kafka.Settings{Brokers: []string{"files.servicebus.invalid:9093"}}
	if _, err := s.Options(); err != nil || s.Compression != "none" || s.RequestTimeout != time.Minute {
		t.Errorf("got %q, %s, %v", s.Compression, s.RequestTimeout, err)
	}
}
