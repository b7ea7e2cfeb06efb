// Package cdc is the source "cdc": it hears of commits to the outbox from
// PostgreSQL's log, by logical replication. An event from any process is then
// sent at once, and an idle outbox is not polled.
//
// Pass [New] to app.WithCDC, and set TAILRACE_SOURCE=cdc. The server needs
// wal_level=logical, and the role the right to replicate.
//
// The stream only wakes the forwarder's reader, which takes the events from the
// table as it does when it polls. So the slot is temporary, a stopped forwarder
// retains no WAL, and trouble with the stream means polling, never loss.
package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/store"
)

// watcher makes its connections and slots within each call of Watch.
type watcher struct {
	conn    *pgconn.Config
	setting string // the one that conn came from
	schema  string
	timeout time.Duration
}

// New returns the watcher of cfg's outbox, for app.WithCDC or
// [forwarder.WithWatcher]. It does not connect.
func New(cfg config.Config) (forwarder.Watcher, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	w := &watcher{setting: "TAILRACE_DATABASE_URL", schema: cfg.Schema, timeout: cfg.CDC.Timeout}
	if cfg.CDC.DatabaseURL != "" {
		w.setting = "TAILRACE_CDC_DATABASE_URL"
	}
	databaseURL := cmp.Or(cfg.CDC.DatabaseURL, cfg.DatabaseURL)
	if databaseURL == "" {
		return nil, errors.New("the source cdc makes a connection of its own: " +
			"set TAILRACE_DATABASE_URL (Config.DatabaseURL) or TAILRACE_CDC_DATABASE_URL (Config.CDC.DatabaseURL)")
	}
	if w.conn, err = streamConfig(databaseURL); err != nil {
		return nil, fmt.Errorf("%s is not valid: %w", w.setting, err)
	}
	return w, nil
}

// streamConfig leads a replication connection where the pool would go, as safely.
func streamConfig(databaseURL string) (*pgconn.Config, error) {
	pool, err := store.ParseURL(databaseURL)
	if err != nil {
		return nil, err
	}
	// With no sslmode the pool insists on TLS, and checks the certificate if it has
	// an sslrootcert. pgconn would check nothing, and fall back to plain text.
	if pool.SSLMode == "" {
		databaseURL = requiringTLS(databaseURL)
	}
	conn, err := pgconn.ParseConfig(databaseURL)
	if err != nil { // its text can quote the password
		return nil, errors.New("check that its certificate files can be read, and that special characters are percent-encoded")
	}
	// pgconn passes on all that it does not know, and the server would refuse the
	// settings that are meant for lib/pq, or for pgx and its pool.
	maps.DeleteFunc(conn.RuntimeParams, func(name, _ string) bool {
		_, forServer := pool.Runtime[name]
		return !forServer && name != "options" || strings.HasPrefix(name, "pool_") ||
			name == "default_query_exec_mode" || strings.HasSuffix(name, "_cache_capacity")
	})
	conn.RuntimeParams["replication"] = "database"
	// Never the URL's own name, which synchronous_standby_names might list.
	conn.RuntimeParams["application_name"] = "tailrace cdc"
	return conn, nil
}

func requiringTLS(databaseURL string) string {
	const mode = "sslmode=require"
	if !strings.HasPrefix(databaseURL, "postgres://") && !strings.HasPrefix(databaseURL, "postgresql://") {
		return mode + " " + databaseURL
	}
	address, query, _ := strings.Cut(databaseURL, "?")
	return strings.TrimSuffix(address+"?"+mode+"&"+query, "&")
}

// Watch implements [forwarder.Watcher].
func (w *watcher) Watch(ctx context.Context, started, committed func()) error {
	conn, err := w.open(ctx, w.timeout)
	if err != nil {
		return err
	}
	started()
	for {
		if conn, err = w.listenUntilReplaced(ctx, conn, committed); err != nil {
			return err
		}
		committed() // for what the old stream had yet to tell
	}
}

// listenUntilReplaced listens on conn until its slot retains too much, and another
// stream has started. It closes conn, and returns the other.
func (w *watcher) listenUntilReplaced(ctx context.Context, conn *pgconn.PgConn, committed func()) (next *pgconn.PgConn, err error) {
	defer hangUp(ctx, conn)
	listening, stop := context.WithCancelCause(ctx)
	var opening sync.WaitGroup
	err = w.listen(listening, conn, committed, sync.OnceFunc(func() {
		opening.Go(func() {
			// The old stream works meanwhile, so the new slot can wait for long transactions.
			var err error
			next, err = w.open(listening, time.Hour)
			stop(err)
		})
	}))
	stop(err)
	opening.Wait()
	if next != nil {
		return next, nil
	}
	return nil, context.Cause(listening)
}

// hangUp ends the session, and with it the slot. If a statement was cut short,
// pgconn is cancelling it in the background; a process that exited before that
// would leave the server waiting, with the slot.
func hangUp(ctx context.Context, conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed even if the goodbye fails
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
		_ = conn.Conn().Close()
	}
}
