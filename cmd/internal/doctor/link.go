package doctor

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/kafka"
)

const (
	defaultBuffer = 102_400 // Kafka's default for socket.receive.buffer.bytes and socket.send.buffer.bytes
	// systemBuffer is how far Linux lets a socket's send buffer grow by default.
	systemBuffer = 4 << 20
	// The most that a sender and a worker with default settings have in flight.
	senderWindow, workerWindow = 32 << 20, 42 << 20
	// workerConnections is how many a worker's window keeps busy, with 1 MiB for each.
	workerConnections = workerWindow >> 20

	nearRoundTrip = 10 * time.Millisecond
)

// link is what bounds the rate to a broker, whatever the network could carry.
type link struct {
	roundTrip time.Duration
	// receive and send are the broker's socket buffers: -1 if they are the system's, and 0 if it does not tell.
	receive, send int64
}

// checkLink measures the round trip as the fastest of a few requests on a connection that is open.
func checkLink(ctx context.Context, client *kgo.Client, broker int32, address string) Finding {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	c, l := check{"link", address}, link{roundTrip: math.MaxInt64}
	for range 3 {
		began := time.Now()
		if _, err := client.Broker(int(broker)).Request(ctx, kmsg.NewPtrApiVersionsRequest()); err != nil {
			return c.found(Skipped, "", "the round trip could not be measured (%v)", err)
		}
		l.roundTrip = min(l.roundTrip, time.Since(began))
	}
	described, _ := kadm.NewClient(client).DescribeBrokerConfigs(ctx, broker) // few clients may read them
	for _, resource := range described {
		s := resourceConfig{configs: resource.Configs}
		l.receive, _ = s.number("socket.receive.buffer.bytes")
		l.send, _ = s.number("socket.send.buffer.bytes")
	}
	return l.finding(c)
}

// finding says what the link allows. It never warns, since a slow link puts nothing at risk.
func (l link) finding(c check) Finding {
	buffers := fmt.Sprintf("its socket buffers are %d bytes for receiving and %d for sending", l.receive, l.send)
	if l.receive == 0 || l.send == 0 {
		buffers = "its socket buffers may not be read, and are taken to be " + strconv.Itoa(defaultBuffer) + " bytes"
	}
	facts := fmt.Sprintf("the round trip is %s, and %s", l.roundTrip.Round(100*time.Microsecond), buffers)
	if l.roundTrip < nearRoundTrip {
		return c.ok("%s; the network or the disks set the rate", facts)
	}
	rate := func(inFlight int64) float64 { return float64(inFlight) / l.roundTrip.Seconds() / 1e6 }
	facts += fmt.Sprintf("; if the network allows, expect up to %.3g MB/s from a sender here, and %.3g MB/s to a worker here",
		rate(min(kafka.MaxAutoConnections*window(l.receive), senderWindow)), rate(min(workerConnections*window(l.send), workerWindow)))
	if l.send >= 0 || l.receive >= 0 {
		facts += ", which is more if the broker's socket buffers are -1"
	}
	return c.ok("%s", facts)
}

// window returns what one connection moves in a round trip.
func window(buffer int64) int64 {
	if buffer < 0 {
		return systemBuffer
	}
	return cmp.Or(buffer, defaultBuffer)
}
