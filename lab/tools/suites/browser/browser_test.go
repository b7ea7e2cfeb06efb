package browser

import (
	"context"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

// chromium is the one that all tests share. It can reach only this machine.
var chromium = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, quit := chromedp.NewContext(ctx)
	testenv.StopAfterTests(func() { quit(); stop() })
	return ctx, chromedp.Do(ctx)
})

// browser is a window of its own, which has the focus whatever other tests do.
type browser struct {
	ctx context.Context
	t   *testing.T
}

func newBrowser(t *testing.T) browser {
	ctx, err := chromium()
	require.NoError(t, err, "start Chromium or Chrome; install it with: apt-get install chromium")
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithNewWindow(true))
	t.Cleanup(cancel)
	t.Cleanup(func() {
		if t.Failed() {
			page, err := chromedp.Run(ctx, chromedp.Evaluate[string](`location.pathname + "\n" + document.body.innerText.slice(0, 2000)`))
			t.Log("the last page: ", page, err)
		}
	})
	b := browser{ctx, t}
	b.do()
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits for a loaded page on which a JavaScript condition holds.
func (b browser) await(condition string) {
	b.t.Helper()
	testenv.Eventually(b.t, condition, func() bool {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+condition+`)`))
		return err == nil && holds // a page that is being left gives an error
	})
}

// see waits for a page that has the words, fits the screen and holds no injected image.
func (b browser) see(words string) {
	b.t.Helper()
	b.await(`document.body.innerText.includes(` + strconv.Quote(words) + `)`)
	b.await(`document.documentElement.scrollWidth <= innerWidth && !document.querySelector("main img")`)
}

// follow presses Enter on the link whose address starts so.
func (b browser) follow(address string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(`main a[href^="`+address+`"]`)), chromedp.KeyEvent("\r"))
}
