package migrations_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

var benchRows = flag.Int("rows", 100_000, "rows of the inbox, and of history, for BenchmarkUpgrade")

// BenchmarkUpgrade reports the longest transaction of each kind of writer while
// migrations.Up upgrades a durable server. Autovacuum is at work on the inbox, as it
// often is on a large one. The tables are loaded anew for each run, so use -benchtime 1x.
func BenchmarkUpgrade(b *testing.B) {
	cfg := config.Config{Logger: testenv.Logger(b)}
	box, err := outbox.New(cfg)
	require.NoError(b, err)
	placed := outbox.Define[int]("orders", "OrderPlaced")
	writers := map[string]func(context.Context, *sql.Tx) error{
		"go-publisher": func(ctx context.Context, tx *sql.Tx) error { return box.Publish(ctx, tx, placed.New(1)) },
		"sql-publisher": func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, publish)
			return err
		},
		// These are the statements of a handler of the first release.
		"handler": func(ctx context.Context, tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, `SELECT tailrace.inbox_claim(1, ARRAY[$1], '{0}', 35000)`, rand.Text()); err != nil {
				return err
			}
			return box.Publish(ctx, tx, placed.New(1))
		},
	}

	longest := map[string]*time.Duration{}
	for name := range writers {
		longest[name] = new(time.Duration)
	}
	for b.Loop() {
		b.StopTimer()
		db := loadedServer(b)
		running, stop := context.WithCancel(b.Context())
		load, running := errgroup.WithContext(running)
		var started atomic.Int32
		for name, write := range writers {
			load.Go(func() error {
				for n := 0; wait.Sleep(running, time.Millisecond); n++ {
					took, err := timeTx(b.Context(), db, write)
					if err != nil {
						return fmt.Errorf("%s: %w", name, err)
					}
					if n == 0 {
						started.Add(1) // the first also connects
					} else {
						*longest[name] = max(*longest[name], took)
					}
				}
				return nil
			})
		}
		testenv.Eventually(b, "the writers", func() bool { return int(started.Load()) == len(writers) || running.Err() != nil })

		b.StartTimer()
		err := migrations.Up(b.Context(), db, cfg)
		stop()
		require.NoError(b, load.Wait())
		require.NoError(b, err)
	}
	for name, took := range longest {
		b.ReportMetric(took.Seconds()*1000, name+"-max-ms")
	}
}

func loadedServer(b *testing.B) *sql.DB {
	server := testenv.Postgres(b, map[string]string{"autovacuum": "off", "autovacuum_naptime": "1s", "max_wal_size": "4GB"})
	db := testenv.Open(b, server.URL("postgres"))
	db.SetMaxIdleConns(8)
	firstVersion(b, db, *benchRows)
	testenv.Exec(b, db, `CHECKPOINT`)
	// So slow that it is still at work, whatever the size.
	testenv.Exec(b, db, `ALTER TABLE tailrace.inbox SET (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 10)`)
	testenv.Exec(b, db, `ALTER SYSTEM SET autovacuum = on`)
	testenv.Exec(b, db, `SELECT pg_reload_conf()`)
	testenv.Until(b, db, `SELECT EXISTS (SELECT FROM pg_stat_progress_vacuum WHERE relid = 'tailrace.inbox'::regclass)`)
	return db
}

func timeTx(ctx context.Context, db *sql.DB, write func(context.Context, *sql.Tx) error) (time.Duration, error) {
	start := time.Now()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback()
	if err = write(ctx, tx); err == nil {
		err = tx.Commit()
	}
	return time.Since(start), err
}
