package cdc

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
)

// The SQLSTATEs that are told apart.
const (
	protocolViolation      = "08P01"
	syntaxError            = "42601"
	tooManyConnections     = "53300"
	notInPrerequisiteState = "55000"
	queryCanceled          = "57014"
)

func (w *watcher) connect(ctx context.Context) (*pgconn.PgConn, error) {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	conn, err := pgconn.ConnectConfig(ctx, w.conn)
	if err != nil {
		return nil, w.explain(err)
	}
	return conn, nil
}

// open returns a connection that streams from a new slot.
func (w *watcher) open(ctx context.Context, slotTimeout time.Duration) (*pgconn.PgConn, error) {
	conn, err := w.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.start(ctx, conn, slotTimeout); err != nil {
		hangUp(ctx, conn)
		return nil, err
	}
	return conn, nil
}

// start checks the server, makes the slot and opens its stream.
func (w *watcher) start(ctx context.Context, conn *pgconn.PgConn, slotTimeout time.Duration) error {
	// Longer, so that the server's own timeout comes first and tells the cause.
	ctx, cancel := context.WithTimeout(ctx, slotTimeout+w.timeout)
	defer cancel()
	// A pooler may hand out an ordinary session, where the slot would outlive us.
	// Only a replication session knows this command.
	if _, err := pglogrepl.IdentifySystem(ctx, conn); err != nil {
		return w.explain(err)
	}
	capture, err := w.check(ctx, conn)
	if err != nil {
		return err
	}
	// A new name each time: the server may not yet have noticed the last session's end.
	slot := "tailrace_cdc_" + strings.ToLower(rand.Text())
	if _, err := conn.Exec(ctx, store.CreateTemporarySlot(slot, slotTimeout.Milliseconds())).ReadAll(); err != nil {
		return w.explain(err)
	}
	err = pglogrepl.StartReplication(ctx, conn, slot, 0, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names '" + capture.Publication + "'"},
	})
	if err != nil {
		return w.explain(err)
	}
	return nil
}

func (w *watcher) check(ctx context.Context, conn *pgconn.PgConn) (capture store.Capture, err error) {
	results, err := conn.Exec(ctx, store.CaptureQuery(string(config.SourceCDC), w.schema)).ReadAll()
	if err != nil {
		return capture, w.explain(err)
	}
	if err := capture.Scan(results[0].Rows[0][0]); err != nil {
		return capture, err
	}
	return capture, capture.Check(w.setting)
}

// explain adds the setting and the fix to an error from starting the stream.
func (w *watcher) explain(err error) error {
	err = fmt.Errorf("start the replication stream at %s: %w", w.setting, err)
	switch store.SQLState(err) {
	case protocolViolation, syntaxError:
		return fmt.Errorf("%w: a pooler seems to be in the way: set TAILRACE_CDC_DATABASE_URL to the server's own address", err)
	case tooManyConnections:
		return fmt.Errorf("%w: raise max_wal_senders, set wal_level = logical if it is not, and restart PostgreSQL", err)
	case queryCanceled:
		return fmt.Errorf("%w: a new slot waits for every open transaction that has written, and one has outlasted "+
			"TAILRACE_CDC_TIMEOUT (%s): find it by backend_xid in pg_stat_activity, or let it end", err, w.timeout)
	}
	return store.ExplainSlot(err, w.conn.User)
}
