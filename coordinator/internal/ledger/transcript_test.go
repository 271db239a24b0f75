package ledger_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
	"chunkline/source/event"
)

var update = flag.Bool("update", false, "write the ledger's answers into the transcripts, to be reviewed as a diff")

// A transcript is lines of commands, each followed by the ledger's answer,
// indented. A generation is written path/id, and a chunk is one letter.
//
//	file NAME CONTENT                  what a generation's content is
//	file NAME CONTENT LINEAGE|piped|spares  the same, with a lineage, from a pipe, or in place of a base
//	marker NAME OFFSET                 that it is a marker, which follows partition 0 up to there
//	W announce NAME
//	W refer NAME BASE FIRST END [differs|proven|recipe|scattered]
//	W seen|segment|whole NAME I CHUNKS chunks from index I on, at the next offsets
//	W claim [restore]                  W's next task that belongs to a path
//	W confirm|finish [FIELDS]          a step of W's last task
//	W write                            both steps of a merge that succeeds
//	W again                            W's last op, repeated
//	W op TEXT                          any op, as protobuf text; $NAME is a key
//	log EPOCH OFFSET                   the leader epoch and offset of the next records
//	pass|idle DURATION                 time, with the group behind or caught up
//	show PATH | events | status
//
// site_test.go and mirror_test.go have more. The ledger is restored from its own snapshot after every line.
func TestTranscripts(t *testing.T) {
	for _, name := range transcripts(t) {
		t.Run(filepath.Base(name), func(t *testing.T) {
			want, got, _ := perform(t, name)
			if *update {
				if err := os.WriteFile(name, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != want {
				t.Errorf("the answers differ; run with -update and read the diff. Got:\n%s", got)
			}
		})
	}
}

func transcripts(tb testing.TB) []string {
	names, err := filepath.Glob("testdata/transcripts/*.txt")
	if err != nil || len(names) == 0 {
		tb.Fatalf("no transcripts: %v", err)
	}
	return names
}

type actor struct {
	*driver
	siteActor
	compared map[string]*wire.Key // the manifest of each worker's last comparison
	contents map[string]string
	lineages map[string]string
	markers  map[string]*wire.Marker
	last     map[string]*wire.Op
	tokens   map[string]uint64 // of each worker's last task
	offset   int64
	epoch    *int32
	segments int
}

func blankActor(tb testing.TB) *actor {
	return &actor{
		driver: newDriver(tb), contents: map[string]string{}, lineages: map[string]string{}, markers: map[string]*wire.Marker{},
		last: map[string]*wire.Op{}, tokens: map[string]uint64{}, compared: map[string]*wire.Key{},
	}
}

func perform(tb testing.TB, name string) (want, got string, d *driver) {
	text, err := os.ReadFile(name)
	if err != nil {
		tb.Fatal(err)
	}
	a := blankActor(tb)
	var out strings.Builder
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "    ") {
			continue
		}
		out.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			for _, answer := range a.act(words) {
				fmt.Fprintf(&out, "    %s\n", answer)
			}
			if a.ledger, err = ledger.Restore(bytes.NewReader(snapshot(tb, a.ledger))); err != nil {
				tb.Fatal(err)
			}
		}
	}
	return string(text), out.String(), a.driver
}

func (a *actor) act(words []string) []string {
	if answers, known := a.actAsSite(words); known {
		return answers
	}
	if answers, known := a.actOnMirrors(words); known {
		return answers
	}
	switch words[0] {
	case "file":
		a.contents[words[1]], a.lineages[words[1]] = words[2], strings.Join(words[3:], "")
		return nil
	case "marker":
		offset, _ := strconv.ParseInt(words[2], 10, 64)
		a.markers[words[1]] = &wire.Marker{Topic: "t", Offsets: []int64{offset}}
		return nil
	case "log":
		a.epoch = new(int32)
		if _, err := fmt.Sscan(words[1]+" "+words[2], a.epoch, &a.offset); err != nil {
			a.Fatal(err)
		}
		return nil
	case "pass", "idle":
		duration, err := time.ParseDuration(words[1])
		if err != nil {
			a.Fatal(err)
		}
		a.pass(duration, words[0] == "idle")
		return nil
	case "show":
		return a.show(words[1])
	case "events":
		return a.events()
	case "status":
		s := a.ledger.Status()
		return []string{fmt.Sprintf("%+v, %d segments, %d dead letters, %d gaps, runs %+v", s.Files, s.Segments, s.DeadLetters, s.Gaps, s.Runs)}
	}
	switch worker := words[0]; words[1] {
	case "claim":
		return a.claimForPath(worker, len(words) > 2)
	case "confirm":
		return a.act([]string{worker, "op", fmt.Sprintf("confirm {token: %d %s}", a.tokens[worker], strings.Join(words[2:], " "))})
	case "write":
		if a.act([]string{worker, "confirm"})[0] != "confirmed" {
			return []string{"not confirmed"}
		}
		return a.act([]string{worker, "finish", "written {}"})
	case "finish":
		return describe(a.apply(worker, a.op("op", []string{fmt.Sprintf("finish {token: %d %s}", a.tokens[worker], strings.Join(words[2:], " "))})))
	}
	if words[1] != "again" {
		a.last[words[0]] = a.op(words[1], words[2:])
	}
	result := a.apply(words[0], a.last[words[0]])
	for _, task := range result.Tasks {
		a.tokens[words[0]] = task.Token
	}
	return describe(result)
}

