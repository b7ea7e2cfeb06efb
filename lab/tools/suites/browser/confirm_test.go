package browser

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
)

func TestErrorsThatDifferInAStatusCodeOrLateAreSeparateGroups(t *testing.T) {
	in := newIncident(t)
	in.deadLetters("payment", 200, "charge order %s: status 402")
	in.deadLetters("payment", 1200, "charge order %s: status 503")
	for _, end := range []string{"card declined", "provider down"} {
		in.deadLetters("mail", 2, strings.Repeat("while sending: ", 30)+end)
		in.deadLetters("mail", 2, "send %s failed\nbecause "+end)
	}

	in.open("list")
	for _, words := range []string{"status 402", "status 503", "sending: card declined", "sending: provider down", "because card declined", "because provider down"} {
		in.see(words)
	}
	in.press("Discard 200…")
	in.confirm("Discard 200")

	in.see("Discarded 200")
	require.Equal(t, 200, in.count("discarded"))
	testenv.Until(t, in.db, `SELECT bool_and(errors::text LIKE '%status 402%') FROM tailrace.inbox WHERE state = 'discarded'`)
}

func TestErrorsThatDifferInAnAddressAreOneGroupAndACutListSaysSo(t *testing.T) {
	in := newIncident(t)
	in.deadLetters("mail", 600, "no mailbox for %s@example.com")
	in.deadLetters("mail", 150, "no template %s")
	// Letters for the digits, so that each address and each template is a plain word.
	testenv.Exec(t, in.db, `UPDATE tailrace.inbox SET errors = jsonb_set(errors, '{0,error}', to_jsonb(translate(errors -> 0 ->> 'error', '0123456789', 'abcdefghij')))`)

	in.open("list")
	in.see("600 dead")
	in.see("Only the 100 largest of 151 groups are shown")
	in.fill("error", "template")
	in.press("Filter")
	in.press("Discard all 150…")
	in.confirm("Discard 150")

	in.see("Discarded 150")
	require.Equal(t, 600, in.count("dead"))
}

func TestAParkedMessageThatTookThePlaceOfThePreviewedOneIsNotDiscarded(t *testing.T) {
	in := newIncident(t)
	var firstWorks atomic.Bool
	place := in.serve(func(o order) error {
		if o.Note == "first" && firstWorks.Load() {
			return nil
		}
		return middleware.RetryAfter(errors.New("the provider is down"), time.Hour)
	})
	first, second := place(order{"a", "first"}), place(order{"a", "second"})
	testenv.Until(t, in.db, `SELECT count(*) = 2 FROM tailrace.inbox`)
	in.open("show?id=" + second)
	in.see("Once the earlier messages of its key")
	in.press(first)
	in.see("1 later message of its key")
	in.await(`/Next attempt\s+\S+ \S+, in (59m|1h)/.test(document.body.innerText)`)
	in.open("list?state=parked")
	in.press("Discard 1…")

	firstWorks.Store(true)
	testenv.Exec(t, in.db, `UPDATE tailrace.inbox SET due_at = now() WHERE message_id = $1`, first)
	testenv.Until(t, in.db, `SELECT attempts > 0 AND due_at > now() + interval '1 minute' FROM tailrace.inbox WHERE message_id = $1`, second)
	in.confirm("Discard 1")

	in.see("Nothing was discarded")
	in.see("1 had changed since the preview")
	in.seeNoGreen()
	require.Zero(t, in.count("discarded"))
}

func TestAReplayTakesWhatItShowedOnceAndAReloadOrBackShowsTheResult(t *testing.T) {
	in := newIncident(t)
	in.deadLetters("stock", 3, "bug %s")
	in.open("list")
	in.press("Replay 3…")
	in.deadLetters("stock", 47, "bug %s")

	in.confirm("Replay 3")
	in.see("Replayed 3")
	require.Equal(t, 47, in.count("dead"))

	testenv.Exec(t, in.db, `UPDATE tailrace.inbox SET state = 'dead', due_at = NULL`)
	in.leaveBy(`location.reload()`)
	in.see("3 dead again")
	in.press("See what is left")
	in.leaveBy(`history.back()`)
	in.see("Replayed 3")
	in.leaveBy(`history.back()`) // to where the form was, if the browser keeps that apart
	in.await(`!document.querySelector("[name=preview]")`)
	require.Equal(t, 50, in.count("dead"))
}

