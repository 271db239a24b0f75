package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Two clusters in one consumer group would each get a part of every file. So each
// member names its cluster, and reads nothing until it has seen who the others are.

// ErrForeignGroup means that the group is another cluster's, and must be left.
var ErrForeignGroup = errors.New("the consumer group is in use by another cluster")

// memberPrefix follows the balancer's own user data.
// After it come a byte that says whether the member is established, and its cluster.
const memberPrefix = "\x00chunkline\x00"

// member is what a member of the group says of itself.
type member struct {
	cluster string
	// established means that it has found the group to be its cluster's.
	established bool
}

// clusterBalancer is the client's default balancer, with this member's name for its cluster.
type clusterBalancer struct {
	kgo.GroupBalancer
	cluster     string
	established *atomic.Bool
}

func (b clusterBalancer) JoinGroupMetadata(topics []string, current map[string][]int32, generation int32) []byte {
	var meta kmsg.ConsumerMemberMetadata
	if err := meta.ReadFrom(b.GroupBalancer.JoinGroupMetadata(topics, current, generation)); err != nil {
		panic(fmt.Sprintf("kafka: the balancer's own metadata does not decode: %v", err))
	}
	flag := "0"
	if b.established.Load() {
		flag = "1"
	}
	meta.UserData = append(slices.Clip(meta.UserData), memberPrefix+flag+b.cluster...)
	return meta.AppendTo(nil)
}

// namedMembers returns the members that name a cluster. Kafka shows what members
// have said only while the group is stable, so during a rebalance they are not known.
func (c *Consumer) namedMembers(ctx context.Context) (members []member, known bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	groups, err := kadm.NewClient(c.client).DescribeGroups(ctx, c.Group)
	group := groups[c.Group]
	for _, m := range group.Members {
		if meta, ok := m.Join.AsConsumer(); ok {
			if _, said, named := bytes.Cut(meta.UserData, []byte(memberPrefix)); named && len(said) > 1 {
				members = append(members, member{cluster: string(said[1:]), established: said[0] == '1'})
			}
		}
	}
	if err = cmp.Or(err, group.Err); errors.Is(err, kerr.GroupIDNotFound) {
		return nil, true, nil
	}
	return members, err == nil && (group.State == "Stable" || len(group.Members) == 0), err
}

// owner returns the cluster that keeps the group. All members see the same list, so
// they agree: one that is established stays, and otherwise the first by name.
func owner(members []member) string {
	if established := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !m.established }); len(established) > 0 {
		members = established
	}
	return slices.MinFunc(members, func(a, b member) int { return cmp.Compare(a.cluster, b.cluster) }).cluster
}

// checkOwner fails with ErrForeignGroup unless this worker may be one of the members.
func (c *Consumer) checkOwner(members []member) error {
	if len(members) == 0 || owner(members) == c.cluster {
		return nil
	}
	return fmt.Errorf("%w: group %s has live workers of cluster %q, and this one is of %q, so it takes no partition; give each cluster a --group of its own",
		ErrForeignGroup, c.Group, owner(members), c.cluster)
}

// checkGroup joins the group once no other cluster has it, and goes on watching it.
// Joining needs no more than that, since awaitOwnership comes before any reading.
func (c *Consumer) checkGroup(ctx context.Context) error {
	if c.joined && c.established.Load() && time.Since(c.groupChecked) < c.SessionTimeout {
		return nil
	}
	c.groupChecked = time.Now()
	// The last verdict stands during a rebalance. Otherwise a worker that has just
	// caused one by leaving would join again, and never let the others work.
	if members, known, _ := c.namedMembers(ctx); known { // an outage shows elsewhere
		c.foreign = c.checkOwner(members)
	}
	if c.foreign != nil {
		return c.foreign
	}
	if !c.joined {
		c.joined = true
		c.group.AddConsumeTopics(c.Topics...)
	}
	return nil
}

// awaitOwnership returns nil once the group is known to be this cluster's. If it is
// another's, it has Observe return, which ends ctx.
func (c *Consumer) awaitOwnership(ctx context.Context) error {
	err := everySecond.Wait(ctx, func() error {
		members, known, err := c.namedMembers(ctx)
		if err != nil && ctx.Err() == nil {
			c.Log.Warn("reading nothing until the group's members are known", "group", c.Group, "error", err)
		}
		if !known || len(members) == 0 {
			return errors.New("the group's members are not known yet")
		}
		if err = c.checkOwner(members); err != nil {
			select {
			case c.yielded <- err:
			default:
			}
		}
		return err
	})
	if err == nil {
		c.established.Store(true)
	}
	return err
}
