package coordinator

import "chunkline/cluster"

// unstarted returns a coordinator that can list its routes but not serve them.
func unstarted() *coordinator {
	return &coordinator{node: new(cluster.Node[*applied]), deliveries: newDeliveryHistogram()}
}

// Routes returns "METHOD /path" for each route, with what it asks of its
// caller: 0 nothing, 1 the read token, 2 the cluster token.
func Routes() map[string]int {
	all := map[string]int{}
	for _, r := range unstarted().routes() {
		all[r.method+" "+r.path] = int(r.access)
	}
	return all
}
