package doctor

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRosterFindings(t *testing.T) {
	const good = "cleanup.policy=compact segment.ms=600000"
	for _, c := range []struct {
		settings       string // empty if there is no roster
		sender         bool
		refuse         kmsg.Key
		heading, words string
	}{
		{settings: good},
		{heading: "ok roster", words: "will create it"},
		{refuse: kmsg.CreateTopics, heading: "warn roster", words: "--topic files.sites --partitions 1 --config cleanup.policy=compact"},
		{sender: true, heading: "warn roster", words: "does not know which sites"},
		{settings: "cleanup.policy=delete", heading: "fail compaction", words: "--add-config cleanup.policy=compact"},
		{settings: "cleanup.policy=compact,delete", sender: true, heading: "fail compaction", words: "drops off the roster"},
		{settings: "cleanup.policy=compact segment.ms=604800000", heading: "warn compaction", words: "segment.ms=600000"},
		{settings: good, refuse: kmsg.DescribeConfigs, heading: "warn compaction", words: "DescribeConfigs"},
		{settings: good, refuse: kmsg.Metadata, heading: "warn roster", words: "--operation Write --topic files.sites"},
		{settings: good, refuse: kmsg.Metadata, sender: true, heading: "warn roster", words: "--operation Read --topic files.sites"},
		{settings: good, sender: true, heading: "warn roster", words: "has no site"},
	} {
		t.Run(c.heading+" "+c.words, func(t *testing.T) {
			brokers, err := kfake.NewCluster(kfake.NumBrokers(1))
			must(t, err)
			defer brokers.Close()
			seeds := kgo.SeedBrokers(brokers.ListenAddrs()...)
			admin, err := kadm.NewOptClient(seeds)
			must(t, err)
			defer admin.Close()
			if configs := (map[string]*string{}); c.settings != "" {
				for setting := range strings.FieldsSeq(c.settings) {
					key, value, _ := strings.Cut(setting, "=")
					configs[key] = &value
				}
				_, err = admin.CreateTopic(t.Context(), 1, 1, configs, "files.sites")
				must(t, err)
			}
			if c.refuse != 0 {
				brokers.Fault(kfake.Fault{Keys: []kmsg.Key{c.refuse}, Err: kerr.TopicAuthorizationFailed, Count: -1})
			}
			want(t, Kafka{Options: []kgo.Opt{seeds}, ChunkTopics: []string{"files"}, Sender: c.sender}.Run(t.Context()), c.heading, c.words)
			if c.settings == "" && brokers.TopicInfo("files.sites") != nil {
				t.Error("the roster was created")
			}
		})
	}
}
