package system

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

func TestUntrustedRecordsChangeNothing(t *testing.T) {
	p := start(t, rig.Config{})
	site, neighbour, stranger := p.keygen("sign", "site"), p.keygen("sign", "neighbour"), p.keygen("sign", "stranger")
	p.addWorker("--trust", p.trust("site", "neighbour"))
	victim := small("site/file")
	victim.Source = "claimed"
	attacks := func() []*kgo.Record {
		newer, conflicting := small(victim.Path), small(victim.Path)
		newer.Created, conflicting.Generation = victim.Created.Add(time.Minute), victim.Generation
		cancel := rig.Record(0, chunk.Record{File: chunk.File{Generation: victim.Generation}, Cancel: "forged"})
		return slices.Concat(newer.All(0), conflicting.All(0), []*kgo.Record{cancel})
	}
	altered := p.signed(site, victim.Records(0, 1))
	altered[0].Value = random(len(altered[0].Value))
	unsigned, unknown, outside := attacks(), p.signed(stranger, attacks()), p.signed(neighbour, attacks())
	p.stage(p.signed(site, victim.Records(0, 0)), unsigned, unknown, outside, altered, p.signed(site, victim.Records(0, 1, 2)))

	p.arrives(victim)
	if f := p.reaches(victim, api.Published); f.Source != "site" || len(f.History) > 0 {
		t.Errorf("the file is from %q, with the history %+v", f.Source, f.History)
	}
	for reason, r := range map[string]*kgo.Record{"not signed": unsigned[0], "not in the trust file": unknown[0], "outside the prefixes": outside[0], "altered": altered[0]} {
		mentions(t, p.letterFor(r).Reason, reason)
	}
	if got, want := p.status().DeadLetters, int64(3*len(unsigned)+1); got != want {
		t.Errorf("%d dead letters are counted, want %d", got, want)
	}

	// The forged chunks lie among the true ones, and a replay reads past them.
	p.remove(victim)
	p.run(0, "replay", victim.Path)
	p.returns(victim)
	if types := p.eventsOf(victim.Path); slices.Contains(types, event.TypeFailed) || slices.Contains(types, event.TypeSuperseded) {
		t.Errorf("the path has the events %q", types)
	}
	mentions(t, p.run(1, "worker").Stderr, "signatures", "required")
}

func TestARefusedSenderIsToldAndDeliveredOnceItIsTrusted(t *testing.T) {
	p := start(t, rig.Config{})
	site, late := p.keygen("sign", "site"), p.keygen("sign", "late")
	trust := p.trust("site")
	p.addWorker("--trust", trust)
	dir, data := t.TempDir(), random(11<<20)
	writeFile(t, dir, "file", data)
	send := func(status int, key, prefix string) rig.Result {
		return p.run(status, "send", "--wait", "--sign-key", key+".key", "--prefix", prefix, filepath.Join(dir, "file"))
	}
	mentions(t, send(1, late, "late").Stderr, "not in the trust file")
	p.caughtUp() // so that the next dead letter is the newest
	writeFile(t, dir, "file", []byte("small"))
	mentions(t, send(1, site, "elsewhere").Stderr, "outside the prefixes")
	p.caughtUp()
	p.awaitWarning("dead-letters retry", true)
	mentions(t, p.run(0, "dead-letters", "list").Stdout, "late/file", "not in the trust file", "elsewhere/file", "outside the prefixes")
	mentions(t, p.run(0, "dead-letters", "list", "--group", "another").Stderr, p.Group)

	replaceFile(t, p.Dir, "trust.yaml", []byte("senders: ["))
	p.awaitWarning("the last good one stays in force", true)
	send(0, site, "site")

	p.trust("site", "late")
	mentions(t, p.run(1, "dead-letters", "retry").Stdout, "1 refused again", "elsewhere/file")
	if f := p.arrivesAt("late/file", data); f.Source != "late" {
		t.Errorf("the file is from %q", f.Source)
	}
	mentions(t, p.run(1, "dead-letters", "retry").Stdout, "0 records accepted")

	var list struct {
		Letters []letter `json:"dead_letters"`
	}
	must(t, json.Unmarshal([]byte(p.run(0, "dead-letters", "list", "--json", "--limit", "1").Stdout), &list))
	if len(list.Letters) != 1 {
		t.Fatalf("the newest dead letter is %+v", list.Letters)
	}
	p.deleteRecords(list.Letters[0].Partition, list.Letters[0].Offset+1)
	mentions(t, p.run(1, "dead-letters", "retry").Stdout, "1 gone from Kafka", "elsewhere/file")
	mentions(t, p.run(0, "dead-letters", "retry").Stdout, "0 gone from Kafka", "GONE AT AN EARLIER RETRY", "elsewhere/file")
	p.awaitWarning("dead-letters retry", false)
	p.awaitWarning("trust file", false)
	p.quiet()
}

func TestARetriedRecordWithAnotherFaultFailsItsFile(t *testing.T) {
	p := start(t, rig.Config{})
	late := p.keygen("sign", "late")
	p.addWorker("--trust", p.trust())
	f := small("late/damaged")
	records := f.All(0)
	records[1].Value = random(len(records[1].Value))
	p.stage(p.signed(late, records))
	p.trust("late")
	mentions(t, p.run(1, "dead-letters", "retry").Stdout, "2 records accepted, 1 refused again", f.Path)
	p.fails(f, "chunk.crc64")
	p.awaitWarning("dead-letters retry", false)
}