// claimForPath claims tasks until one belongs to a path. It reports the others as done.
func (a *actor) claimForPath(worker string, restore bool) []string {
	for {
		a.request++
		result := a.apply(worker, &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: 2000 + a.request, Most: 1, Restore: restore}}})
		if len(result.Tasks) == 0 {
			return describe(result)
		}
		task := result.Tasks[0]
		if a.tokens[worker] = task.Token; task.Path != "" {
			a.compared[worker] = task.File.GetKey()
			return describe(result)
		}
		a.apply(worker, &wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token, Outcome: &wire.Finish_Done{Done: &wire.Done{}}}}})
	}
}

func (a *actor) op(verb string, args []string) *wire.Op {
	if verb == "op" {
		text := os.Expand(strings.Join(args, " "), func(name string) string { return "{" + prototext.Format(key(name)) + "}" })
		op := &wire.Op{}
		if err := prototext.Unmarshal([]byte(text), op); err != nil {
			a.Fatalf("%s: %v", text, err)
		}
		return op
	}
	if verb == "refer" {
		content := a.contents[args[0]]
		op := &wire.Reference{
			Report: report(args[0], content, 0, 0, ""), Base: key(args[1]), Origin: &wire.Origin{Topic: "t", First: a.offset, Last: a.offset},
			Differs: slices.Contains(args, "differs"), Proven: slices.Contains(args, "proven"),
			Recipe: slices.Contains(args, "recipe"), Scattered: slices.Contains(args, "scattered"),
		}
		if _, err := fmt.Sscan(args[2]+" "+args[3], &op.First, &op.End); err != nil {
			a.Fatal(err)
		}
		a.describeSender(args[0], op.Report.File)
		if a.offset++; op.End == int64(len(content)) {
			op.Report.File.End = report(args[0], content, 0, 0, content).File.End
		}
		return &wire.Op{Kind: &wire.Op_Reference{Reference: op}}
	}
	args = append(args, "0", "")
	first, _ := strconv.ParseInt(args[1], 10, 64)
	r := report(args[0], a.contents[args[0]], first, a.offset, args[2])
	a.offset += int64(len(args[2]))
	if r.File.Piped, r.File.Spares = a.lineages[args[0]] == "piped", a.lineages[args[0]] == "spares"; !r.File.Piped && !r.File.Spares {
		r.File.Lineage = a.lineages[args[0]]
	}
	if r.File.End != nil {
		r.File.End.Marker = a.markers[args[0]]
	}
	a.describeSender(args[0], r.File)
	for _, e := range r.Extents {
		e.Origin.LeaderEpoch = a.epoch
	}
	switch verb {
	case "segment":
		a.segments++
		return &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: fmt.Sprint("s1.e.0.w.", a.segments), Reports: []*wire.Report{r}}}}
	case "whole":
		a.request++
		return &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: r, Request: 1000 + a.request}}}
	}
	return &wire.Op{Kind: &wire.Op_Report{Report: r}}
}

func (a *actor) show(path string) (lines []string) {
	f, known := a.ledger.File(path)
	if !known {
		return []string{"unknown"}
	}
	for _, g := range append([]event.Generation{f.Generation}, f.History...) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s, missing %v %s", g.ID, g.State, g.Chunks.Missing, g.Reason)))
	}
	return lines
}

