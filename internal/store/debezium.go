package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/lib/pq"
)

// Debezium is the record of Debezium's slot.
type Debezium struct{ db *DB }

// Connector is the slot that Debezium is enabled on. The zero value means that it
// is not enabled.
type Connector struct {
	Slot string `db:"slot"`
	// Whole says that the slot's stream has every event in the outbox. Lost is the
	// record that it once had not.
	Whole bool `db:"whole"`
	Lost  bool `db:"lost"`
	// Active says that a connector is reading the slot.
	Active bool `db:"active"`
}

// Connector describes Debezium's slot.
func (d *Debezium) Connector(ctx context.Context) (Connector, error) {
	c, err := get[Connector](ctx, d.db, `SELECT slot, whole, lost, active FROM {schema}.debezium_slot`)
	if errors.Is(err, sql.ErrNoRows) {
		return Connector{}, nil
	}
	return c, err
}

// MarkLost records that the slot's stream is broken, if it still is.
func (d *Debezium) MarkLost(ctx context.Context) error {
	_, err := d.db.exec(ctx, `UPDATE {schema}.debezium d SET lost = true FROM {schema}.debezium_slot s WHERE s.slot = d.slot AND NOT s.whole`)
	return err
}

// Capture describes the server for a source, "cdc" or "debezium".
func (r *Replication) Capture(ctx context.Context, source string) (c Capture, err error) {
	err = r.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.QueryRowContext(ctx, CaptureQuery(source, r.db.schema)).Scan(&c)
	})
	return c, err
}

// CreateSlot makes a lasting slot. It waits for the open transactions that have
// written, for as long as ctx lets it.
func (r *Replication) CreateSlot(ctx context.Context, slot string) error {
	return r.db.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx Tx) error {
		_, err := tx.ExecContext(ctx, `SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, slot)
		return err
	})
}

// trustedReads is the count from which the view debezium_slot tells a slot from a new one by it.
const trustedReads = 100

// Prime takes a new slot's count of transactions read to trustedReads. It confirms nothing.
func (d *Debezium) Prime(ctx context.Context, slot, publication string) error {
	for n := range trustedReads {
		commit := `set_config('synchronous_commit', 'off', true)`
		if n == trustedReads-1 { // only what has been flushed is read
			commit = commitDurably
		}
		if _, err := d.db.exec(ctx, ConnectorHeartbeat+`, `+commit); err != nil {
			return err
		}
	}
	return d.db.InTx(ctx, nil, func(tx Tx) error {
		_, err := tx.ExecContext(ctx, `SELECT count(*) FROM pg_logical_slot_peek_binary_changes($1, NULL, NULL,
			'proto_version', '1', 'publication_names', quote_ident($2))`, slot, publication)
		return err
	})
}

// DropSlot drops this database's slot of that name, if it has one.
func (r *Replication) DropSlot(ctx context.Context, slot string) error {
	_, err := r.db.exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_catalog.pg_replication_slots
		WHERE slot_name = $1 AND database = current_database()`, slot)
	return err
}

// Mark dates the sequence, as a renewal of the lease does.
func (o *Outbox) Mark(ctx context.Context) (mark Mark, err error) {
	err = o.db.short(ctx, func(ctx context.Context, tx Tx) error {
		if err := tx.GetContext(ctx, &mark.Seq, o.db.sql(lastSeq)); err != nil {
			return err
		}
		return tx.GetContext(ctx, &mark.Xid, `SELECT pg_current_xact_id()::text`)
	})
	return mark, err
}

// Earlier is what remains of the events up to a mark.
type Earlier struct {
	Unsent int64 `db:"unsent"`
	Failed int64 `db:"failed"`
	// Open says that a transaction from before the mark may yet add to them.
	Open bool `db:"open"`
}

// EarlierThan counts the events up to mark that are still in the outbox.
func (o *Outbox) EarlierThan(ctx context.Context, mark Mark) (Earlier, error) {
	return get[Earlier](ctx, o.db, `
		SELECT count(*) AS unsent, (SELECT count(*) FROM`+failedEvents+`WHERE f.seq <= $1) AS failed,
			pg_snapshot_xmin(pg_current_snapshot())::text::bigint <= $2 AS open
		FROM {schema}.outbox_events WHERE seq <= $1`, mark.Seq, mark.Xid)
}

