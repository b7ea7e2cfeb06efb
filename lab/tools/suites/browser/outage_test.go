package browser

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
)

// outage is a forwarder, a consumer and a dashboard that can each fail alone, and a browser.
type outage struct {
	browser
	db                  *sql.DB
	cfg                 config.Config
	kafka               *testenv.Broker
	toKafka, toDatabase *servers.Proxy // the second is the dashboard's alone
	dashboardDB         *sql.DB
	url                 string
	front               atomic.Pointer[http.Handler]
	paymentsFail        atomic.Bool
	stopConsumer        func() error
}

func newOutage(t *testing.T) *outage {
	t.Parallel()
	databaseURL := testenv.DatabaseURL(t)
	o := &outage{db: testenv.Open(t, databaseURL), browser: newBrowser(t)}
	o.kafka, o.toKafka = testenv.ProxiedKafka(t)
	o.kafka.CreateTopic(t, "orders", 1)
	o.toDatabase, databaseURL = testenv.ProxyDatabase(t, databaseURL)
	o.dashboardDB = testenv.Open(t, databaseURL)
	o.cfg = config.Config{Service: "shop", Kafka: config.Kafka{Brokers: o.kafka.Addrs}, Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), o.db, o.cfg))
	testenv.Background(t, o.instance(config.RoleForwarder).Run)
	o.startConsumer()
	testenv.Until(t, o.db, `SELECT EXISTS (SELECT FROM tailrace.handler_topics)`)

	o.answerWith(o.dashboard(token))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*o.front.Load()).ServeHTTP(w, r) }))
	t.Cleanup(server.Close)
	o.url = strings.Replace(server.URL, "//", "//support:"+token+"@", 1) + "/ops/"
	return o
}

func (o *outage) instance(role config.Role) *app.App {
	cfg := o.cfg
	cfg.Roles = []config.Role{role}
	a, err := app.New(o.db, cfg)
	require.NoError(o.t, err)
	return a
}

func (o *outage) startConsumer() {
	a := o.instance(config.RoleConsumer)
	a.Handle("payment", app.On(placed, func(context.Context, *app.Tx, order) error {
		if o.paymentsFail.Load() {
			return middleware.RetryAfter(errors.New("status 503"), time.Hour)
		}
		return nil
	}))
	o.stopConsumer = testenv.Background(o.t, a.Run)
}

func (o *outage) dashboard(token string) http.Handler {
	cfg := o.cfg
	cfg.Admin.Token = token
	a, err := app.New(o.dashboardDB, cfg)
	require.NoError(o.t, err)
	return http.StripPrefix("/ops", a.AdminHandler())
}

// answerWith replaces what the browser talks to.
func (o *outage) answerWith(h http.Handler) { o.front.Store(&h) }

// publish commits n events, each with a key of its own.
func (o *outage) publish(topic, eventType string, n int) {
	testenv.Exec(o.t, o.db, `SELECT tailrace.publish($1, 'order', n::text, $2, jsonb_build_object('ID', n::text)) FROM generate_series(1, $3::integer) n`, topic, eventType, n)
}

func (o *outage) open(page string) {
	o.t.Helper()
	o.do(chromedp.Navigate(o.url + page))
}

// seeIn waits for the words in the visible element that a selector names.
func (o *outage) seeIn(selector, words string) {
	o.t.Helper()
	o.await(`((e) => e?.checkVisibility() && e.innerText.includes(` + strconv.Quote(words) + `))(document.querySelector(` + strconv.Quote(selector) + `))`)
}

// seeVerdict waits for a verdict that is in colour.
func (o *outage) seeVerdict(level, words string) {
	o.t.Helper()
	o.seeIn(`#verdict[data-level=`+level+`]`, words)
	o.await(`!` + isGrey("#verdict"))
}

// seeLive waits for a green verdict over figures that are fresh.
func (o *outage) seeLive() {
	o.t.Helper()
	o.seeVerdict("ok", "")
	o.await(`document.getElementById("stale").hidden && !` + isGrey("main"))
}

// seeOld waits for figures that have lost their colour, and say why and how old they are.
func (o *outage) seeOld(why string) {
	o.t.Helper()
	o.seeIn("#stale", why)
	o.await(`/The figures are [1-9]\d* (s|min) old/.test(document.getElementById("stale").innerText) && ` + isGrey("main"))
}

func isGrey(selector string) string {
	return `getComputedStyle(document.querySelector("` + selector + `")).filter.includes("grayscale(1)")`
}