func TestADoubleClickOnASlowLinkDiscardsThoseShownAndGivesOneAuditEntry(t *testing.T) {
	in := newIncident(t)
	in.deadLetters("payment", 1100, "charge order %s: status 402")
	in.open("list")
	in.press("Discard 1,100…")
	in.fill("reason", "the cards have expired")
	in.deadLetters("payment", 1, "charge order %s: status 402")
	var posts atomic.Int64
	in.afterPost.Store(new(func(r *http.Request) {
		if posts.Add(1) == 1 {
			<-r.Context().Done() // its answer is still on the way at the second click
		}
	}))

	// A tab that is loading runs none of the test's scripts, so the page itself waits for the change.
	in.leaveBy(`(async () => {
		const button = document.querySelector("main button"), change = new URLSearchParams(location.search).get("change");
		button.click();
		while (!(await (await fetch("api/change?id=" + change)).json()).finished);
		button.click();
	})()`)

	in.see("Discarded 1,100")
	require.EqualValues(t, 2, posts.Load())
	require.Equal(t, 1, in.count("dead"))
	in.open("audit")
	in.await(`document.querySelectorAll("tbody tr").length === 1`)
	for search, found := range map[string]string{"m-1100": "payment on orders: charge order #: status 402", "402 PAYMENT": "discard 1,100", "m-1101": "No entry"} {
		in.fill("search", search)
		in.leaveBy(`document.querySelector("main form").requestSubmit()`)
		in.see(found)
	}
	in.open("audit")
	in.press("all the ids")
	in.press("More ids")
	in.press("m-51")
	in.see("the cards have expired")
}

func TestAReplayWithNothingRunningSaysSo(t *testing.T) {
	in := newIncident(t)
	testenv.Exec(t, in.db, `INSERT INTO tailrace.outbox_events (id, topic) VALUES ('e', 'orders')`)
	testenv.FailEvents(t, in.db, `true`)
	in.open("show?id=e")
	in.press("Replay…")
	in.see("No forwarder is running, so the events stay unsent")

	in.confirm("Replay 1")

	in.see("No forwarder is running, so the events stay unsent")
	in.see("1 unsent")
	in.seeNoGreen()
	in.serve(func(order) error { return nil })
	testenv.Until(t, in.db, `SELECT count(*) = 0 FROM tailrace.outbox_events`)
	in.press("Check again")
	in.await(`document.querySelector(".narrow .notice.good").innerText.includes("1 published")`)
}

func TestADiscardInTheMiddleOfAnAttemptSaysThatItLeftTheMessage(t *testing.T) {
	in := newIncident(t)
	var tried atomic.Bool
	begun, finish := make(chan struct{}), make(chan struct{})
	place := in.serve(func(order) error {
		if !tried.Swap(true) {
			return middleware.RetryAfter(errors.New("the provider is down"), time.Hour)
		}
		close(begun)
		<-finish
		return nil
	})
	end := sync.OnceFunc(func() { close(finish) })
	defer end()
	id := place(order{ID: "a"})
	testenv.Until(t, in.db, `SELECT count(*) = 1 FROM tailrace.inbox`)
	in.open("show?id=" + id)
	in.press("Discard…")
	testenv.Exec(t, in.db, `UPDATE tailrace.inbox SET due_at = now()`)
	<-begun

	in.confirm("Discard 1")

	in.see("Nothing was discarded")
	in.see("left alone in the middle of an attempt")
	in.seeNoGreen()
	end()
	testenv.Until(t, in.db, `SELECT state = 'applied' FROM tailrace.inbox`)
}

func TestAReloadDoesNotPauseAHandlerAgain(t *testing.T) {
	in := newIncident(t)
	in.deadLetters("stock", 1, "bug")
	in.open("pause?handler=stock")
	in.confirm("Pause stock")
	in.see("Paused stock")
	testenv.Exec(t, in.db, `UPDATE tailrace.handler_controls SET paused_at = NULL`)

	in.do(chromedp.Reload())

	in.see("Paused stock")
	require.True(t, testenv.Value[bool](t, in.db, `SELECT paused_at IS NULL FROM tailrace.handler_controls`))
}
