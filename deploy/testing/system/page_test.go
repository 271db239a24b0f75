//go:build browser

package system

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

func from(source string, f *rig.File) *rig.File {
	f.Source = source
	return f
}

func TestStatusPage(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 2, Partitions: 6})
	leader := p.leader()
	viewed := p.Coordinators[0]
	if viewed == leader {
		viewed = p.Coordinators[1]
	}
	b := p.browse(viewed.URL)
	b.shows("health", "healthy")
	b.shows("nodes", leader.ID, "leader", "follower")
	b.shows("pipeline", "signatures optional")
	b.shows("first", "Send a first file", "chunkline send --wait", "--topic="+p.Topic)

	// From here on the page is never loaded again.
	stalled := from("camera-2", rig.NewFile("camera-2/lobby.mp4", random(150<<16), 1<<16))
	for i := range stalled.Count() {
		if i != 41 && (i < 96 || i > 119) {
			p.produce(stalled.Records(int32(i/25), i))
		}
	}
	damaged := from("db-1", small("db-1/wal-0042")).Records(0, 0)
	damaged[0].Value[0]++
	p.produce(damaged)
	for n := range 3 {
		p.deliver(from("db-1", large(fmt.Sprintf("db-1/backup-%d.sql.gz", n))), from("camera-1", small(fmt.Sprintf("camera-1/still-%d.jpg", n))))
	}
	p.caughtUp()
	b.shows("counts", "1\nreceiving", "6\npublished", "1\nfailed", "1\ndead letters")
	workers := p.awaitStatus("a worker", func(s api.Status) bool { return len(s.Workers) > 0 }).Workers
	b.shows("workers", workers[0].ID, "B/s", "Last heard", "just now")
	b.is(`document.getElementById("first").hidden`, "true")
	b.becomes(`document.querySelector("#chart svg")?.ariaLabel ?? ""`, "MiB/s")
	b.shows("senders", "camera-1", "camera-2", "db-1", "Last heard", " ago")
	b.shows("letters", "db-1/wal-0042", "crc64")
	b.shows("files", "125/150")

	b.evaluate(`document.querySelector('#files a[href*="lobby"]').click()`)
	b.shows("detail", "Waiting for chunks 41, 96-119 from camera-2", stalled.ID)
	b.becomes(`[".here", ".absent"].map((kind) => document.querySelectorAll(".map " + kind).length)`, "125,25")
	if dark, light := b.dress("phone", "dark", 390), b.dress("light", "light", 1280); light == dark {
		t.Errorf("the background is %s in both schemes", light)
	}

	const hostile = `<img src=x onerror="document.title='pwned'"> & #?%20` + "\u202e.txt"
	p.deliver(from("<b>bold</b>", small(hostile)))
	b.do(chromedp.SendKeys(chromedp.CSS("#contains"), "<img"))
	b.becomes(`"rows " + document.querySelectorAll("#files a").length + "."`, "rows 1.")
	b.evaluate(`document.querySelector("#files a").click()`)
	b.shows("detail", strings.ReplaceAll(hostile, "\u202e", `\u202e`), string(api.Published), "<b>bold</b>")
	b.becomes(`[document.title, document.querySelectorAll("main img, section b").length]`, "chunkline,0")
	b.becomes(`"outside " + performance.getEntriesByType("resource").filter((r) => !r.name.startsWith(location.origin)).length`, "outside 0")

	for _, c := range p.Coordinators {
		if c != viewed {
			c.Kill()
		}
	}
	b.shows("problems", "no leader")
	b.shows("health", "needs attention")
	b.shows("stale", "what "+viewed.ID+" last knew")
	b.shows("nodes", "unreachable")
	b.enter("contains", "LOBBY")
	b.lists(stalled.Path)
	b.open(stalled.Path)
	b.shows("detail", "not current: as of", "Bring back a majority")
	b.shows("files-age", "not current: as of")
	b.shows("senders-age", "not current: as of")
	b.shows("workers-age", "not ")
	b.is(`/no worker is running|None is running|unknown/.test(document.body.innerText)`, "false")
	b.dress("no-leader", "dark", 1280)

	viewed.Kill()
	b.shows("problems", "This page is out of date: the coordinator does not answer")
	b.shows("nodes-age", "not current: as of")
	b.lists(stalled.Path)
	b.says("rate", "not known")
	b.says("lag", "lag not known")

	// It comes back without a majority, and so without a leader to tell it that its log is committed.
	must(t, viewed.Restart())
	b.shows("problems", "no leader")
	b.shows("counts", "7\npublished")
	b.shows("stale", "what "+viewed.ID+" last knew")
	b.enter("contains", "still-1")
	b.lists("camera-1/still-1.jpg")
	mentions(t, p.run(1, "status").Stdout, "7 published")
}