// PublicationRevision returns a text that changes with each change to Debezium's
// publication, or "" if that does not name the outbox.
func (d *Debezium) PublicationRevision(ctx context.Context) (string, error) {
	return get[string](ctx, d.db, `SELECT coalesce((SELECT revision FROM {schema}.debezium_publication), '')`)
}

// Rewinds counts the replays and discards of failed events.
func (d *Debezium) Rewinds(ctx context.Context) (int64, error) {
	return get[int64](ctx, d.db, `SELECT rewinds FROM {schema}.lease`)
}

// Enable vouches for slot, in place of one that was lost, for as long as the
// publication keeps its revision. That and rewinds are from before the slot was made.
func (d *Debezium) Enable(ctx context.Context, slot, revision string, rewinds int64) error {
	return d.db.short(ctx, func(ctx context.Context, tx Tx) error {
		// The lock makes a discard either end first, or see the connector.
		n, err := d.db.execIn(ctx, tx, `SELECT FROM {schema}.lease WHERE rewinds = $1 FOR SHARE`, rewinds)
		if err != nil {
			return err
		}
		if n == 0 {
			return errors.New("an event was replayed or discarded meanwhile, and the connector would send a discarded one: try again")
		}
		n, err = d.db.execIn(ctx, tx, `
			INSERT INTO {schema}.debezium (slot, publication, seen_slot, seen_lsn)
			SELECT $1, revision, $1, pg_current_wal_insert_lsn() FROM {schema}.debezium_publication WHERE revision = $2
			ON CONFLICT (only_row) DO UPDATE SET slot = excluded.slot, publication = excluded.publication, lost = false,
				seen_slot = excluded.slot, seen_lsn = excluded.seen_lsn, seen_pid = NULL, seen_reads = NULL`, slot, revision)
		if err == nil && n == 0 {
			return errors.New("the publication was changed meanwhile, so the slot's stream may lack events: try again")
		}
		return err
	})
}

// Streaming reports whether a connector sends, or may yet send, what is in the outbox.
func (d *Debezium) Streaming(ctx context.Context, tx Tx) (streaming bool, err error) {
	err = tx.GetContext(ctx, &streaming, d.db.sql(`SELECT EXISTS (SELECT FROM {schema}.debezium_slot WHERE whole OR active)`))
	return streaming, err
}

// NoteEnd records how far the offsets of the enabled slot's connector can have come.
// Call it before the slot is dropped.
func (d *Debezium) NoteEnd(ctx context.Context) error {
	_, err := d.db.exec(ctx, `
		INSERT INTO {schema}.debezium_past_slots (slot, ended_at)
		SELECT slot, CASE WHEN whole THEN greatest(seen_lsn, pg_current_wal_insert_lsn()) END
		FROM {schema}.debezium JOIN {schema}.debezium_slot USING (slot)
		ON CONFLICT (slot) DO UPDATE SET ended_at = excluded.ended_at`)
	return err
}

// OffsetsMayLieAhead reports whether an earlier connector of slot's name may have
// come further than this server's log has.
func (d *Debezium) OffsetsMayLieAhead(ctx context.Context, slot string) (bool, error) {
	return get[bool](ctx, d.db, `SELECT EXISTS (
		SELECT FROM {schema}.debezium_past_slots WHERE slot = $1 AND (ended_at <= pg_current_wal_insert_lsn()) IS NOT TRUE)`, slot)
}

// Disable forgets the slot.
func (d *Debezium) Disable(ctx context.Context) error {
	_, err := d.db.exec(ctx, `DELETE FROM {schema}.debezium`)
	return err
}

// ConnectorHeartbeat puts a commit into every slot's stream, and selects its position.
const ConnectorHeartbeat = `SELECT pg_logical_emit_message(true, 'tailrace', '')`

// NotingHeartbeat returns the statement that keeps the connector's slot moving, and
// notes that it is still the same slot.
func NotingHeartbeat(schema string) string {
	return inSchema(schema, ConnectorHeartbeat+`, {schema}.admit_connector(NULL)`)
}

// AdmitConnector returns the statement that fails unless Debezium is enabled on slot.
func AdmitConnector(schema, slot string) string {
	return inSchema(schema, `SELECT {schema}.admit_connector(`+pq.QuoteLiteral(slot)+`)`)
}
