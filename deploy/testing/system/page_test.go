//go:build browser

package system

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

var screenshots = flag.String("screenshots", "", "a directory for screenshots of the status page")

// browser is a tab of headless Chromium that can reach loopback only.
type browser struct {
	*pipeline
	tab context.Context
}

func (p *pipeline) browse(url string) browser {
	chromium, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		p.t.Skip("chromium is not on PATH")
	}
	must(p.t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, release := chromedp.NewExecAllocator(p.ctx, options...)
	tab, closeTab := chromedp.NewContext(allocator)
	p.t.Cleanup(release)
	p.t.Cleanup(closeTab)
	must(p.t, chromedp.Do(tab, chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url)))
	return browser{p, tab}
}

func (b browser) evaluate(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+script+")"))
	must(b.t, err)
	return result
}

func (b browser) becomes(script, want string) {
	b.t.Helper()
	b.await(script+" to have "+want, func() error {
		if got := b.evaluate(script); !strings.Contains(got, want) {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

func (b browser) shows(id string, wanted ...string) {
	b.t.Helper()
	for _, want := range wanted {
		b.becomes(fmt.Sprintf("document.getElementById(%q).innerText", id), want)
	}
}

// dress sets the colour scheme, and returns the background that results.
func (b browser) dress(scheme string) string {
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
	if *screenshots != "" {
		image, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, scheme+".png"), image, 0o644))
	}
	return b.evaluate("getComputedStyle(document.body).backgroundColor")
}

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
	b.shows("files", "No file matches")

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
	b.shows("workers", p.status().Workers[0].ID, "B/s")
	b.becomes(`document.querySelector("#chart svg").ariaLabel`, "MiB/s")
	b.shows("senders", "camera-1", "camera-2", "db-1", "just now")
	b.shows("letters", "db-1/wal-0042", "chunk.crc64")
	b.shows("files", "125/150")

	b.evaluate(`document.querySelector('#files a[href*="lobby"]').click()`)
	b.shows("detail", "Waiting for chunks 41, 96-119 from camera-2", stalled.ID)
	b.becomes(`[".here", ".absent"].map((kind) => document.querySelectorAll(".map " + kind).length)`, "125,25")
	if light, dark := b.dress("light"), b.dress("dark"); light == dark {
		t.Errorf("the background is %s in both schemes", light)
	}

	const hostile = `<img src=x onerror="document.title='pwned'"> & #?%20` + "\u202e.txt"
	p.deliver(from("<b>bold</b>", small(hostile)))
	must(t, chromedp.Do(b.tab, chromedp.SendKeys(chromedp.CSS("#prefix"), "<img")))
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