func TestStatusPageShowsAFailingExecutorAndItsCommitWatermark(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, WorkerFlags: []string{
		"--guarantee", "at-least-once", "--on-published-exec", "/bin/sh -c 'echo no route to the index >&2; exit 3'",
	}})
	b := p.browse(p.leader().URL)
	p.deliver(small("report.pdf"))
	b.shows("runs", "report.pdf", "exec", "exit status 3: no route to the index")
	b.shows("floors", "report.pdf")
}

func TestStatusPageSearchAndRefresh(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	const spaced = "q3/Annual   Report.PDF"
	long := "q3/" + strings.Repeat("long", 60)
	p.deliver(from("other", small("q4/annual   report.txt")))
	p.deliver(from("office", small(long)))
	p.deliver(from("office", small(spaced)))
	b := p.browse(p.leader().URL)
	b.lists(spaced, long, "q4/annual   report.txt")

	b.do(chromedp.SendKeys(chromedp.CSS("#contains"), "UAL   rep"))
	b.lists(spaced, "q4/annual   report.txt")
	b.shows("source", "office")
	b.enter("source", "office")
	b.lists(spaced)
	b.evaluate(`document.querySelector("#files a").click()`)
	b.shows("detail", spaced)
	b.do(chromedp.Reload())
	b.lists(spaced)
	b.shows("detail", spaced)
	b.is(`["contains", "source"].map((id) => document.getElementById(id).value)`, "UAL   rep,office")

	// A new row comes above the one that has the focus and the selection.
	b.evaluate(`(document.querySelector("#files a").focus(), getSelection().selectAllChildren(document.activeElement))`)
	p.deliver(from("office", small("q1/annual   report")))
	b.lists("q1/annual   report", spaced)
	b.is(`[document.activeElement.innerText, getSelection()]`, spaced+","+spaced)

	closeSize := `(({width, height}) => [width, height])(document.getElementById("close").getBoundingClientRect())`
	roomy := b.evaluate(closeSize)
	b.enter("contains", "")
	b.open(long)
	b.shows("detail", long)
	b.dress("long-name", "light", 390)
	if got := b.evaluate(closeSize); got != roomy {
		t.Errorf("a long name changes the size of Close from %s to %s", roomy, got)
	}
	b.do(chromedp.EmulateViewport(1280, 900))
	b.showsANewArrivalFirst()
	b.keepsTheKeyboardsPlace()
}

const decomposed = "z/cafe\u0301.txt"

func (b browser) showsANewArrivalFirst() {
	b.enter("source", "")
	var many []*rig.File
	for i := range 25 {
		many = append(many, small(fmt.Sprint("many/", i)))
	}
	b.deliver(many...)
	b.deliver(small(decomposed))
	b.is(`document.querySelector("#files a").innerText`, decomposed)
	b.says("place", "1–25 of 30, newest first")
	b.evaluate(`document.getElementById("next").click()`)
	b.says("place", "26–30 of 30, newest first")
	b.enter("contains", "many/1")
	b.says("place", "1–11 of 11, newest first")
	b.enter("contains", " CAF\u00c9.txt ")
	b.lists(decomposed)
}

