package system

import (
	"encoding/json"
	"fmt"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/source/event"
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

// judgesReceipts runs a program that gives a reader the events in a file, one on each line. Its arguments are that
// file and the reader's key id, and then jobs: a generation's id and the groups to wait for. Once it has read the
// receipt of the generation "end", it prints "arrived OUTCOME KEPT", "failed REASON" or "undecided" for each job.
func (f foreign) judgesReceipts() {
	type answer struct {
		group string
		kind  event.Type
		data  event.Generation
	}
	published := answer{group: "a", kind: event.TypePublished}
	failed := answer{"a", event.TypeFailed, event.Generation{Reason: `the disk is "full"`, Meta: event.Metadata{"kept": "x", "reason": "x"}}}
	at := func(group string, a answer) answer { a.group = group; return a }
	rejected := func(key string) answer {
		return answer{"a", event.TypeRejected, event.Generation{Key: key, Reason: "not trusted"}}
	}
	const full = `failed failed at group a: the disk is "full"`
	cases := []struct {
		job, want string
		answers   []answer
	}{
		{"failed", full, []answer{failed}},
		{"failed-first", full, []answer{failed, at("b", published)}},
		{"failed-second", "arrived published", []answer{at("b", published), failed}},
		{"failed-at-one a b", full, []answer{at("b", published), failed}},
		{"failed-before-all a b", full, []answer{failed}},
		{"failed-elsewhere b", "arrived published", []answer{failed, at("b", published)}},
		{"failed-after-arrival", "arrived published", []answer{published, failed}},
		{"restored", "arrived restored", []answer{failed, {group: "a", kind: event.TypeRestored}}},
		{"superseded", "failed superseded at group a: newer", []answer{{"a", event.TypeSuperseded, event.Generation{Reason: "newer"}}}},
		{"superseded-but-kept", "arrived superseded f.1", []answer{{"a", event.TypeSuperseded, event.Generation{Kept: "f.1"}}}},
		{"only-kept", "undecided", []answer{{"a", event.TypeKept, event.Generation{Kept: "f.1"}}}},
		{"rejected", "failed rejected at group a: not trusted", []answer{rejected("ours")}},
		{"rejected-for-others", "undecided", []answer{rejected("theirs"), rejected("")}},
		{"skipped-for-another a", "undecided", []answer{{"a", event.TypeSkipped, event.Generation{Key: "theirs"}}}},
		{"end", "arrived published", []answer{published}},
	}
	events, args := []byte("\nnull\n[1]\n{\"type\":\n"), []string{"events", "ours"} // what is no event is passed over
	for _, c := range cases {
		args = append(args, c.job)
		for _, a := range c.answers {
			a.data.ID, _, _ = strings.Cut(c.job, " ")
			line, err := json.Marshal(event.New(a.kind, a.group, a.data))
			must(f.t, err)
			events = fmt.Appendf(events, "%s\n", line)
		}
	}
	writeFile(f.t, f.Dir, "events", events)
	lines := strings.Split(f.output(f.judge, args...), "\n")
	if len(lines) != len(cases) {
		f.t.Fatalf("got %q", lines)
	}
	for i, c := range cases {
		if got := strings.TrimSpace(lines[i]); got != c.want {
			f.t.Errorf("%s: got %q, want %q", c.job, got, c.want)
		}
	}
}
