package browser

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestPaymentsThatAllFailAreNotGreenOnAnyPage(t *testing.T) {
	o := newOutage(t)
	o.open("")
	o.seeLive()

	o.paymentsFail.Store(true)
	o.publish("orders", "Placed", 40)

	const headline = "Handler payment is retrying 40 parked messages"
	for _, words := range []string{headline, ", since 20", "They are kept and tried again", "See why they fail"} {
		o.seeVerdict("warning", words)
	}
	for _, page := range []string{"list", "sagas", "audit", "handler?name=payment", "trace?id=1", "nowhere"} {
		o.open(page)
		o.seeVerdict("warning", headline)
	}
}

func TestLagWithNoConsumerIsCriticalUntilOneRuns(t *testing.T) {
	o := newOutage(t)
	o.open("")
	o.seeIn(`#handlers [data-label=Instances]`, "1")

	require.NoError(t, o.stopConsumer())
	o.publish("orders", "Placed", 300)
	o.seeVerdict("critical", "Handler payment is not running, and 300 messages wait")
	o.seeIn("#handlers", "not running")

	o.startConsumer()
	o.seeLive()
	o.seeIn(`#handlers [data-label=Instances]`, "1")
}

func TestABrokerThatIsDownIsOneHeadlineHoweverManyTopicsWait(t *testing.T) {
	o := newOutage(t)
	o.open("")
	o.seeLive()

	o.toKafka.Refuse()
	for i := range 9 {
		o.publish(o.kafka.Topic(t, 1), "Placed", 1+i)
	}
	for _, words := range []string{"The broker does not answer", "9 topics are paused, and 45 events wait", "Nothing is lost"} {
		o.seeVerdict("critical", words)
	}
	o.await(`!document.querySelector(".good, main .notice, #verdict details")`)

	o.toKafka.Heal()
	o.seeLive()
	o.await(`document.getElementById("backlog").value === "0"`)
}

func TestAnExpiredSignInGreysTheFiguresAndStopsTheCharts(t *testing.T) {
	o := newOutage(t)
	o.open("")
	o.seeLive()

	login := http.NewServeMux()
	login.Handle("/", http.RedirectHandler("/login", http.StatusFound))
	login.HandleFunc("/login", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<h1>Who are you?</h1>") })
	o.answerWith(login)
	o.seeOld("Your sign-in has expired")
	o.await(isGrey("#verdict"))
	// The line falls back from "now", at 100, by more than one refresh would take it.
	o.await(`((line) => line.getPointAtLength(line.getTotalLength()).x < 85)(document.querySelector("[data-series=backlog] .line"))`)

	o.do(chromedp.Click(chromedp.CSS("#sign-in")))
	o.see("Who are you?")
}

func TestAChangedTokenIsNoOutageButAServerThatIsGoneIs(t *testing.T) {
	o := newOutage(t)
	o.open("")
	o.seeLive()

	o.answerWith(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	o.seeOld("The dashboard's server does not answer")
	o.await(isGrey("#verdict") + ` && document.getElementById("sign-in").hidden`)

	var refused atomic.Int64
	changed := o.dashboard("another-" + token)
	o.answerWith(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { changed.ServeHTTP(w, r); refused.Add(1) }))
	o.seeOld("The admin token has changed")
	// The browser has now forgotten the token. Asking without one must not bring up its prompt.
	before := refused.Load()
	testenv.Eventually(t, "two more refreshes", func() bool { return refused.Load() >= before+2 })
	o.seeIn("#stale", "The admin token has changed")
	o.seeIn("#sign-in", "Sign in again")

	o.url = strings.Replace(o.url, token, "another-"+token, 1)
	o.open("")
	o.seeLive()
}

func TestAPageOpenedWhileTheDatabaseIsDownRecovers(t *testing.T) {
	t.Parallel()
	for page, content := range map[string]string{"": "Unsent events", "audit": "No operator has changed anything"} {
		t.Run("/"+page, func(t *testing.T) {
			o := newOutage(t)
			o.toDatabase.Refuse()
			o.open(page)
			o.seeVerdict("critical", "The database cannot be read")

			o.toDatabase.Heal()
			o.see(content)
			o.seeLive()
		})
	}
}

func TestAnOpenPageGreysItsFiguresWhileTheDatabaseIsDownOrUpdatesAreOff(t *testing.T) {
	o := newOutage(t)
	o.open("")
	o.seeLive()

	o.toDatabase.Refuse()
	o.seeOld("This page cannot be updated")
	o.seeVerdict("critical", "The database cannot be read")
	o.toDatabase.Heal()
	o.seeLive()

	o.do(chromedp.Click(chromedp.CSS("#live")))
	o.seeOld("Live updates are off")
	o.await(isGrey("#verdict"))
}

func TestAHandlersPageShowsItsWorkAndPausesIt(t *testing.T) {
	o := newOutage(t)
	o.do(chromedp.EmulateViewport(360, 740))
	o.publish("orders", hostile, 3)
	o.open("")
	o.follow("handler?name=payment")

	o.seeIn("#routes", "Placed")
	o.seeIn("#instances [data-label=Partitions]", "1")
	o.seeIn("#skipped [data-label=Messages]", "3")
	o.see("<img src=x onerror=alert(1)>")
	o.publish("orders", "Placed", 5)
	o.await(`document.getElementById("rate").value > 0`)

	o.follow("pause")
	o.await(`document.activeElement.name === "reason"`)
	o.do(chromedp.KeyEvent("maintenance\r"))
	o.seeVerdict("warning", "Handler payment is paused")
	o.open("handler?name=payment")
	o.seeIn("#problems", "maintenance")
	o.seeIn("#control", "Resume")

	require.NoError(t, o.stopConsumer())
	o.publish("orders", "Placed", 7)
	o.await(`document.getElementById("lag").value === "7"`)
	o.seeIn("#instances", "No instance")
}