func (b browser) keepsTheKeyboardsPlace() {
	const focus, search = `document.activeElement.id || document.activeElement.innerText`, `["contains", "state"].map((id) => document.getElementById(id).value)`
	b.enter("contains", "z/")
	b.do(chromedp.Focus(chromedp.CSS("#source")), chromedp.KeyEvent(kb.Tab))
	b.is(focus, decomposed)
	for _, closing := range []string{kb.Escape, kb.Tab + kb.Enter} { // the first link of a file is Close
		b.do(chromedp.KeyEvent(kb.Enter))
		b.is(focus, "detail")
		b.do(chromedp.KeyEvent(closing))
		b.is(`[document.getElementById("detail").hidden, location.hash]`, "true,")
		b.is(focus, decomposed)
	}

	b.do(chromedp.KeyEvent(kb.Enter))
	b.is(focus, "detail")
	b.enter("contains", "many/24")
	b.lists("many/24")
	b.evaluate("history.back()")
	b.is(search+`.concat(location.search)`, "z/,,?contains=z%2F")
	b.lists(decomposed)

	b.do(chromedp.Click(chromedp.CSS(`#counts a[href="?state=failed"]`)))
	b.is(search+`.concat(location.search)`, ",failed,?state=failed")
	b.says("files", "No file matches.")
	b.evaluate("history.back()")
	b.lists(decomposed)
}

func TestStatusPageCommandsWorkAsCopied(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, CoordinatorFlags: []string{"--stuck-after", "1s"}})
	const dir, name = "-it's  $HOME", "`id` \"a\"\\*\u202e.txt"
	stuck := small(dir + "/" + name)
	stuck.Source, stuck.Meta = "the office", map[string]string{"owner": "a, b = 'c'", "empty": ""}
	p.produce(stuck.Records(0, 0))
	b := p.browse(p.leader().URL)
	b.shows("problems", "is stuck")
	b.evaluate(`document.querySelector("#problems a").click()`)
	b.shows("next-step", "If its sender has stopped")
	cancel := b.command("next-step", "cancel")
	const copyButton = `button[aria-label="Copy chunkline cancel"]`
	b.evaluate(`(window.signs = new Set(), ((button) => new MutationObserver(() => signs.add(button.innerText)).observe(button, {subtree: true, characterData: true}))(document.querySelector('` + copyButton + `')))`)
	b.do(chromedp.Click(chromedp.CSS(copyButton)))
	b.is("getSelection()", cancel)
	b.is("[...signs][0]", "Copied")
	b.paste(cancel)

	b.shows("detail", string(api.Failed))
	b.shows("next-step", "An operator gave it up", "again")
	b.lacks("next-step", "never arrived")
	content := random(100)
	writeFile(t, p.Dir, name, content)
	b.paste(b.command("next-step", "send") + " --state-dir state")
	if again := p.arrivesAt(stuck.Path, content); again.Source != stuck.Source || !maps.Equal(again.Meta, stuck.Meta) {
		t.Errorf("it was sent again by %q with %v", again.Source, again.Meta)
	}
	b.says("next-step", "")

	braces := small("cam/{yyyy}/[1]/.a*")
	p.produce(braces.Records(0, 0))
	writeFile(t, p.Dir, "tree/{yyyy}/[1]/.a*", content)
	writeFile(t, p.Dir, "tree/{yyyy}/[1]/.another", content)
	b.open(braces.Path)
	b.shows("next-step", "folder with braces")
	b.paste("cd tree; " + b.command("next-step", "send") + " --state-dir ../state")
	p.arrivesAt(braces.Path, content)
	p.absent(small("cam/{yyyy}/[1]/.another"))

	p.run(1, "send", "--state-dir", filepath.Join(p.Dir, "state"), "--chunk-size", "64KiB", "--name", "db/{dd}/dump", "--exec", "--", "/bin/sh", "-c", "printf %0200000d 0; exit 3")
	b.open("db/{dd}/dump")
	b.shows("detail", "exit status 3", "The command whose output was being sent has failed")
	b.paste(strings.Replace(b.command("next-step", "send"), "-- COMMAND", "--state-dir state -- echo mended", 1))
	p.arrivesAt("db/{dd}/dump", []byte("mended\n"))
}

