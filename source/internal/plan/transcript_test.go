package plan_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/plantest"
)

var update = flag.Bool("update", false, "write the planner's actions into the transcripts, to be reviewed as a diff")

const (
	step      = 250 * time.Millisecond
	scanEvery = 10 * time.Second
)

// A transcript is lines of commands, each followed by what the planner does, indented and with the time since the
// sender started.
//
//	watch|send [FLAGS]        start a sender, with the files and the journal of the last one
//	reset                     forget those
//	write NAME TEXT           write a file in place; a watcher is notified, unless the line ends in "unseen"
//	grow NAME DURATION        append a byte each second
//	remove|touch|link NAME    remove a file, or change its modification time, or only its change time
//	tamper NAME TEXT          change a file's content, and none of its metadata
//	open|close|hide NAME      a writer opens or closes the file, or its writers become invisible
//	break NAME                make it something that cannot be sent
//	sent NAME [ERROR]         end its transfer, which fails if the file has changed; ERROR may be "interrupted"
//	GROUP published|skipped|superseded|kept|failed|resendable|rejected NAME
//	                          an event about its newest generation
//	entry NAME misdated|unhashed|unplaced
//	                          make its journal entry that of a clock which was far ahead, or of an old release
//	rotate|rename|unlink NAME OLD
//	                          take the file from its name; the commands append, open, close and hide know it as OLD
//	append NAME TEXT          append to a file
//	busy NAME DURATION        append a byte twice a minute
//	replace NAME TEXT         rename another file over it
//	lineage NAME              show its newest generation and that one's lineage
//	crash-after-removal NAME  publish the file, and lose what is journaled after its removal; its inode is reused
//	pass DURATION             time, in which a watcher scans every ten seconds
//	kill | recheck | stop | backlog | lags
//
// transcript_sites_test.go has the commands for the roster, and transcript_mirror_test.go those for mirrors.
func TestTranscripts(t *testing.T) {
	names, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(names) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			want, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			a := &actor{T: t}
			a.reset()
			for line := range strings.Lines(string(want)) {
				if strings.HasPrefix(line, "    ") {
					continue
				}
				a.out.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					a.act(words)
				}
			}
			if got := a.out.String(); *update {
				if err := os.WriteFile(name, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("the actions differ; run with -update and read the diff. Got:\n%s", got)
			}
		})
	}
}

type actor struct {
	*testing.T
	*plantest.Sender
	opts    plan.Options
	started time.Time
	running bool
	shown   map[*plantest.Transfer]bool
	old     map[string]*plantest.File // that have left their names
	waiting int
	sites   sites
	resends map[string]int64 // the last number, by path
	out     strings.Builder
}

func (a *actor) reset() {
	a.Sender, a.running, a.shown = plantest.New(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)), false, map[*plantest.Transfer]bool{}
	a.OnActions, a.old = a.show, map[string]*plantest.File{}
	a.TopicID, a.sites, a.resends = "1", sites{}, map[string]int64{}
	a.OnRemove = func(name string, content []byte, _ model.Entry) { a.say("removed %s %q", name, content) }
}

func (a *actor) say(format string, args ...any) {
	fmt.Fprintf(&a.out, "    %-6s %s\n", a.Now.Sub(a.started), fmt.Sprintf(format, args...))
}

