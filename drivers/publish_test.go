package drivers_test

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/drivers/gormtx"
	"github.com/tailrace-go/tailrace/drivers/pgxtx"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) {
	// The cache of PrepareStmt starts a goroutine that nothing can stop.
	testenv.Main(m, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}

const simpleProtocol = "&default_query_exec_mode=simple_protocol"

// shop is a migrated database with the examples' tables.
type shop struct {
	url string
	db  *sql.DB
	box *outbox.Outbox
}

func newShop(t *testing.T) shop {
	t.Helper()
	s := shop{url: testenv.DatabaseURL(t)}
	s.db = testenv.Open(t, s.url)
	require.NoError(t, migrations.Up(t.Context(), s.db, config.Config{Logger: testenv.Logger(t)}))
	testenv.Exec(t, s.db, `CREATE TABLE orders (id text PRIMARY KEY CHECK (id <> 'bad')); CREATE TABLE shipments (order_id text)`)
	var err error
	s.box, err = outbox.New(config.Config{})
	require.NoError(t, err)
	return s
}

// list joins the one column of a query's rows, sorted.
func (s shop) list(t *testing.T, query string) string {
	t.Helper()
	return testenv.Value[string](t, s.db, `SELECT coalesce(string_agg(v, ' ' ORDER BY v COLLATE "C"), '') FROM (`+query+`) q(v)`)
}

func openPgxSQL(t *testing.T, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func openPgxPool(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), url)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func openGORM(t *testing.T, url string, cfg gorm.Config) *gorm.DB {
	t.Helper()
	cfg.Logger = logger.Discard
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: openPgxSQL(t, url)}), &cfg)
	require.NoError(t, err)
	return db
}

func TestEventCommitsAndRollsBackWithTheCallersTransaction(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]func(*testing.T, shop, Order) error{
		"lib/pq": func(t *testing.T, s shop, o Order) error { return placeWithSQL(t.Context(), s.db, s.box, o) },
		"sqlx": func(t *testing.T, s shop, o Order) error {
			return placeWithSqlx(t.Context(), sqlx.NewDb(s.db, "postgres"), s.box, o)
		},
		"pgx stdlib": func(t *testing.T, s shop, o Order) error {
			return placeWithSQL(t.Context(), openPgxSQL(t, s.url), s.box, o)
		},
		"pgx": func(t *testing.T, s shop, o Order) error {
			return placeWithPgx(t.Context(), openPgxPool(t, s.url), s.box, o)
		},
		"pgx in simple protocol": func(t *testing.T, s shop, o Order) error {
			return placeWithPgx(t.Context(), openPgxPool(t, s.url+simpleProtocol), s.box, o)
		},
		"GORM": func(t *testing.T, s shop, o Order) error {
			return placeWithGORM(t.Context(), openGORM(t, s.url, gorm.Config{}), s.box, o)
		},
		"GORM with PrepareStmt": func(t *testing.T, s shop, o Order) error {
			return placeWithGORM(t.Context(), openGORM(t, s.url, gorm.Config{PrepareStmt: true}), s.box, o)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			const awkward = `o'1$2?@x\`
			require.NoError(t, place(t, s, Order{ID: awkward}))
			// The examples publish first, so this event is stored and then rolled back.
			require.ErrorContains(t, place(t, s, Order{ID: "bad"}), "orders_id_check")

			require.Equal(t, awkward, s.list(t, `SELECT id FROM orders`))
			require.Equal(t, awkward, s.list(t, `SELECT aggregate_id FROM tailrace.events`))
			require.Equal(t, `{"ID":"o'1$2?@x\\"}`, s.list(t, `SELECT convert_from(payload, 'UTF8') FROM tailrace.events`))
		})
	}
}

func TestPoolsDoNotCompile(t *testing.T) {
	t.Parallel()
	takes := func(fn any, position int, arg any) bool {
		return reflect.TypeOf(arg).AssignableTo(reflect.TypeOf(fn).In(position))
	}
	publish := new(outbox.Outbox).Publish
	require.True(t, takes(publish, 1, new(sqlx.Tx)))
	// GORM's tx.DB() is a *sql.DB.
	for _, pool := range []any{new(sql.DB), new(sql.Conn), new(sqlx.DB), new(pgxpool.Pool), new(pgxpool.Conn), new(pgx.Conn), new(gorm.DB), new(gorm.PreparedStmtDB)} {
		require.False(t, takes(publish, 1, pool), "Publish takes a %T", pool)
		require.False(t, takes(pgxtx.Of, 0, pool), "pgxtx.Of takes a %T", pool)
		require.False(t, takes(gormtx.Join, 2, pool), "gormtx.Join takes a %T", pool)
	}
}

func TestWhatIsNoOpenTransactionIsRefused(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	db := openGORM(t, s.url, gorm.Config{})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	dryRun := db.Begin().Session(&gorm.Session{DryRun: true})
	for name, tx := range map[string]outbox.Tx{
		"a pool":                  gormtx.Of(db),
		"a session":               gormtx.Of(db.WithContext(t.Context()).Table("orders")),
		"a pool with PrepareStmt": gormtx.Of(openGORM(t, s.url, gorm.Config{PrepareStmt: true})),
		"a dry run":               gormtx.Of(dryRun),
		"nil for GORM":            gormtx.Of(nil),
		"nil for pgx":             pgxtx.Of(nil),
	} {
		require.ErrorIs(t, s.box.Publish(t.Context(), tx, Placed.New(Order{ID: "1"})), outbox.ErrRefused, name)
	}
	err := s.box.Publish(t.Context(), gormtx.Of(db.WithContext(cancelled).Begin()), Placed.New(Order{ID: "1"}))
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, outbox.ErrRefused, "a failed session may pass, so it must make no dead letter")
	require.NoError(t, dryRun.Commit().Error)
	require.Empty(t, s.list(t, `SELECT id FROM tailrace.events`))
}

// hookedOrder publishes from a hook.
type hookedOrder struct {
	ID  string
	box *outbox.Outbox
}

func (hookedOrder) TableName() string { return "orders" }

func (o *hookedOrder) BeforeCreate(tx *gorm.DB) error {
	return o.box.Publish(tx.Statement.Context, gormtx.Of(tx), Placed.New(Order{ID: o.ID}))
}

func TestGORMHookPublishesInTheTransactionOfItsWrite(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	db := openGORM(t, s.url, gorm.Config{PrepareStmt: true})
	require.NoError(t, db.Create(&hookedOrder{"good", s.box}).Error)
	require.ErrorContains(t, db.Create(&hookedOrder{"bad", s.box}).Error, "orders_id_check")
	require.ErrorIs(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&hookedOrder{"loose", s.box}).Error, outbox.ErrRefused)

	require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
		undone := errors.New("undone")
		require.ErrorIs(t, tx.Transaction(func(nested *gorm.DB) error {
			return errors.Join(nested.Create(&hookedOrder{"nested", s.box}).Error, undone)
		}), undone)
		return nil
	}))
	require.Equal(t, "good", s.list(t, `SELECT aggregate_id FROM tailrace.events`))
}