func TestStatusPageBrowsesDeadLetters(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	for n := range 7 {
		damaged := small(fmt.Sprint("Letter-", n)).Records(0, 0)
		damaged[0].Value[0]++
		p.produce(damaged)
		p.awaitStatus("the dead letter", func(s api.Status) bool { return s.DeadLetters > int64(n) })
	}
	b := p.browse(p.leader().URL)
	const listed = `[...document.querySelectorAll("#letters a")].map((a) => a.innerText.at(-1)).join("")`
	b.is(listed, "65432")
	b.evaluate(`document.getElementById("older").click()`)
	b.is(listed, "10")
	b.enter("letters-filter", "letter-3")
	b.is(listed, "3")

	shell, err := p.Shell(b.command("letters-advice", "dead-letters list"))
	must(t, err)
	must(t, shell.Succeed(p.ctx))
	mentions(t, shell.Stdout(), "Letter-3")
	b.evaluate(`document.querySelector("#letters a").click()`)
	b.shows("next-step", "send the file again", "./Letter-3")
}

func TestStatusPageExplainsAWrongToken(t *testing.T) {
	p := start(t, rig.Config{})
	c := p.leader()
	c.AddFlags("--token", "the-right-token-of-this-cluster")
	must(t, c.Restart())
	p.awaitReadiness(c.Server, 200, "ok")

	b := p.browse(strings.Replace(c.URL, "//", "//anyone:the-right-token-of-this-cluster@", 1))
	b.shows("first", "Start a worker")
	b.enter("contains", "kept")
	b.is("location.search", "?contains=kept")

	// This user types a wrong token into the browser's prompt, and then dismisses the prompt.
	b = p.browse("about:blank")
	paused, prompts := chromedp.Events(b.tab, fetch.RequestPaused), chromedp.Events(b.tab, fetch.AuthRequired)
	go func() {
		for request, err := range paused {
			if err != nil {
				return
			}
			_, _ = chromedp.Call(b.tab, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: request.RequestID}) // fails only once the tab is closed
		}
	}()
	go func() {
		answer := &fetch.AuthChallengeResponse{Response: fetch.AuthChallengeResponseResponseProvideCredentials, Username: "anyone", Password: "wrong"}
		for prompt, err := range prompts {
			if err != nil {
				return
			}
			_, _ = chromedp.Call(b.tab, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{RequestID: prompt.RequestID, AuthChallengeResponse: answer})
			answer = &fetch.AuthChallengeResponse{Response: fetch.AuthChallengeResponseResponseCancelAuth}
		}
	}()
	_, err := chromedp.Call(b.tab, fetch.Enable, fetch.EnableParams{HandleAuthRequests: new(true)})
	must(t, err)
	b.do(chromedp.Navigate(c.URL))
	b.becomes("document.body.innerText", "That token is not this cluster's. Reload the page")
}

func TestStatusPageShowsASilentSenderUntilItIsAcknowledged(t *testing.T) {
	const name = "<b>north's</b>"
	p := start(t, rig.Config{Workers: 1})
	p.beatAs(name)
	b := p.browse(p.leader().URL)
	b.shows("heartbeats", name, "17", "silent")
	p.awaitWarning("have ceased", true)
	p.awaitMetric(p.leader().Server, "chunkline_watcher_silent", name, 1)
	mentions(t, p.run(0, "status").Stdout, "LAST HEARTBEAT", "silent")

	shell, err := p.Shell(b.command("heartbeats", "acknowledge sender"))
	must(t, err)
	must(t, shell.Succeed(p.ctx))
	p.awaitWarning("have ceased", false)
	mentions(t, p.run(1, "acknowledge", "sender", name).Stderr, "is silent")
}
