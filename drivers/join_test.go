package drivers_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/drivers/gormtx"
	"github.com/tailrace-go/tailrace/drivers/pgxtx"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
)

func newApp(t *testing.T, db *sql.DB, cfg config.Config) *app.App {
	t.Helper()
	if cfg.Logger == nil {
		cfg.Logger = testenv.Logger(t)
	}
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	return a
}

func TestHandlerWritesCommitAndRollBackWithTheInbox(t *testing.T) {
	t.Parallel()
	for name, handle := range map[string]func(*testing.T, shop, config.Config) *app.App{
		"pgx": func(t *testing.T, s shop, cfg config.Config) *app.App {
			db := stdlib.OpenDBFromPool(openPgxPool(t, s.url+"&pool_max_conns=10"))
			t.Cleanup(func() { _ = db.Close() })
			a := newApp(t, db, cfg)
			handleWithPgx(a)
			return a
		},
		"GORM beside lib/pq": func(t *testing.T, s shop, cfg config.Config) *app.App {
			a := newApp(t, s.db, cfg)
			handleWithGORM(a, openGORM(t, s.url, gorm.Config{}))
			return a
		},
		"GORM with PrepareStmt, on its own pool": func(t *testing.T, s shop, cfg config.Config) *app.App {
			db := openGORM(t, s.url, gorm.Config{PrepareStmt: true})
			pool, err := db.DB()
			require.NoError(t, err)
			a := newApp(t, pool, cfg)
			handleWithGORM(a, db)
			return a
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, kafka := newShop(t), testenv.FakeKafka(t)
			kafka.CreateTopic(t, Placed.Topic(), 1)
			kafka.CreateTopic(t, Shipped.Topic(), 1)
			// This fails a handler after its own write has succeeded.
			testenv.Exec(t, s.db, `ALTER TABLE tailrace.outbox_events ADD CHECK (event_type <> 'Shipped' OR aggregate_id <> 'doomed')`)
			a := handle(t, s, config.Config{
				Kafka:   config.Kafka{Brokers: kafka.Addrs},
				Handler: config.Handler{Retry: config.Retry{QuickAttempts: 1, MaxAttempts: 1}},
			})
			twice := Placed.New(Order{ID: "twice"})
			require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error {
				return tx.Publish(t.Context(), twice, Placed.New(Order{ID: "doomed"}), twice, Placed.New(Order{ID: "last"}))
			}))
			stop := testenv.Background(t, a.Run)
			testenv.Until(t, s.db, `SELECT count(*) = 3 FROM tailrace.inbox`)
			require.NoError(t, stop())

			require.Equal(t, "applied applied dead", s.list(t, `SELECT state FROM tailrace.inbox`))
			require.Equal(t, "last twice", s.list(t, `SELECT order_id FROM shipments`))
			require.Equal(t, "last twice", s.list(t, `SELECT aggregate_id FROM tailrace.events WHERE event_type = 'Shipped'`))
		})
	}
}

func TestWatermillHandlerJoinsThroughTheMiddleware(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	db := openGORM(t, s.url, gorm.Config{})
	inbox, err := middleware.NewInbox(openPgxSQL(t, s.url), config.Config{Logger: testenv.Logger(t)}, middleware.Handler{Name: "shipping"})
	require.NoError(t, err)
	var outcome error
	handler := inbox.Dedup(func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		require.NoError(t, gormtx.Join(ctx, db, middleware.Tx(ctx)).Create(&Shipment{"GORM"}).Error)
		return nil, pgxtx.Join(ctx, middleware.Conn(ctx), func(tx pgx.Tx) error {
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"shipments"}, []string{"order_id"}, pgx.CopyFromRows([][]any{{"pgx"}}))
			return errors.Join(err, outcome)
		})
	})
	for _, outcome = range []error{errors.New("failed"), nil} {
		_, err = handler(message.NewMessage("1", nil))
		require.ErrorIs(t, err, outcome)
	}
	require.Equal(t, "GORM pgx", s.list(t, `SELECT order_id FROM shipments`))
	// The pool is as it was.
	require.NoError(t, db.Create(&Order{"later"}).Error)
}

