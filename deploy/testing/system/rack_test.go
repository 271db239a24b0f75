package system

import (
	"path/filepath"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// The leader of the chunks' partition serves no record, but sends the reader to its follower.
func TestRackAndClientIDReachKafka(t *testing.T) {
	t.Parallel()
	kafka, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.GroupMinSessionTimeout(sessionTimeout))
	must(t, err)
	t.Cleanup(kafka.Close)
	p := launch(t, patience, brisk(rig.Config{Partitions: 1, Services: &services.Set{Kafka: &services.Kafka{Brokers: kafka.ListenAddrs()}, S3: servers.S3}}))
	const leader, follower = 0, 1
	must(t, kafka.MoveTopicPartition(p.Topic, 0, leader))
	kafka.SetFollowers(p.Topic, 0, []int32{follower})
	must(t, p.CreateTopic(p.ctx, p.Topic+".sites", 1))
	chunks, sites := kafka.TopicInfo(p.Topic).TopicID, kafka.TopicInfo(p.Topic+".sites").TopicID
	kafka.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		kafka.KeepControl()
		request := r.(*kmsg.FetchRequest)
		// The roster is read from its leader, since a follower may not have a new site yet.
		if len(request.Topics) > 0 && request.Topics[0].TopicID != sites && request.Rack != "zone-b" {
			t.Errorf("a fetch has the rack %q", request.Rack)
		}
		if len(request.Topics) == 0 || request.Topics[0].TopicID != chunks || kafka.CurrentNode() != leader {
			return nil, nil, false
		}
		reply, partition := r.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		partition.PreferredReadReplica = follower
		reply.Topics = []kmsg.FetchResponseTopic{{TopicID: chunks, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return reply, nil, true
	})

	p.addWorker("--rack", "zone-b", "--client-id", "site-7")
	data, dir := random(3<<20), t.TempDir()
	writeFile(t, dir, "file", data)
	p.run(0, "send", filepath.Join(dir, "file"), "--wait", "--rack", "zone-b")
	p.arrivesAt("file", data)

	// A replay has a consumer of its own.
	must(t, p.Store.RemoveObject(p.ctx, p.Bucket, "file", minio.RemoveObjectOptions{}))
	p.run(0, "replay", "file")
	p.await("the replay", func() error {
		_, err := p.Read(p.ctx, "file")
		return err
	})

	groups, err := p.Admin.DescribeGroups(p.ctx, p.Group)
	must(t, err)
	if members := groups[p.Group].Members; len(members) != 1 || members[0].ClientID != "site-7" {
		t.Errorf("the group has the members %+v", members)
	}
}
