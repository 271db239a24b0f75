package system

import (
	"strings"

	"chunkline/coordinator/api"
)

// awaitsReceipts runs a program that sends a file for each job: a path, a name of metadata, the seconds to wait, and
// the groups to wait for. It prints "refused REASON" for a job that it cannot send. Then it waits for the others, from
// the last to the first, and prints "arrived URL" or "failed REASON" for each.
func (f foreign) awaitsReceipts() {
	elsewhere := f.Group + "-other"
	f.awaitOutput(f.receiveAs("other", "--include", "*.none", "--from", "now"), 1, "worker started")
	lines := strings.Split(f.output(f.awaiter, strings.Join(servers.Kafka.Brokers, ","), f.Topic, "edge-7",
		"refused Not_A_Name 60",
		"awaited/a&b run 60",
		"awaited/both run 60 "+f.Group+" "+elsewhere,
		"awaited/unwanted run 60 "+elsewhere,
		"awaited/unanswered run 1 nobody",
	), "\n")
	if len(lines) != 5 {
		f.t.Fatalf("got %q", lines)
	}
	for i, want := range [][]string{
		{"refused ", "file.meta"},
		{"failed ", "no receipt", "group nobody"},
		{"failed skipped at group " + elsewhere, "--include"},
		{"arrived ", "/awaited/both"},
		{"arrived ", "/awaited/a&b"},
	} {
		mentions(f.t, lines[i], want...)
	}
	file := decode[api.File](f.t, f.run(0, "files", "--json", "awaited/both"))
	if file.Source != "edge-7" || file.Meta["run"] != `a "é", {b}` {
		f.t.Errorf("the file has the source %q and the metadata %v", file.Source, file.Meta)
	}
}