func TestJoinedPgxCodeCannotEndTheTransactionOrOutliveIt(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	a := newApp(t, openPgxSQL(t, s.url), config.Config{})
	inTx := func(fn func(pgx.Tx) error) error {
		return a.InTx(ctx, func(tx *app.Tx) error { return pgxtx.Join(ctx, tx.Conn(), fn) })
	}
	write := func(tx pgx.Tx, id string) {
		_, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1)`, id)
		require.NoError(t, err)
		require.NoError(t, a.Publish(ctx, pgxtx.Of(tx), Placed.New(Order{ID: id})))
	}

	require.ErrorContains(t, inTx(func(tx pgx.Tx) error { write(tx, "committed"); return tx.Commit(ctx) }), "Tailrace's to end")
	require.PanicsWithValue(t, "boom", func() { _ = inTx(func(tx pgx.Tx) error { write(tx, "panicked"); panic("boom") }) })
	require.NoError(t, inTx(func(tx pgx.Tx) error {
		write(tx, "kept")
		require.Error(t, tx.Rollback(ctx))
		savepoint, err := tx.Begin(ctx)
		require.NoError(t, err)
		write(savepoint, "undone")
		return savepoint.Rollback(ctx)
	}))

	reached := func(pgx.Tx) error { return errors.New("reached") }
	require.Error(t, a.InTx(ctx, func(tx *app.Tx) error {
		require.NoError(t, tx.Tx.Rollback()) // as database/sql does at a timeout
		require.ErrorContains(t, pgxtx.Join(context.Background(), tx.Conn(), reached), "no open transaction")
		return nil
	}))
	require.ErrorContains(t, pgxtx.Join(ctx, middleware.Conn(ctx), reached), "no open transaction")
	require.ErrorContains(t, newApp(t, s.db, config.Config{}).InTx(ctx, func(tx *app.Tx) error {
		return pgxtx.Join(ctx, tx.Conn(), reached)
	}), "stdlib.OpenDBFromPool")

	require.Equal(t, "kept kept", s.list(t, `SELECT id FROM orders UNION ALL SELECT aggregate_id FROM tailrace.events`))
}

func TestAppsTransactionWorksInsideJoin(t *testing.T) {
	t.Parallel()
	s, ctx := newShop(t), t.Context()
	require.NoError(t, newApp(t, openPgxSQL(t, s.url), config.Config{}).InTx(ctx, func(tx *app.Tx) error {
		return pgxtx.Join(ctx, tx.Conn(), func(joined pgx.Tx) error {
			_, nativeErr := joined.Exec(ctx, `INSERT INTO orders VALUES ('pgx')`)
			_, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES ('sql')`)
			return errors.Join(nativeErr, err, tx.Publish(ctx, Placed.New(Order{ID: "event"})))
		})
	}))
	require.Equal(t, "event pgx sql", s.list(t, `SELECT id FROM orders UNION ALL SELECT aggregate_id FROM tailrace.events`))
}

func TestCancelledTransactionEndsWhileJoinedCodeGoesOnAndTakesNoLaterWrite(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.Error(t, newApp(t, openPgxSQL(t, s.url), config.Config{}).InTx(ctx, func(tx *app.Tx) error {
		return pgxtx.Join(ctx, tx.Conn(), func(joined pgx.Tx) error {
			_, err := joined.Exec(ctx, `INSERT INTO orders VALUES ('before')`)
			require.NoError(t, err)
			cancel()
			testenv.Until(t, s.db, `SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`)
			_, err = joined.Exec(t.Context(), `INSERT INTO orders VALUES ('after')`)
			require.Error(t, err)
			return nil
		})
	}))
	require.Zero(t, testenv.Value[int](t, s.db, `SELECT count(*) FROM orders`))
}
