package browser

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAListIsFilteredAndPagedBothWaysAndItsFilterSurvivesCancel(t *testing.T) {
	in := newIncident(t)
	in.do(chromedp.EmulateViewport(360, 740))
	in.deadLetters("stock", 120, "No stock for order %s")
	in.deadLetters("stock", 5, "bug %s")
	in.deadLetters("mail", 7, "No stock for order %s")
	testenv.Exec(t, in.db, `UPDATE tailrace.inbox SET topic = 'returns' WHERE seq = 1;
		UPDATE tailrace.inbox SET errors = jsonb_set(errors, '{0,at}', to_jsonb(now() - interval '3 hours')) WHERE seq = 2`)

	in.open("list")
	for field, value := range map[string]string{"error": "ORDER  stock no", "state": "dead", "handler": "stock", "topic": "orders", "since": "2h"} {
		in.fill(field, value)
	}
	in.press("Filter")
	in.see("1 to 50 of 118")
	in.press("Next page")
	in.press("Next page")
	in.see("101 to 118 of 118")
	in.press("Previous page")
	in.press("Discard 118…")
	in.see("Discard 118?")
	in.press("Cancel")

	in.see("51 to 100 of 118")
	in.await(`document.querySelector("[name=since]").value === "2h" && document.querySelector("[name=state]").value === "dead"`)
	in.fill("key", "k-9")
	in.press("Filter")
	in.press("Discard 1…")
	in.confirm("Discard 1")
	in.press("See what is left")
	in.see("Nothing matches")
	require.Equal(t, 131, in.count("dead"))
}

func TestAWholePayloadIsDownloaded(t *testing.T) {
	in := newIncident(t)
	in.deadLetters("stock", 1, "bug")
	testenv.Exec(t, in.db, `UPDATE tailrace.inbox SET payload = (repeat('x', 100000) || 'the end')::bytea`)
	in.open("show?id=m-1")
	in.see("Download all of it")

	payload, err := chromedp.Run(in.ctx, chromedp.Evaluate[string](
		`fetch(document.querySelector("a[href^=payload]").href).then((answer) => answer.text())`, chromedp.EvalAwaitPromise))

	require.NoError(t, err)
	require.Equal(t, testenv.Value[string](t, in.db, `SELECT payload FROM tailrace.inbox`), payload)
}

func TestAnErrorPageSpeaksOfThePage(t *testing.T) {
	in := newIncident(t)
	in.deadLetters("stock", 2, "bug")
	testenv.Exec(t, in.db, `UPDATE tailrace.inbox SET state = 'parked', due_at = now() + interval '1 hour' WHERE seq = 1`)
	for page, words := range map[string]string{
		"replay?id=m-1": "stock: parked", "show?id=k-2": "the id of an aggregate", "show?id=73ade1ad5a": "looks like a group's",
		"list?handler=stok": "use one of stock", "list?since=whenever": "whenever", "pause": "No handler is named", "nowhere": "no such page",
	} {
		in.open(page)
		in.see(words)
		in.await(`!/--\w|tailrace \w/.test(document.querySelector("main").innerText)`)
	}
	in.open("show?id=k-2")
	in.press("Trace this id")
	in.see("m-2")
}
