package store

import (
	"context"
	"fmt"

	"github.com/lib/pq"
)

// Replication is the server's publications, slots and WAL.
type Replication struct{ db *DB }

// maxNameBytes is where PostgreSQL cuts a name off.
const maxNameBytes = 63

// Publication is the name that create_publications gives to the publication of a
// source, "cdc" or "debezium".
func Publication(source, schema string) string {
	name := source + "_" + schema
	return name[:min(len(name), maxNameBytes)]
}

// Capture is what a reader of the log depends on, in a server and for a role.
type Capture struct {
	Schema, Publication string
	Role, Database      string
	WALLevel            string
	// SyncStandbys is synchronous_standby_names.
	SyncStandbys                  string
	InRecovery, Migrated, Streams bool
}

// Scan implements sql.Scanner, for the result of [CaptureQuery].
func (c *Capture) Scan(src any) error { return scanJSON(src, c) }

// CaptureQuery returns the statement that describes a source's [Capture]. It has
// no parameters, which a replication connection would refuse.
func CaptureQuery(source, schema string) string {
	return fmt.Sprintf(`
		SELECT json_build_object('Schema', nsp, 'Publication', pub, 'Role', current_user, 'Database', current_database(),
			'WALLevel', current_setting('wal_level'), 'SyncStandbys', current_setting('synchronous_standby_names'),
			'InRecovery', pg_is_in_recovery(),
			'Migrated', EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = nsp AND tablename = 'outbox_events'),
			'Streams', EXISTS (SELECT FROM pg_catalog.pg_publication JOIN pg_catalog.pg_publication_tables USING (pubname)
				WHERE pubname = pub AND pubinsert AND schemaname = nsp AND tablename = 'outbox_events'))
		FROM (VALUES (%s, %s)) AS names (nsp, pub)`, pq.QuoteLiteral(schema), pq.QuoteLiteral(Publication(source, schema)))
}

// Check says what keeps the outbox's inserts out of a slot's stream, and the fix.
// The setting is the one that led to this database.
func (c Capture) Check(setting string) error {
	switch {
	case c.InRecovery:
		return fmt.Errorf("%s leads to a standby: point it at the primary", setting)
	case !c.Migrated:
		return fmt.Errorf(`%s leads to database %q, which has no outbox in schema %s: correct it, or run "tailrace migrate"`,
			setting, c.Database, c.Schema)
	case c.WALLevel != "logical":
		return fmt.Errorf("wal_level is %s: run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL", c.WALLevel)
	case !c.Streams:
		return fmt.Errorf("publication %s is missing, or leaves out the outbox's inserts: "+
			`run "tailrace migrate" as the outbox's owner, who needs GRANT CREATE ON DATABASE %s`, c.Publication, pq.QuoteIdentifier(c.Database))
	}
	return nil
}

// CreateTemporarySlot returns the statement that makes a slot for the session.
// Unlike the replication command, it obeys statement_timeout, so a client that
// dies while it waits for an open transaction leaves no slot for long.
func CreateTemporarySlot(name string, timeoutMillis int64) string {
	return fmt.Sprintf(`SET LOCAL statement_timeout = %d; SET LOCAL lock_timeout = 0;
		SELECT pg_create_logical_replication_slot(%s, 'pgoutput', temporary => true)`, timeoutMillis, pq.QuoteLiteral(name))
}

// ExplainSlot adds the fix to an error from connecting for replication or from
// making a slot as role.
func ExplainSlot(err error, role string) error {
	switch SQLState(err) {
	case insufficientPrivilege:
		return fmt.Errorf("%w: run ALTER ROLE %s REPLICATION, or grant it your provider's replication role", err, pq.QuoteIdentifier(role))
	case configurationLimitExceeded:
		return fmt.Errorf("%w: raise max_replication_slots and restart PostgreSQL, or drop a slot that is no longer used", err)
	}
	return err
}

// CreatePublications makes the sources' publications where they are missing.
func (r *Replication) CreatePublications(ctx context.Context) error {
	_, err := r.db.exec(ctx, `SELECT {schema}.create_publications()`)
	return err
}