func TestARetryTakesOverFromOneThatWasInterrupted(t *testing.T) {
	p := start(t, rig.Config{})
	late, trust := p.keygen("sign", "late"), p.trust()
	worker := p.addWorker("--trust", trust)
	records := p.signed(late, small("late/lost").All(0))
	p.stage(records)
	must(t, worker.Stop(stopLimit))
	p.deleteRecords(0, int64(len(records)))
	waiting := func() *rig.Process {
		t.Helper()
		retry, err := p.Command("dead-letters", "retry")
		must(t, err)
		p.awaitOutput(retry, 1, "waiting for the workers")
		return retry
	}
	waiting().Kill()
	second := waiting()
	p.addWorker("--trust", trust)
	p.exits(second, "3 records were not delivered")
	mentions(t, second.Stdout(), "GONE, SO SEND AGAIN", "late/lost")
}

func TestARetryGivesTheReasonThatHoldsNow(t *testing.T) {
	p := start(t, rig.Config{})
	site, dir := p.keygen("sign", "site"), t.TempDir()
	p.addWorker("--trust", p.trust())
	writeFile(t, dir, "file", []byte("content"))
	p.run(0, "send", "--sign-key", site+".key", "--encrypt-to", p.keygen("encrypt", "lost")+".pub", "--prefix", "site", dir)
	p.caughtUp()
	retried := func(want, outdated string) {
		t.Helper()
		out := p.run(1, "dead-letters", "retry").Stdout
		if mentions(t, out, "1 refused again", want); strings.Contains(out, outdated) {
			t.Errorf("an earlier reason is given:\n%s", out)
		}
	}
	replaceFile(t, p.Dir, "trust.yaml", []byte("{audience: prod, senders: [{name: site, key: site.pub, prefixes: [site]}]}"))
	retried("audience", "not in the trust file")
	p.trust("site")
	retried("no decryption key fits", "audience")
	mentions(t, p.run(0, "dead-letters", "list").Stdout, "not in the trust file", "audience", "no decryption key fits")
	if got := p.status().DeadLetters; got != 1 {
		t.Errorf("the record is counted %d times", got)
	}
}

func TestAReplayWaitsForTheTrustEntryThatItsRecordsNeed(t *testing.T) {
	for why, senders := range map[string]string{
		"not in the trust file": "",
		"who signed them":       "{name: renamed, key: site.pub, prefixes: [site]}",
	} {
		t.Run(why, func(t *testing.T) {
			p := start(t, rig.Config{})
			site, f := p.keygen("sign", "site"), small("site/file")
			p.addWorker("--trust", p.trust("site"))
			p.stage(p.signed(site, f.All(0)))
			p.arrives(f)
			p.remove(f)
			replaceFile(t, p.Dir, "trust.yaml", []byte("senders: ["+senders+"]"))
			p.run(0, "replay", f.Path)
			p.awaitAnswer(why, "files", f.Path)
			p.absent(f)
			p.trust("site")
			p.returns(f)
		})
	}
}

func TestAReceiverNeedNotTrustTheSendersThatItLeavesOut(t *testing.T) {
	p := start(t, rig.Config{})
	site, berlin, tokyo, dir := p.keygen("sign", "site"), p.Group+"-berlin", p.Group+"-tokyo", t.TempDir()
	replaceFile(t, p.Dir, "nobody.yaml", []byte("senders: []"))
	filtered := p.plain("receive", t.TempDir(), "--group", berlin, "--trust", filepath.Join(p.Dir, "nobody.yaml"), "--exclude", "site/")
	p.plain("receive", t.TempDir(), "--group", tokyo, "--trust", p.trust("site"))
	events := p.follow(p.eventsTopic())
	writeFile(t, dir, "file", random(3<<20))
	p.run(0, "send", "--wait-for", berlin+","+tokyo, "--sign-key", site+".key", "--prefix", "site", dir)
	if e := p.awaitEvents(events, 1, event.TypeSkipped, "site/file")[0]; e.Data.Key == "" || e.Data.Source != "" {
		t.Errorf("the event should name the key, and not the unverified sender: %+v", e.Data)
	}
	p.awaitOutput(filtered, 1, "skipped site/file")
	if letters := p.everything(p.DeadTopic); len(letters) > 0 {
		t.Errorf("there are dead letters, such as %s", letters[0].Value)
	}
}

func TestSignaturesAreRolledOutByReportingFirst(t *testing.T) {
	p := start(t, rig.Config{})
	site := p.keygen("sign", "site")
	trust := p.trust("site")
	reporting := p.addWorker("--trust", trust, "--trust-mode", "report")
	p.deliver(small("unsigned"))
	p.awaitWarning(`"unsigned": the record is not signed`, true)
	p.awaitMetric(reporting.Server, "chunkline_worker_untrusted_records_total", "", 3)
	mentions(t, p.run(1, "worker", "--trust", trust).Stderr, "signatures", "pipeline set")

	// A file that is under way as signatures become required still arrives.
	f := small("site/file")
	p.stage(p.signed(site, f.Records(0, 0)))
	must(t, reporting.Stop(stopLimit))
	p.run(0, "pipeline", "set", "--signatures", "required")
	p.addWorker("--trust", trust)
	p.produce(p.signed(site, f.Records(0, 1, 2)))
	p.arrives(f)
}
