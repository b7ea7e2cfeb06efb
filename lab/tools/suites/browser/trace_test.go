package browser

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

type member struct {
	ID    string
	Round int
}

var (
	joined   = outbox.Define("users", "UserJoined", outbox.KeyedBy("user", func(m member) string { return m.ID }))
	billed   = outbox.Define("invoices", "InvoiceSent", outbox.KeyedBy("invoice", func(m member) string { return m.ID }))
	reminded = outbox.Define("reminders", "Reminded", outbox.KeyedBy("reminder", func(m member) string { return m.ID }))
)

// traced is one of several running services, each with a database of its own.
type traced struct {
	*app.App
	db  *sql.DB
	cfg config.Config
	url string
}

func newTraced(t *testing.T, kafka *testenv.Broker, name, peers string, handle func(*app.App)) traced {
	s := traced{cfg: config.Config{
		Service: name, DatabaseURL: testenv.DatabaseURL(t), Kafka: config.Kafka{Brokers: kafka.Addrs},
		Admin: config.Admin{Token: token, Peers: peers}, Logger: testenv.Logger(t),
	}}
	s.db = testenv.Open(t, s.cfg.DatabaseURL)
	require.NoError(t, migrations.Up(t.Context(), s.db, s.cfg))
	var err error
	s.App, err = app.New(s.db, s.cfg)
	require.NoError(t, err)
	handle(s.App)
	testenv.Background(t, s.Run)
	server := httptest.NewServer(s.AdminHandler())
	t.Cleanup(server.Close)
	s.url = strings.Replace(server.URL, "//", "//support:"+token+"@", 1) + "/"
	return s
}

func TestWhatHappenedToAUserIsAnsweredAcrossServices(t *testing.T) {
	t.Parallel()
	kafka := testenv.FakeKafka(t)
	for _, topic := range []string{"users", "invoices", "reminders"} {
		kafka.CreateTopic(t, topic, 1)
	}
	// User 7's invoice and its reminders go to a depth of 35. Most of the chain is in one
	// service, since a page has only so much time for going back and forth.
	billing := newTraced(t, kafka, "billing", "", func(a *app.App) {
		bill := func(ctx context.Context, tx *app.Tx, m member) error {
			return tx.Publish(ctx, billed.New(member{"42", m.Round + 1}))
		}
		remindAgain := func(ctx context.Context, tx *app.Tx, m member) error {
			if m.Round == 34 {
				return bill(ctx, tx, m)
			}
			return tx.Publish(ctx, reminded.New(member{m.ID, m.Round + 1}))
		}
		a.Handle("bill", app.On(reminded, remindAgain), app.On(joined, func(ctx context.Context, tx *app.Tx, m member) error {
			if m.ID != "7" {
				return nil
			}
			return bill(ctx, tx, m)
		}))
	})
	mail := newTraced(t, kafka, "mail", "", func(a *app.App) {
		a.Handle("remind", app.On(billed, func(ctx context.Context, tx *app.Tx, m member) error {
			if m.Round == 35 {
				return nil
			}
			return tx.Publish(ctx, reminded.New(member{hostile, m.Round + 1}))
		}))
	})
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, hostile, http.StatusBadGateway) }))
	t.Cleanup(down.Close)
	accounts := newTraced(t, kafka, "accounts", fmt.Sprintf("billing=%s,mail=%s,search=%s", billing.url, mail.cfg.DatabaseURL, down.URL), func(*app.App) {})
	require.NoError(t, accounts.InTx(t.Context(), func(tx *app.Tx) error {
		return tx.Publish(t.Context(), joined.New(member{ID: "7"}), joined.New(member{ID: "44"}),
			joined.New(member{ID: "42"}).WithHeader("correlation_id", "signup-9"))
	}))
	testenv.Until(t, mail.db, `SELECT count(*) = 2 FROM tailrace.inbox`)
	testenv.Until(t, billing.db, `SELECT count(*) = 36 AND NOT EXISTS (TABLE tailrace.outbox_events) FROM tailrace.inbox`)
	ops, err := admin.New(accounts.db, accounts.cfg)
	require.NoError(t, err)
	testenv.Until(t, accounts.db, `SELECT NOT EXISTS (TABLE tailrace.outbox_events)`)
	_, err = ops.Resend(t.Context(), admin.HistoryFilter{Key: "42"}, admin.Change{Actor: "support"})
	require.NoError(t, err)
	testenv.Until(t, accounts.db, `SELECT count(*) = 4 FROM tailrace.outbox_history`)

	b := newBrowser(t)
	b.do(chromedp.EmulateViewport(360, 740))
	search := func(s traced, typed string, words ...string) {
		t.Helper()
		b.do(chromedp.Navigate(s.url + "trace?id=" + url.QueryEscape(typed)))
		for _, w := range words {
			b.see(w)
		}
	}
	cards := func(selector string, n int) {
		b.await(fmt.Sprintf(`document.querySelectorAll(".chain %s").length === %d`, selector, n))
	}

	search(billing, "44", "UserJoined", "on users", "Finished: it ended when bill applied UserJoined")
	search(billing, "45", "Found no event or message", "no other service was asked")
	search(accounts, "signup-9,", "it was read as signup-9", "bill in billing: applied")
	cards("article", 1)

	search(accounts, "42", "Several aggregates have this key", "search did not answer: it answered with status 502")
	b.follow("trace?id=user")
	b.see("Trace of user:42")
	cards("article", 1)
	b.see("Published to partition 0, offset 2")
	b.see("correlation id signup-9")
	b.see("Published again to partition 0, offset 3")

	search(accounts, "user:7.", "The trace has 36 events in 3 services", "Created by mail", "Depth 35, caused by Reminded", "<img src=x")
	cards(".match", 1)
	cards(`a[href='trace?id=invoice%3a42']`, 2)
	b.await(`!document.querySelector(".chain").innerText.includes("correlation id")`)
	b.await(`document.querySelector("#event-0 .match") && document.querySelector("#event-35 article").offsetWidth > 0.75 * innerWidth`)
	b.await(`!document.documentElement.outerHTML.includes("` + token + `")`)

	b.follow("map")
	b.see("remind in mail InvoiceSent")
	b.see("search did not answer")
	b.do(chromedp.EmulateViewport(1280, 800))
	b.await(`[...document.querySelectorAll(".drawing g > title")].map(t => t.textContent).join() ===
		"accounts,billing,mail,users,invoices,reminders,bill in billing,remind in mail" && document.querySelectorAll(".drawing path").length === 7`)
}
