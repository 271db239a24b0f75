package source_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source"
	"chunkline/source/chunk"
)

func ExampleSendStream() {
	// A broker within this process stands in for yours.
	kafka, err := kfake.NewCluster(kfake.SeedTopics(12, "chunkline"))
	if err != nil {
		log.Panic(err)
	}
	defer kafka.Close()

	cfg := source.Config{
		Kafka: []kgo.Opt{kgo.SeedBrokers(kafka.ListenAddrs()...)},
		Meta:  chunk.Metadata{"owner": "billing"},
	}
	report := strings.NewReader("customer,total\nacme,120\n")
	sent, err := source.SendStream(context.Background(), cfg, source.Stream{Name: "reports/today.csv", Body: report})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("sent", sent.Size, "bytes as", sent.Path)
	// Output: sent 24 bytes as reports/today.csv
}
