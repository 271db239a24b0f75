package cluster

import (
	"strings"
	"testing"

	"chunkline/deploy/testing/services"
)

func TestNodeNoticesThatItsAddressLeadsElsewhere(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 1) // through a proxy, so on another port than it listens on
	leaderOf(t, nodes...)
	await(t, "the node behind a proxy to reach itself", func() bool { return nodes[0].AddressProblem() == "" })

	for address, want := range map[string]string{
		must(services.FreeAddr())(t): "connection refused",
		nodes[0].listen:              "another process answers as n1",
	} {
		n := &testNode{listen: must(services.FreeAddr())(t), config: testConfig(t, "n1", Peer{"n1", address})}
		n.start(t, &words{})
		await(t, "a complaint with "+want, func() bool {
			problem := n.AddressProblem()
			return strings.Contains(problem, "own address does not reach it") && strings.Contains(problem, want)
		})
	}
}