func (a *actor) act(words []string) {
	words = append(words, "", "")
	name, f := words[1], cmp.Or(a.Files[words[1]], a.old[words[1]])
	changed := false
	switch words[0] {
	case "watch", "send":
		a.start(words[0] == "send", words[1:])
	case "reset":
		a.reset()
	case "write":
		a.Write(name, []byte(words[2]))
		changed = words[3] != "unseen"
	case "touch":
		a.Write(name, f.Content)
		changed = true
	case "link":
		f.Version.Changed, changed = -f.Version.Changed, true
	case "remove":
		a.Remove(name)
		changed = words[2] != "unseen"
	case "rotate", "rename", "unlink":
		how := map[string]model.Leaving{"rotate": model.Rotated, "rename": model.Renamed, "unlink": model.Unlinked}[words[0]]
		a.old[words[2]], changed = a.Rotate(name, how), true
	case "append":
		a.Append(f, []byte(words[2]))
		changed = true
	case "replace":
		a.Rotate(name, model.Unlinked)
		a.Write(name, []byte(words[2]))
		changed = true
	case "busy":
		for range a.duration(words[2]) / (30 * time.Second) {
			a.Append(f, []byte("+"))
			a.pass(30 * time.Second)
		}
	case "kill":
		a.running = false
	case "lineage":
		a.say("%s is of the lineage %q", a.Journal[name].ID, a.Journal[name].Lineage)
	case "crash-after-removal":
		a.answer("a", "published", name)
		before := a.Journal[name]
		a.tick(0)
		a.Journal[name], a.Files[name], a.running = before, f, false
	case "tamper":
		f.Content = []byte(words[2])
	case "open", "close", "hide":
		f.Writers = map[string]model.Writers{"open": model.WritersOpen, "close": model.WritersNone}[words[0]]
		changed = words[0] == "close"
	case "break":
		f.Err, changed = errors.New("is a FIFO"), true
	case "grow":
		for range a.duration(words[2]) / time.Second {
			a.act([]string{"write", name, string(a.Files[name].Content) + "+"})
			a.pass(time.Second)
		}
	case "sent":
		a.finish(name, strings.TrimSpace(strings.Join(words[2:], " ")))
	case "entry":
		e := a.Journal[name]
		switch words[2] {
		case "misdated":
			e.Created = e.Created.AddDate(30, 0, 0)
		case "unplaced":
			e.Span = nil
		default:
			e.SHA256 = nil
		}
		a.Journal[name] = e
	case "pass":
		a.pass(a.duration(words[1]))
	case "recheck":
		a.Planner.Recheck(a.Now)
	case "stop":
		a.Planner.Stop(a.Now, errors.New("stopped"))
		a.Settle()
	case "backlog":
		if b := a.Planner.Backlog(); b.Files == 0 {
			a.say("no backlog")
		} else {
			a.say("%d files of %d bytes, the oldest found at %s", b.Files, b.Bytes, b.Oldest.Sub(a.started))
		}
	case "lags":
		for _, lag := range a.Planner.Lags() {
			a.say("%s", strings.TrimSuffix(fmt.Sprintf("%s lacks %d: %s", lag.Site, lag.Files, lag.Reason), ": "))
		}
	default:
		if !a.actOnSites(words) && !a.actOnMirror(words) {
			a.answer(words[0], words[1], words[2])
		}
	}
	if changed && a.running && !a.opts.Once && a.opts.Mirror {
		a.Scan()
	} else if changed && a.running && !a.opts.Once {
		a.Notify(name)
	}
	for range 8 { // enough for any chain of steps that takes no time
		a.tick(0)
	}
}

func (a *actor) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		a.Fatal(err)
	}
	return d
}

func (a *actor) start(once bool, args []string) {
	o := plan.Options{Once: once, Topic: "files"}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.DurationVar(&o.MinAge, "min-age", 0, "")
	flags.DurationVar(&o.MaxWait, "max-wait", 0, "")
	flags.DurationVar(&o.ClosedAfter, "closed-after", 0, "")
	flags.IntVar(&o.Resends, "resends", 0, "")
	flags.BoolVar(&o.Remove, "after", false, "")
	flags.BoolVar(&o.Markers, "last", false, "")
	flags.BoolVar(&o.Mirror, "mirror", false, "")
	flags.BoolVar(&o.Delta, "delta", false, "")
	flags.BoolVar(&o.DryRun, "dry-run", false, "")
	flags.BoolVar(&o.Receipts, "wait", false, "")
	flags.Func("wait-for", "", func(groups string) error { o.Groups = strings.Split(groups, ","); return nil })
	flags.Func("meta", "", func(value string) error { o.Meta = map[string]string{"k": value}; return nil })
	replace := flags.Bool("replace", false, "")
	changed := flags.Bool("changed", false, "")
	if err := flags.Parse(args); err != nil {
		a.Fatal(err)
	}
	if o.Mirror {
		o.Delta, *changed = true, once
		a.makeTree()
	}
	if *changed {
		o.Skip = plan.SkipPublished
	} else if !once {
		o.Skip = plan.SkipSent
	}
	if *replace {
		o.Lineages = model.LineagePerPath
	} else if o.MaxWait > 0 && !o.Remove {
		o.Lineages = model.LineagePerLog
	}
	o.Once, o.FollowLogs = once || o.DryRun, o.MaxWait > 0 && !o.Mirror
	o.Receipts = !o.DryRun && (o.Receipts || o.Remove || o.Markers || o.Delta || *changed || o.Resends > 0 || len(o.Groups) > 0)
	a.Now, a.running = a.Now.Add(time.Second), false
	a.renewSites()
	a.opts, a.started, a.running, a.waiting = o, a.Now, true, 0
	a.Start(o)
	a.Scan()
}

func (a *actor) pass(d time.Duration) {
	for ; d > 0; d -= step {
		if a.tick(step); a.Now.Sub(a.started)%scanEvery == 0 {
			a.renewSites()
		}
		if !a.opts.Once && a.Now.Sub(a.started)%scanEvery == 0 {
			if waiting := a.Scan(); waiting != a.waiting {
				a.waiting = waiting
				a.say("%d files have long been waiting", waiting)
			}
		}
	}
}

