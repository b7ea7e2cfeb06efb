package browser

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// incident is a database with stuck messages, and a browser on its dashboard. Each
// request goes to the other of two instances, as behind a load balancer.
type incident struct {
	browser
	db  *sql.DB
	cfg config.Config
	url string
	// afterPost, if set, runs between a POST's change and its answer.
	afterPost atomic.Pointer[func(*http.Request)]
}

func newIncident(t *testing.T) *incident {
	t.Parallel()
	in := &incident{db: testenv.Open(t, testenv.DatabaseURL(t)), cfg: config.Config{Logger: testenv.Logger(t)}}
	require.NoError(t, migrations.Up(t.Context(), in.db, in.cfg))
	var instances [2]http.Handler
	for i := range instances {
		a, err := app.New(in.db, in.cfg)
		require.NoError(t, err)
		instances[i] = http.StripPrefix("/ops", a.AdminHandler())
	}
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		instances[requests.Add(1)%2].ServeHTTP(w, r) // a short answer stays in the server's buffer
		if after := in.afterPost.Load(); after != nil && r.Method == http.MethodPost {
			(*after)(r)
		}
	}))
	t.Cleanup(server.Close)
	in.url, in.browser = server.URL+"/ops/", newBrowser(t)
	return in
}

// deadLetters stores n of a handler, m-1 and so on, each with its number in place of a %s in message.
func (in *incident) deadLetters(handler string, n int, message string) {
	testenv.Exec(in.t, in.db, `
		INSERT INTO tailrace.inbox (handler_id, message_id, state, seq, lane, parked_at, attempts, errors, topic, key, payload)
		SELECT tailrace.handler_id($1), 'm-' || seq, 'dead', seq, 2 * seq + 1, now(), 1,
			jsonb_build_array(jsonb_build_object('at', now(), 'error', format($3, seq))), 'orders', ('k-' || seq)::bytea, 'body'
		FROM (SELECT nextval('tailrace.inbox_seq') AS seq FROM generate_series(1, $2::integer)) numbers`, handler, n, message)
}

// serve runs a forwarder and a handler of orders, and returns what publishes one and gives its id.
func (in *incident) serve(handle func(order) error) (place func(order) string) {
	kafka, cfg := testenv.FakeKafka(in.t), in.cfg
	kafka.CreateTopic(in.t, "orders", 1)
	cfg.Kafka.Brokers = kafka.Addrs
	a, err := app.New(in.db, cfg)
	require.NoError(in.t, err)
	a.Handle("stock", app.On(placed, func(_ context.Context, _ *app.Tx, o order) error { return handle(o) }))
	testenv.Background(in.t, a.Run)
	return func(o order) string {
		event := placed.New(o)
		require.NoError(in.t, a.InTx(in.t.Context(), func(tx *app.Tx) error { return tx.Publish(in.t.Context(), event) }))
		return event.ID
	}
}

func (in *incident) open(page string) {
	in.t.Helper()
	in.do(chromedp.Navigate(in.url + page))
}

// press clicks the link or the button with this text, and waits for the next page.
func (in *incident) press(text string) {
	in.t.Helper()
	in.leaveBy(`[...document.querySelectorAll("main a, main button")].find((e) => e.textContent.trim() === ` + strconv.Quote(text) + `).click()`)
}

// leaveBy runs a script that loads another page, or the same one again, and waits for that.
func (in *incident) leaveBy(script string) {
	in.t.Helper()
	in.do(chromedp.Evaluate[chromedp.Void](`document.left = true; addEventListener("pageshow", () => delete document.left); ` + script + `; undefined`))
	in.await(`!document.left`)
}

func (in *incident) fill(field, value string) {
	in.t.Helper()
	in.do(chromedp.SetValue(chromedp.CSS(`main [name=`+field+`]`), value))
}

// confirm gives a reason, and presses the button.
func (in *incident) confirm(button string) {
	in.t.Helper()
	in.fill("reason", "the ticket says so")
	in.press(button)
}

func (in *incident) count(state string) int {
	return testenv.Value[int](in.t, in.db, `SELECT count(*) FROM tailrace.inbox WHERE state = $1`, state)
}

// seeNoGreen is for a result that is not all that was asked for.
func (in *incident) seeNoGreen() {
	in.t.Helper()
	in.await(`!document.querySelector(".narrow .notice.good")`)
}
