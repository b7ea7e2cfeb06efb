package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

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
