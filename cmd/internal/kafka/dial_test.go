package kafka

import (
	"testing"

	shared "chunkline/source/kafka"
)

func TestServicesHaveTheirLimitsUnlessOthersAreSet(t *testing.T) {
	confluent := []string{"pkc-1.eu-west-1.aws.Confluent.Cloud:9092"}
	for name, c := range map[string]struct {
		Settings
		iam  bool
		want shared.Limits
	}{
		"Apache Kafka":    {Settings{Brokers: []string{"kafka:9092"}}, false, shared.Limits{}},
		"Confluent Cloud": {Settings{Brokers: confluent}, false, shared.Limits{Connections: 100, Rate: 5}},
		"a larger one":    {Settings{Brokers: confluent, Limits: shared.Limits{Rate: 80}}, false, shared.Limits{Connections: 100, Rate: 80}},
		"MSK with IAM":    {Settings{Brokers: []string{"b-1.amazonaws.com:9098"}}, true, shared.Limits{Connections: 300, Rate: 50}},
	} {
		if got := c.limits(c.iam); got != c.want || (c.dialer(c.iam).gate == nil) != (c.want == shared.Limits{}) {
			t.Errorf("%s: got %+v, want %+v and a gate that keeps them", name, got, c.want)
		}
	}
}
