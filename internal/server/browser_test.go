package server_test

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

var pictures = flag.String("pictures", "", "save a screenshot of each page in this folder: wide and narrow, light and dark")

// A browser is one tab of headless Chromium. A script's error, or a breach of the content security policy, fails the test.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newBrowser(t *testing.T, base string) *browser {
	t.Helper()
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Program(t, "chromium", "chromium-browser", "google-chrome")), chromedp.DisableGPU, chromedp.WindowSize(wide, 800),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), // It reaches nothing but the test's servers.
	})
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx, base: base}
	var listening sync.WaitGroup
	t.Cleanup(func() { _ = chromedp.Cancel(ctx); cancel(); release(); listening.Wait() })
	b.do(chromedp.EmulateViewport(wide, 800))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || message.Source == "security") {
				t.Errorf("the browser reports: %s", message.Text)
			}
		}
	})
	return b
}

// in returns the same tab, for a subtest.
func (b *browser) in(t *testing.T) *browser { return &browser{t: t, ctx: b.ctx, base: b.base} }

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	require.NoError(b.t, err, script)
	return value
}

func quote(s string) string {
	encoded, _ := json.Marshal(s)
	return string(encoded)
}

func (b *browser) holds(script string) bool {
	holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")")) // It fails between two pages.
	return holds
}

// open loads a page, and holds that nothing on it ran or overflows.
func (b *browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
	assert.False(b.t, b.holds(`window.pwned || document.querySelector('main img[src="x"], main script')`), "%s ran a job's text", path)
	assert.NotContains(b.t, b.text("body"), "\u202e", path)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `[...document.querySelectorAll(`+quote(selector)+`)].map((e) => e.innerText).join("\n")`)
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(`+quote(selector)+`).length`)
}

// refresh presses the key that does what the page does by itself every few seconds.
func (b *browser) refresh() {
	_ = b.holds(`document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "r", bubbles: true}))`)
}

// await waits for a text to show, without loading the page again.
func (b *browser) await(selector, want string) {
	b.t.Helper()
	defer func() {
		if b.t.Failed() {
			b.t.Log(b.text("body"))
		}
	}()
	var refreshed time.Time
	testenv.Eventually(b.t, selector+" has "+want, func() bool {
		if b.holds(`[...document.querySelectorAll(` + quote(selector) + `)].some((e) => e.innerText.includes(` + quote(want) + `))`) {
			return true
		}
		if time.Since(refreshed) > time.Second { // More often would only cost CPU.
			b.refresh()
			refreshed = time.Now()
		}
		return false
	})
}

func (b *browser) find(selector string) chromedp.CSS {
	b.t.Helper()
	require.NotZero(b.t, b.count(selector), "no %s in:\n%s", selector, b.text("body"))
	return chromedp.CSS(selector)
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(b.find(selector)))
}

// leave waits for the page that an action leads to.
func (b *browser) leave(action func()) {
	b.t.Helper()
	evaluate[bool](b, `window.old = true`)
	action()
	testenv.Eventually(b.t, "the next page", func() bool { return b.holds(`!window.old && document.readyState === "complete"`) })
}

func (b *browser) follow(selector string) {
	b.t.Helper()
	b.leave(func() { b.click(selector) })
}

func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(b.find(selector), text))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.fill("#token", token)
	b.follow("form button")
}

const wide, narrow = 1280, 375

// look holds that the page fits a phone, and saves its pictures if those are asked for.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, width := range []int64{narrow, wide} {
		b.do(chromedp.EmulateViewport(width, 800))
		assert.LessOrEqual(b.t, evaluate[int64](b, `document.documentElement.scrollWidth`), width, "%s scrolls sideways", name)
		if *pictures == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			require.NoError(b.t, err)
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			file := strings.Join([]string{name, map[int64]string{wide: "wide", narrow: "narrow"}[width], scheme}, "-") + ".png"
			require.NoError(b.t, os.WriteFile(filepath.Join(*pictures, file), picture, 0o644))
		}
	}
}
