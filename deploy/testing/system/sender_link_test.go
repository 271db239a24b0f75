package system

import (
	"os"
	"testing"
	"time"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

// sizedPipeline is start for a test that has a full size, and says whether that is asked for.
func sizedPipeline(t *testing.T, c rig.Config) (p *pipeline, full bool) {
	t.Helper()
	if os.Getenv("CHUNKLINE_TEST_FULL") != "1" {
		return start(t, c), false
	}
	t.Parallel()
	return launch(t, 20*time.Minute, brisk(c)), true
}

func (p *pipeline) throughLink(link faults.Link) *faults.KafkaProxy {
	p.t.Helper()
	if len(servers.Kafka.Brokers) != 1 {
		p.t.Skip("the proxy stands before a single broker")
	}
	proxy, err := faults.NewKafkaProxy(servers.Kafka.Brokers[0], link)
	must(p.t, err)
	p.t.Cleanup(proxy.Close)
	return proxy
}

// overConnections runs a test with a sender that has one connection, and with one that has many.
func overConnections(t *testing.T, test func(*testing.T, rig.Config)) {
	t.Parallel()
	for _, n := range []string{"auto", "16"} {
		t.Run(n, func(t *testing.T) { test(t, rig.Config{SenderFlags: []string{"--connections", n}}) })
	}
}

func TestSenderOnAPoorLink(t *testing.T) { overConnections(t, senderOnAPoorLink) }

func senderOnAPoorLink(t *testing.T, c rig.Config) {
	c.Workers = 1
	p, full := sizedPipeline(t, c)
	speedup := int64(40)
	if full {
		speedup = 1
	}
	link := faults.Link{Rate: speedup * 256_000 / 8, Delay: 600 * time.Millisecond / time.Duration(speedup)}
	proxy, dir, data := p.throughLink(link), t.TempDir(), random(5<<20)
	writeFile(t, dir, "f", data)

	pauses := []time.Duration{time.Minute, 90 * time.Second, time.Minute, 2 * time.Minute}
	began, resets := time.Now(), 0
	sender, err := p.StartSender("sender", "send", "--brokers", proxy.Addr(), dir)
	must(t, err)
	for last := int64(0); sender.Running() && p.ctx.Err() == nil; {
		select {
		case <-sender.Done():
		case <-time.After(pauses[resets%len(pauses)] / time.Duration(speedup)):
			// Busy cores would stretch all but the timer, so the short run also counts bytes.
			if full || proxy.Uploaded()-last > 3<<19 {
				proxy.Reset()
				last, resets = proxy.Uploaded(), resets+1
				t.Logf("reset after %s and %d bytes", time.Since(began).Round(time.Second), last)
			}
		}
	}
	must(t, sender.Succeed(p.ctx))
	t.Logf("sent in %s through %d resets, with %d bytes on the link\n%s", time.Since(began).Round(time.Second), resets, proxy.Uploaded(), sender.Stderr())
	p.arrivesAt("f", data)
	// A reset may cost the chunk on the link, and one whose acknowledgement was on its way.
	if most := int64(len(data) + resets*2*defaultChunk + 200_000); resets == 0 || proxy.Uploaded() < int64(len(data)) || proxy.Uploaded() > most {
		t.Errorf("%d bytes crossed the link with %d resets, want %d to %d and a reset", proxy.Uploaded(), resets, len(data), most)
	}
}
