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
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "a directory for screenshots of the status page")

// browser is a tab of headless Chromium that can reach loopback only.
type browser struct {
	*pipeline
	tab context.Context
}

// chromium is the one process that the tests share, for as long as any has a tab.
var chromium struct {
	sync.Mutex
	tabs int
	root context.Context
	quit func()
}

func useChromium(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("chromium is not on PATH")
	}
	must(t, err)
	chromium.Lock()
	defer chromium.Unlock()
	t.Cleanup(func() {
		chromium.Lock()
		defer chromium.Unlock()
		if chromium.tabs--; chromium.tabs == 0 {
			chromium.quit()
		}
	})
	if chromium.tabs++; chromium.tabs == 1 {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
		allocator, release := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
		root, closeRoot := chromedp.NewContext(allocator)
		chromium.root, chromium.quit = root, func() {
			closeRoot()
			release()
		}
		must(t, chromedp.Do(root))
	}
	return chromium.root
}

// browse opens a window that shares no history or credentials with any other.
func (p *pipeline) browse(url string) browser {
	tab, cancel := chromedp.NewContext(useChromium(p.t), chromedp.WithNewBrowserContext())
	closeTab := sync.OnceFunc(cancel)
	p.t.Cleanup(closeTab)
	context.AfterFunc(p.ctx, closeTab)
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
		b.becomes(fmt.Sprintf("document.getElementById(%q)?.innerText", id), want)
	}
}

// is waits for a script to give exactly want.
func (b browser) is(script, want string) {
	b.t.Helper()
	b.becomes(`"<" + (`+script+`) + ">"`, "<"+want+">")
}

// says waits for a part of the page to have exactly this text.
func (b browser) says(id, want string) {
	b.t.Helper()
	b.is(fmt.Sprintf("document.getElementById(%q).innerText", id), want)
}

// lacks waits for a part of the page to have none of the texts.
func (b browser) lacks(id string, unwanted ...string) {
	b.t.Helper()
	for _, text := range unwanted {
		b.is(fmt.Sprintf("((all) => all.includes(%q) ? all : '')(document.getElementById(%q).innerText)", text, id), "")
	}
}

// paste runs what was copied from the page in a shell.
func (b browser) paste(script string) {
	b.t.Helper()
	shell, err := b.Shell(script)
	must(b.t, err)
	must(b.t, shell.Succeed(b.ctx))
}

func (b browser) lists(paths ...string) {
	b.t.Helper()
	b.is(`[...document.querySelectorAll("#files a")].map((a) => a.innerText)`, strings.Join(paths, ","))
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.tab, actions...))
}

// enter replaces what a field holds, as the user would.
func (b browser) enter(id, value string) {
	b.t.Helper()
	b.evaluate(fmt.Sprintf(`(document.getElementById(%q).value = %q, document.getElementById(%[1]q).dispatchEvent(new Event("input", {bubbles: true})))`, id, value))
}

func (b browser) open(path string) {
	b.t.Helper()
	b.evaluate(fmt.Sprintf(`location.hash = "file=" + encodeURIComponent(%q)`, path))
}

// command returns the command to copy that a part of the page has for a subcommand.
func (b browser) command(id, subcommand string) string {
	b.t.Helper()
	script := fmt.Sprintf(`[...document.querySelectorAll("#%s code")].map((c) => c.innerText).find((c) => c.startsWith("chunkline %s"))`, id, subcommand)
	b.becomes(script, subcommand)
	return b.evaluate(script)
}

// dress sets the colour scheme and the width, and returns the background that results. Nothing may overflow.
func (b browser) dress(name, scheme string, width int64) string {
	b.t.Helper()
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
	b.do(chromedp.EmulateViewport(width, 900))
	if *screenshots != "" {
		image, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644))
	}
	if wide := b.evaluate(`[...document.querySelectorAll("html, section")].filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.innerText.slice(0, 20))`); wide != "" {
		b.t.Errorf("at %d px these scroll sideways: %q", width, wide)
	}
	return b.evaluate("getComputedStyle(document.body).backgroundColor")
}