func (a *actor) tick(d time.Duration) {
	if !a.running {
		return
	}
	a.Tick(a.Now.Add(d))
	for _, t := range a.Sending {
		if !a.shown[t] {
			a.shown[t] = true
			a.say("send %s%s", describe(t), traits(t, a.sites.seen != nil))
		}
	}
	if a.Planner.Finished() {
		a.running = false
		a.showBeat(a.Planner.LastBeat(a.Now))
		a.say("finished")
	}
}

func traits(t *plantest.Transfer, withRoster bool) (text string) {
	for i, has := range []bool{t.Asks, t.Resumes, t.Entry.Unsettled, t.Entry.Marker, t.Entry.Base != nil} {
		if has {
			text += ", " + []string{"only to ask for its receipt", "resumed", "unsettled", "as a marker", "as a delta"}[i]
		}
	}
	if t.To != nil {
		text += ", to " + strings.Join(t.To, " and ")
	}
	if f := t.Entry.Folder; f != nil && withRoster && !t.Asks {
		text += fmt.Sprintf(", since %v, complete at %v", f.Header().Since, f.Complete)
	}
	return text
}

func (a *actor) showBeat(h *chunk.Heartbeat) {
	if h != nil && a.sites.beats {
		a.say("heartbeat: next in %ds, backlog %d, owed %v", h.Interval, h.Backlog, h.Sites)
	}
}

func (a *actor) finish(name, failure string) {
	name = pathOf(name)
	i := slices.IndexFunc(a.Sending, func(t *plantest.Transfer) bool { return t.Entry.Path == name })
	switch {
	case i < 0:
		a.Fatalf("%s is not being sent, after:\n%s", name, &a.out)
	case failure == "":
		a.Sending[i].Follows(&chunk.Position{Offsets: []int64{a.sites.end}})
		a.Sending[i].Wrote(0, a.sites.end)
		a.sites.end, a.resends[name] = a.sites.end+1, max(a.resends[name], a.Sending[i].Resend)
		a.Finish(a.Sending[i], nil)
	case failure == "interrupted":
		a.Finish(a.Sending[i], plantest.ErrInterrupted)
	default:
		a.Finish(a.Sending[i], errors.New(failure))
	}
}

func (a *actor) answer(group, what, name string) {
	name = pathOf(name)
	e, resendable := a.Journal[name], what == "resendable"
	if e.ID == "" {
		a.Fatalf("%s has no generation, after:\n%s", name, &a.out)
	}
	if resendable {
		what = "failed"
	}
	var kept string
	if what == "kept" {
		what, kept = "superseded", name+"~kept"
	}
	var site string
	if group == "guest" || slices.Contains(a.sites.seen, group) {
		site, group = group, strings.TrimSuffix(group, "2")
	}
	kind, reason := event.Type("chunkline.file."+what), "a reason"
	if what == "applied" {
		kind, what, reason = event.TypeApplied, "published", ""
	}
	a.Receipt(event.New(kind, group, event.Generation{
		Site: site, Resend: a.resends[name],
		Path: e.Path, ID: e.ID, Created: e.Created, State: event.State(what), Reason: reason, Resendable: resendable, Kept: kept,
	}))
}

// show leaves out the actions that only gather facts, and those that show when they are carried out.
func (a *actor) show(actions plan.Actions) {
	for _, r := range actions.Log {
		line := r.Level.String() + " " + r.Message
		r.Attrs(func(attr slog.Attr) bool { line += " " + attr.String(); return true })
		a.say("%s", line)
	}
	for _, r := range actions.Report {
		good := map[plan.Kind]string{plan.Result: "sent", plan.Answer: "published", plan.Unchanged: "unchanged", plan.Retracted: "sent after all"}[r.Kind]
		switch {
		case r.Kind == plan.Awaited:
			good = "awaited"
		case r.Kind == plan.Repeated && r.Err == nil: // which the transfer has shown
			continue
		case r.Kind == plan.Repeated:
			good = "sent again"
		}
		if r.Err != nil {
			a.say("report %s: not %s: %v", r.File.Name, good, r.Err)
		} else {
			if r.Entry.Kept != "" {
				good += " as " + r.Entry.Kept
			}
			a.say("report %s: %s", r.File.Name, good)
		}
	}
	for _, f := range actions.Release {
		a.say("let go of the old %s", f.Name)
	}
	a.showBeat(actions.Beat)
	for _, v := range actions.Verify {
		a.say("verify %s%s", v.File.Name, map[bool]string{true: ", to remove it"}[v.Remove])
	}
}
