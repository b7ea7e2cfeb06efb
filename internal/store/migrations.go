package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/lib/pq"
)

// Migrations is the record of the schema's versions.
type Migrations struct{ db *DB }

// Migration is one numbered step of the schema.
type Migration struct {
	Version  int    `db:"version"`
	Name     string `db:"name"`
	Breaking bool   `db:"breaking"`
	SQL      string `db:"-"`
}

// The schema is made only if it is missing: IF NOT EXISTS alone would still ask
// for the right to create one, which the owner of a prepared schema may lack.
const createMigrations = `DO $do$ BEGIN
  IF to_regnamespace('{schema}') IS NULL THEN
    CREATE SCHEMA {schema};
  END IF;
END $do$;

CREATE TABLE {schema}.migrations (
  version    integer PRIMARY KEY,
  name       text NOT NULL,
  -- Programs built for an earlier version refuse to run.
  breaking   boolean NOT NULL,
  applied_at timestamptz NOT NULL DEFAULT now()
);

`

// A script that was printed for another version would leave a gap.
const requireVersion = `DO $do$ BEGIN
  IF (SELECT max(version) FROM {schema}.migrations) <> %[1]d THEN
    RAISE 'tailrace: this script is for schema version %[1]d: print it again, with --from the highest version in table migrations';
  END IF;
END $do$;

`

// A statement that waits for a lock makes every later writer of that table wait too.
// The timeout is below deadlock_timeout's default, so that in a deadlock the migration
// is normally the one to fail.
const (
	limitLockWaits   = "SET LOCAL lock_timeout = '500ms';\n\n"
	restoreLockWaits = "SET LOCAL lock_timeout TO DEFAULT;\n"
)

// ErrTablesBusy means that a migration could not get a lock, and changed nothing.
var ErrTablesBusy = errors.New("a long transaction is using the tables, and nothing was changed: try again when it has ended")

// MigrationScript is the SQL that applies list and records it.
func MigrationScript(schema string, list []Migration) string {
	if len(list) == 0 {
		return ""
	}
	var script strings.Builder
	script.WriteString(limitLockWaits)
	for i, m := range list {
		if m.Version == 1 {
			script.WriteString(createMigrations)
		} else if i == 0 {
			fmt.Fprintf(&script, requireVersion, m.Version-1)
		}
		fmt.Fprintf(&script, "%s\nINSERT INTO {schema}.migrations (version, name, breaking) VALUES (%d, %s, %t);\n\n",
			m.SQL, m.Version, pq.QuoteLiteral(m.Name), m.Breaking)
	}
	script.WriteString(restoreLockWaits)
	return inSchema(schema, script.String())
}

// Applied lists the applied migrations in order, without their SQL.
func (m *Migrations) Applied(ctx context.Context) (applied []Migration, err error) {
	err = m.db.short(ctx, func(ctx context.Context, tx Tx) error {
		applied, err = m.applied(ctx, tx)
		return err
	})
	return applied, err
}

func (m *Migrations) applied(ctx context.Context, tx Tx) (applied []Migration, err error) {
	// A catalog query, unlike to_regclass, is not answered from a cache that may
	// predate the replica that we have just waited for.
	var exists bool
	err = tx.GetContext(ctx, &exists,
		`SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'migrations')`, m.db.schema)
	if err != nil || !exists {
		return nil, err
	}
	err = tx.SelectContext(ctx, &applied, m.db.sql(`SELECT version, name, breaking FROM {schema}.migrations ORDER BY version`))
	return applied, err
}

// Apply applies those of all that are missing, in one transaction, and returns
// them. Racing replicas take turns, and the later ones find nothing to do.
func (m *Migrations) Apply(ctx context.Context, all []Migration) (missing []Migration, err error) {
	err = m.db.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx Tx) error {
		// A process that froze here would keep its locks from every writer.
		if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5s'`); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('tailrace migrate ' || $1, 0))`, m.db.schema); err != nil {
			return err
		}
		applied, err := m.applied(ctx, tx)
		if err != nil || len(applied) >= len(all) {
			return err
		}
		missing = all[len(applied):]
		_, err = tx.ExecContext(ctx, MigrationScript(m.db.schema, missing))
		return err
	})
	switch SQLState(err) {
	case insufficientPrivilege:
		err = fmt.Errorf("%w: migrate as the schema's owner, or as a role with CREATE on the database if there is no schema yet", err)
	case lockNotAvailable, deadlockDetected:
		err = fmt.Errorf("%w: %w", err, ErrTablesBusy)
	}
	return missing, err
}