// events takes the queued events, as a worker would.
func (a *actor) events() (lines []string) {
	a.request++
	for _, task := range a.apply("notifier", &wire.Op{Kind: &wire.Op_Claim{Claim: &wire.Claim{Request: a.request, Most: 1}}}).Tasks {
		for _, n := range task.Events {
			e, err := event.Decode(n.Body)
			if err != nil {
				a.Fatal(err)
			}
			lines = append(lines, fmt.Sprintf("%s %s/%s, id %.8s", e.Type, e.Subject, e.Data.ID, e.ID))
			if e.Data.Kept != "" {
				lines = append(lines, "kept as "+e.Data.Kept)
			}
			if e.Type == event.TypePublished && e.Data.CRC64 == "" {
				lines = append(lines, "without its checksum")
			}
			if e.Data.Site != "" {
				lines = append(lines, fmt.Sprintf("at %s, after resend %d, resendable %t", e.Data.Site, e.Data.Resend, e.Data.Resendable))
			}
			if n.ReplyTo != "" {
				lines = append(lines, fmt.Sprintf("copied to %s: %s", n.ReplyTo, e.Data.Reason))
			}
		}
		if task.Kind != wire.Task_KIND_NOTIFY {
			a.Fatalf("no event is queued; got %v", task)
		}
		a.apply("notifier", &wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: task.Token, Outcome: &wire.Finish_Done{Done: &wire.Done{}}}}})
	}
	return lines
}

func epochOf(s *wire.Start) string {
	if s == nil || s.LeaderEpoch == nil {
		return ""
	}
	return fmt.Sprint(" of leader epoch ", *s.LeaderEpoch)
}

func describe(r *wire.Result) (lines []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
		}
	}
	label := func(name, value string) string {
		if value == "" || value == "[]" || value == "false" {
			return ""
		}
		return strings.TrimSuffix(name+"="+value, "=true")
	}
	add(r.Refusal != "", "refused: %s", r.Refusal)
	add(r.Confirmed, "confirmed")
	add(r.Start != nil, "start at %d%s, replay until %d %s %s", r.Start.GetOffset(), epochOf(r.Start), r.Start.GetReplayUntil(),
		label("again", fmt.Sprint(r.Start.GetAgain())), label("foreign", fmt.Sprint(r.Start.GetForeign())))
	for _, gap := range r.Start.GetGaps() {
		add(true, "gap from %d to %d: %s", gap.First, gap.End, gap.Reason)
	}
	add(r.Runs > 0, "%d runs", r.Runs)
	for _, v := range r.Views {
		add(true, "%s %s %s %s %s", strings.TrimPrefix(v.Verdict.String(), "VERDICT_"), label("settled", fmt.Sprint(v.Settled)),
			label("staged", wire.Ranges(v.Staged).String()), label("upload", v.Upload), v.Waits)
		add(v.Rejection != nil, "%s: %s", v.Rejection.GetHeader(), v.Rejection.GetReason())
	}
	for _, t := range r.Tasks {
		add(true, "lease %d: %s %s %s %s %s %s %s %s %s", t.Token, strings.TrimPrefix(t.Kind.String(), "KIND_"), t.Path, t.File.GetKey().GetId(), t.Executor,
			label("abort", fmt.Sprint(t.Abort)), label("segments", fmt.Sprint(t.Segments)), label("wanted", wire.Ranges(t.Restore.GetWanted()).String()),
			label("list-ends", fmt.Sprint(t.ListEnds)), label("without-base", fmt.Sprint(t.Restore.GetWithoutBase())))
		for _, base := range t.Bases {
			add(true, "look for %s/%s", base.Path, base.Id)
		}
		add(t.File.GetRemoval(), "to remove the file")
		c := t.Compare
		add(c.GetPassed() || c.GetSettled() || c.GetRepaired(), "%s %s %s %s", label("passed", fmt.Sprint(c.GetPassed())),
			label("settled", fmt.Sprint(c.GetSettled())), label("coming", fmt.Sprint(c.GetComing())), label("repaired", fmt.Sprint(c.GetRepaired())))
		m := t.Merge
		add(m.GetDiverted() != wire.NotKept, "to its kept name: %s", m.GetDiverted())
		add(m.GetPrecious(), "what it replaces is kept for good")
		add(m.GetPrefix() != nil, "compare its first %d bytes", m.GetPrefix().GetSize())
		for _, o := range t.Restore.GetOrigins() {
			add(true, "from offsets %d to %d", o.First, o.Last)
		}
	}
	for _, f := range r.Watermarks {
		add(true, "watermark %d, held by %s", f.Offset, f.Path)
	}
	for _, p := range r.Replayed.GetPaths() {
		add(true, "replay %s %s", p.Path, p.Refusal)
	}
	for _, name := range r.Orphans.GetSegments() {
		add(true, "orphan %s", name)
	}
	for _, u := range r.Orphans.GetUploads() {
		add(true, "orphan %s", u.Id)
	}
	if len(lines) == 0 {
		return []string{"-"}
	}
	return lines
}
