package doctor

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/cmd/internal/kafka"
	"chunkline/coordinator/api"
	"chunkline/deploy/testing/services"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// want checks that a finding reads "STATUS CHECK: ..." with the words in its
// detail or fix, or for an empty heading that all is well.
func want(t *testing.T, findings []Finding, heading, words string) {
	t.Helper()
	for _, f := range findings {
		if (f.Status == Warn || f.Status == Fail) && (f.Fix == "" || heading == "") {
			t.Errorf("unexpected, or without a fix: %+v", f)
		}
	}
	if len(findings) == 0 || heading != "" && !slices.ContainsFunc(findings, func(f Finding) bool {
		return string(f.Status)+" "+f.Check == heading && strings.Contains(f.Detail+" "+f.Fix, words)
	}) {
		t.Errorf("no %q with %q in %+v", heading, words, findings)
	}
}

func TestKafkaFindings(t *testing.T) {
	for _, c := range []struct {
		setting, topic string
		refuse         kmsg.Key
		with           *kerr.Error
		heading, words string
	}{
		{},
		{setting: "retention.ms=-1"},
		{setting: "max.message.bytes=1000", heading: "fail topic limit", words: "--add-config max.message.bytes"},
		{setting: "max.message.bytes=65536", heading: "warn topic limit", words: "65536"},
		{setting: "retention.ms=60000", heading: "fail retention", words: "1m0s"},
		{setting: "retention.ms=3600000", heading: "warn retention", words: "1h"},
		{setting: "retention.bytes=1000000", heading: "warn retention", words: "retention.bytes=-1"},
		{setting: "cleanup.policy=compact", heading: "fail cleanup policy", words: "cleanup.policy=delete"},
		{setting: "unclean.leader.election.enable=true", heading: "warn unclean election", words: "unclean.leader.election.enable=false"},
		{setting: "min.insync.replicas=2", heading: "warn replication", words: "senders stop whenever a broker does"},
		{topic: "typo", heading: "warn topic", words: "will be created"},
		{topic: "typo", refuse: kmsg.CreateTopics, with: kerr.TopicAuthorizationFailed, heading: "fail topic", words: "--create --topic typo"},
		{refuse: kmsg.Metadata, with: kerr.TopicAuthorizationFailed, heading: "fail permissions", words: "--operation Read --topic files"},
		{refuse: kmsg.Metadata, with: kerr.LeaderNotAvailable, heading: "fail topic", words: "LEADER_NOT_AVAILABLE"},
		{refuse: kmsg.FindCoordinator, with: kerr.GroupAuthorizationFailed, heading: "fail permissions", words: "--group workers"},
		{refuse: kmsg.DescribeConfigs, with: kerr.TopicAuthorizationFailed, heading: "warn topic settings", words: "DescribeConfigs"},
	} {
		t.Run(c.heading+" "+c.setting, func(t *testing.T) {
			brokers, err := kfake.NewCluster(kfake.NumBrokers(2))
			must(t, err)
			defer brokers.Close()
			seeds := kgo.SeedBrokers(brokers.ListenAddrs()...)
			admin, err := kadm.NewOptClient(seeds)
			must(t, err)
			defer admin.Close()
			configs := map[string]*string{}
			if key, value, ok := strings.Cut(c.setting, "="); ok {
				configs[key] = &value
			}
			_, err = admin.CreateTopic(t.Context(), 2, 2, configs, "files")
			must(t, err)
			if c.with != nil {
				brokers.Fault(kfake.Fault{Keys: []kmsg.Key{c.refuse}, Err: c.with, Count: -1})
			}
			permissions := []kafka.Permission{kafka.Read("files"), kafka.Join("workers")}
			if c.topic != "" {
				permissions = append(permissions, kafka.Write(c.topic))
			}
			want(t, Kafka{Options: []kgo.Opt{seeds}, Permissions: permissions, ChunkTopics: []string{"files"}}.Run(t.Context()), c.heading, c.words)
			if brokers.TopicInfo("typo") != nil {
				t.Error("a topic was created")
			}
		})
	}
}

func TestUnreachableBrokers(t *testing.T) {
	port, err := services.FreePort()
	must(t, err)
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	defer kafka.Close()
	kafka.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		kafka.KeepControl()
		reply := r.ResponseKind().(*kmsg.MetadataResponse)
		reply.Brokers = []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: int32(port)}}
		return reply, nil, true
	})
	k := Kafka{Options: []kgo.Opt{kgo.SeedBrokers(kafka.ListenAddrs()...)}}
	want(t, k.Run(t.Context()), "fail brokers", "advertised.listeners")
	unused, err := services.FreeAddr()
	must(t, err)
	want(t, Kafka{Options: []kgo.Opt{kgo.SeedBrokers(unused)}}.Run(t.Context()), "fail brokers", "check --brokers")
}

func TestCoordinatorFindings(t *testing.T) {
	unused, err := services.FreeAddr()
	must(t, err)
	pipeline := api.Pipeline{Topics: []string{"files"}, Dest: "s3://files"}
	for _, c := range []struct {
		status         api.Status
		skew           time.Duration
		code           int
		alsoDown       bool
		heading, words string
	}{
		{status: api.Status{Leader: "a", Pipeline: &pipeline}},
		{status: api.Status{Leader: "a"}, skew: 5 * time.Minute, heading: "warn clock", words: "ahead"},
		{status: api.Status{Leader: "a"}, skew: -time.Hour, heading: "fail clock", words: "behind"},
		{status: api.Status{Leader: "a"}, alsoDown: true, heading: "warn coordinator", words: "refused"},
		{status: api.Status{Leader: "a", Nodes: []api.Node{{ID: "b", State: "unreachable", Problem: "cannot reach b"}}}, heading: "warn cluster", words: "cannot reach b"},
		{status: api.Status{Leader: "a", Problems: []string{"no worker is running"}}, heading: "warn cluster", words: "no worker"},
		{status: api.Status{Leader: "a", Pipeline: &api.Pipeline{Dest: "s3://other"}}, heading: "fail pipeline", words: "--dest s3://other, not s3://files"},
		{status: api.Status{Leader: "a", Pipeline: &api.Pipeline{Executors: []string{"exec"}}}, heading: "fail pipeline", words: "the executors exec, not none"},
		{status: api.Status{Nodes: []api.Node{{ID: "a"}}}, heading: "fail cluster", words: "majority"},
		{code: http.StatusUnauthorized, heading: "fail cluster", words: "--token-file"},
		{code: http.StatusBadGateway, heading: "fail coordinator", words: "502"},
	} {
		t.Run(c.heading+" "+c.words, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Date", time.Now().Add(c.skew).UTC().Format(http.TimeFormat))
				if c.code != 0 {
					w.WriteHeader(c.code)
					_ = json.NewEncoder(w).Encode(api.Error{Message: "no"}) // the client would notice
					return
				}
				_ = json.NewEncoder(w).Encode(c.status) // the client would notice
			}))
			defer server.Close()
			urls := []string{server.URL}
			if c.alsoDown {
				urls = append(urls, "http://"+unused)
			}
			client, err := api.NewClient(urls)
			must(t, err)
			defer client.Close()
			want(t, Coordinators{Client: client, Pipeline: &pipeline}.Run(t.Context()), c.heading, c.words)
		})
	}
}
