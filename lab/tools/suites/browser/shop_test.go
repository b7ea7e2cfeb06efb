// Package browser tests the dashboard in Chromium.
package browser

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// hostile would run a script on a page, clear a terminal and reverse the text.
const hostile = `"><img src=x onerror=alert(1)>` + "\x1b[2J\u009b2J\u202e"

const token = "a-token-for-the-browser-test"

type order struct{ ID, Note string }

var placed = outbox.Define("orders", "Placed", outbox.KeyedBy("order", func(o order) string { return o.ID }))

// shop is a running service whose handler fails until it is fixed.
type shop struct {
	app   *app.App
	url   string // of the dashboard, under a prefix and with credentials
	fixed atomic.Bool
	db    *sql.DB
}

func newShop(t *testing.T) *shop {
	kafka, db := testenv.FakeKafka(t), testenv.Open(t, testenv.DatabaseURL(t))
	kafka.CreateTopic(t, "orders", 1)
	cfg := config.Config{Kafka: config.Kafka{Brokers: kafka.Addrs}, Admin: config.Admin{Token: token}, Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	s := &shop{app: a, db: db}
	a.Handle("stock", app.On(placed, func(_ context.Context, _ *app.Tx, o order) error {
		if !s.fixed.Load() {
			return middleware.Permanent(errors.New("no such product: " + o.Note))
		}
		return nil
	}))
	testenv.Background(t, a.Run)

	server := httptest.NewServer(http.StripPrefix("/ops", a.AdminHandler()))
	t.Cleanup(server.Close)
	s.url = strings.Replace(server.URL, "//", "//support:"+token+"@", 1) + "/ops/"
	return s
}

func (s *shop) place(t *testing.T, o order) {
	require.NoError(t, s.app.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), placed.New(o)) }))
}
