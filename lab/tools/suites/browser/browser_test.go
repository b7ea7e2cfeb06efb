package browser

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

// browser is a tab of a Chromium that can reach only this machine.
type browser struct {
	ctx context.Context
	t   *testing.T
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(ctx), "start Chromium or Chrome; install it with: apt-get install chromium")
	return browser{ctx, t}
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
	b.await(`document.body.innerText.includes("` + words + `")`)
	b.await(`document.documentElement.scrollWidth <= innerWidth && !document.querySelector("main img")`)
}

// follow presses Enter on the link whose address starts so.
func (b browser) follow(address string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(`main a[href^="`+address+`"]`)), chromedp.KeyEvent("\r"))
}

func TestAnOperatorReplaysADeadLetterByKeyboardOnASmallScreen(t *testing.T) {
	t.Parallel()
	s, b := newShop(t), newBrowser(t)
	b.do(chromedp.EmulateViewport(360, 740))
	console := chromedp.Console(b.ctx)

	b.do(chromedp.Navigate(s.url))
	b.see("Unsent events")
	s.place(t, order{"order-7", hostile + strings.Repeat("long", 50)})
	b.see("1 dead letter needs you") // with no reload
	b.await(`document.querySelector("[data-series=rate] .line").getTotalLength() > 0`)

	b.do(chromedp.KeyEvent("/\border-7\r")) // unlike a keyboard, chromedp types a key that the page has taken
	b.see("stock: dead")
	b.follow("show")
	b.see("<img src=x onerror=alert(1)>")
	b.follow("replay")
	b.await(`document.activeElement.name === "reason"`)
	s.fixed.Store(true)
	b.do(chromedp.KeyEvent("product added\r"))
	b.see("Replayed 1")
	b.follow("audit")
	b.see("product added")
	testenv.Until(t, s.db, `SELECT state = 'applied' FROM tailrace.inbox`)

	// A script's error or a breach of the content policy would come before this line.
	b.await(`console.log("the end") ?? true`)
	for message, err := range console {
		require.NoError(t, err)
		require.Equal(t, "the end", message.Text)
		break
	}
}
