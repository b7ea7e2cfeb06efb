package drivers_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/drivers/pgxtx"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
)

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		open     func(t *testing.T, url string) *sql.DB
		pooled   bool
		handling int64
	}{
		"app.Open":                  {open: openWithApp, handling: 4},
		"app.Open behind PgBouncer": {open: openWithApp, handling: 4, pooled: true},
		"pgx":                       {open: func(t *testing.T, url string) *sql.DB { return pgxtx.OpenDB(openPgxPool(t, url)) }, handling: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, ctx, cfg := newShop(t), t.Context(), config.Config{Logger: testenv.Logger(t)}
			url := s.url
			if c.pooled {
				url, _, _ = strings.Cut(testenv.PgBouncer(t, url), "?")
				url += "?sslmode=disable"
			}
			proxy, url := testenv.ProxyDatabase(t, url)
			db := c.open(t, url)
			defer db.Close()
			// fewest leaves out what happens once, such as connecting and preparing.
			fewest := func(work func(id string) error) int64 {
				counts := make([]int64, 8)
				for i := range counts {
					before := proxy.RoundTrips()
					require.NoError(t, work(fmt.Sprintf(`%p-%d '"\$1{schema}`, work, i)))
					counts[i] = proxy.RoundTrips() - before
				}
				return slices.Min(counts)
			}

			require.NoError(t, newApp(t, db, cfg).InTx(ctx, func(tx *app.Tx) error {
				require.EqualValues(t, 1, fewest(func(id string) error { return tx.Publish(ctx, Placed.New(Order{ID: id})) }), "Publish")
				return nil
			}))

			inbox, err := middleware.NewInbox(db, cfg, middleware.Handler{Name: "h"})
			require.NoError(t, err)
			handle := inbox.Dedup(func(msg *message.Message) ([]*message.Message, error) {
				_, err := middleware.Tx(msg.Context()).ExecContext(msg.Context(), `INSERT INTO orders VALUES ($1)`, msg.UUID)
				return nil, err
			})
			require.Equal(t, c.handling, fewest(func(id string) error { _, err := handle(message.NewMessage(id, nil)); return err }), "a transaction")
			require.Equal(t, 8, testenv.Value[int](t, s.db, `SELECT count(*) FROM orders JOIN tailrace.inbox ON message_id = id`))

			call := inbox.DedupAfter(func(msg *message.Message) ([]*message.Message, error) {
				return []*message.Message{Shipped.New(Order{ID: msg.UUID}).Message()}, nil
			})
			require.EqualValues(t, 2, fewest(func(id string) error { _, err := call(message.NewMessage(id, nil)); return err }), "an outside call")
			require.Equal(t, 8, testenv.Value[int](t, s.db, `SELECT count(*) FROM tailrace.events JOIN tailrace.inbox ON message_id = aggregate_id`))
		})
	}
}

func openWithApp(t *testing.T, url string) *sql.DB {
	db, err := app.Open(config.Config{DatabaseURL: url})
	require.NoError(t, err)
	return db
}

func TestUsersStatementsKeepTheirMeaningBesideTailracesOwn(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	db := openWithApp(t, s.url)
	defer db.Close()
	require.NoError(t, newApp(t, db, config.Config{}).InTx(ctx, func(tx *app.Tx) error {
		require.NoError(t, tx.Publish(ctx, Placed.New(Order{ID: "first"})))
		var got string
		require.NoError(t, tx.GetContext(context.Background(), &got, `SELECT ($1::jsonb ->> 'a') || convert_from($2::bytea, 'UTF8')`, []byte(`{"a": "json "}`), `\x41`))
		require.Equal(t, `json \x41`, got)
		return nil
	}))
}
