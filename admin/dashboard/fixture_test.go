package dashboard_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// hostile would run a script on a page, clear a terminal and turn the text round.
const hostile = `"><img src=x onerror=alert(1)>` + "\x1b[2J\u009b2J\u202e"

type order struct{ ID, Note string }

var placed = outbox.Define("orders", "Placed", outbox.KeyedBy("order", func(o order) string { return o.ID }))

// shop is a running service whose handler fails until it is fixed. Its admin
// handler is mounted under a prefix.
type shop struct {
	app   *app.App
	db    *sql.DB
	url   string
	fixed atomic.Bool
}

func newShop(t *testing.T, settings config.Admin) *shop {
	t.Helper()
	kafka := testenv.FakeKafka(t)
	kafka.CreateTopic(t, "orders", 1, "max.message.bytes=5000")
	cfg := config.Config{Kafka: config.Kafka{Brokers: kafka.Addrs}, Admin: settings, Logger: testenv.Logger(t)}
	s := &shop{db: testenv.Open(t, testenv.DatabaseURL(t))}
	require.NoError(t, migrations.Up(t.Context(), s.db, cfg))
	var err error
	s.app, err = app.New(s.db, cfg)
	require.NoError(t, err)
	s.app.Handle("stock", app.On(placed, func(_ context.Context, _ *app.Tx, o order) error {
		if s.fixed.Load() {
			return nil
		}
		return middleware.Permanent(errors.New("no such product: " + o.Note))
	}))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, s.app.Run(t.Context())) })
	t.Cleanup(running.Wait)

	server := httptest.NewServer(http.StripPrefix("/ops", s.app.AdminHandler()))
	t.Cleanup(server.Close)
	s.url = server.URL + "/ops/"
	return s
}

// place publishes an event for each order, and returns their ids.
func (s *shop) place(t *testing.T, orders ...order) (ids []string) {
	t.Helper()
	for _, o := range orders {
		event := placed.New(o)
		ids = append(ids, event.ID)
		require.NoError(t, s.app.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), event) }))
	}
	return ids
}

// await waits for so many failed events, dead letters and held messages.
func (s *shop) await(t *testing.T, failed, dead, held int64) {
	t.Helper()
	testenv.Eventually(t, "the shop to settle", func() bool {
		status := ask[admin.Status](t, s, "GET api/status", "")
		return status.Failed == failed && status.Dead == dead && status.Held == held && status.Parked == 0
	})
}

// call makes a request such as "GET api/status". A body that is not JSON is a form.
func (s *shop) call(t *testing.T, request, body string) (status int, answer string) {
	t.Helper()
	response, answer := s.do(t, request, body)
	return response.StatusCode, answer
}

// confirm opens a change's page and submits its form, and returns the page that follows.
func (s *shop) confirm(t *testing.T, address, form string) string {
	t.Helper()
	response, page := s.do(t, "GET "+address, "")
	preview := regexp.MustCompile(`name="preview" value="([^"]+)"`).FindStringSubmatch(page)
	require.NotNil(t, preview, page)
	status, page := s.call(t, "POST "+strings.TrimPrefix(response.Request.URL.String(), s.url), form+"&preview="+preview[1])
	require.Equal(t, http.StatusOK, status, page)
	return page
}

// answered is a response whose body has been read.
type answered struct{ http.Response }

func (s *shop) do(t *testing.T, request, body string) (answered, string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(t, err)
	if !strings.HasPrefix(body, "{") {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return answered{*response}, string(content)
}

func ask[T any](t *testing.T, s *shop, request, body string) (value T) {
	t.Helper()
	status, answer := s.call(t, request, body)
	require.Equal(t, http.StatusOK, status, answer)
	require.NoError(t, json.Unmarshal([]byte(answer), &value))
	return value
}
