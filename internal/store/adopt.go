package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/lib/pq"
)

// Adoptions is the outbox tables of other libraries, whose rows become events. The
// migration's adopt.sql says how a takeover keeps their order.
type Adoptions struct{ db *DB }

// The last two states of a takeover.
const (
	// Releasing has every unsent row in the queue.
	Releasing = "releasing"
	Adopted   = "adopted"
)

// Adoption is one adopted table.
type Adoption struct {
	Name string
	// Table is its name now, and "" if it was dropped. AdoptedAs is its name then.
	Table       string
	AdoptedAs   string `json:"adopted_as"`
	Mapping     Mapping
	State       string
	Since       time.Time
	Backlog     int64
	HasTriggers bool `json:"has_triggers"`
}

// AllAdoptions lists the adopted tables.
func AllAdoptions() Query {
	return query(`
		SELECT name, (SELECT format('%I.%I', nspname, relname) FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
				WHERE c.oid = relation) AS table,
			table_name AS adopted_as, mapping, state, adopted_at AS since, backlog, {schema}.has_triggers(a)
		FROM {schema}.adoptions a ORDER BY table_name`).by(byScan)
}

func (a *Adoptions) planFor(t ForeignTable, m Mapping, adopted *Adoption) *Plan {
	p := &Plan{Mapping: m, Name: adoptionName(t.Name), Schema: pq.QuoteIdentifier(a.db.schema), Table: t.Name, table: t}
	if adopted != nil {
		p.Name = adopted.Name
	}
	return p
}

// long runs fn in a transaction that may read a whole table, with the triggers' search
// path. Row security is an error there: it would hide unsent rows.
func (a *Adoptions) long(ctx context.Context, fn func(Tx) error) error {
	return a.db.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx Tx) error {
		_, err := tx.ExecContext(ctx, pinnedPath+`; SET LOCAL row_security = off; SET LOCAL jit = off;
			SET LOCAL idle_in_transaction_session_timeout = '5s'; SELECT `+noTimeouts)
		if err != nil {
			return err
		}
		return fn(tx)
	})
}

// Install runs a plan's script. If a lock was not to be had, it changes nothing and says what it waits for.
func (a *Adoptions) Install(ctx context.Context, p *Plan) (waiting string, err error) {
	script, err := p.Script()
	if err != nil {
		return "", err
	}
	// As one message it is one transaction, which a frozen client cannot keep open with the writers locked out.
	_, err = a.db.pool.ExecContext(ctx, `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '1min';
		SELECT pg_advisory_xact_lock(hashtextextended(`+literal(p.Function())+`, 0));`+script)
	if code := SQLState(err); code == lockNotAvailable || code == deadlockDetected {
		return "open transactions of the table's writers, or of its old relay", nil
	}
	return "", err
}

// Step is where a takeover stands after a batch.
type Step struct {
	// State is "" if the adoption has been undone.
	State   string
	Backlog int64
	// Waiting says what it waits for, if it could not go on.
	Waiting string
}

// Continue does one batch of a takeover.
func (a *Adoptions) Continue(ctx context.Context, name string) (s Step, err error) {
	err = a.long(ctx, func(tx Tx) error {
		// The last batch locks the writers out, and a frozen process must not keep them waiting.
		return tx.QueryRowContext(ctx, a.db.sql(`
			SELECT state, coalesce(backlog, 0), waiting FROM {schema}.continue_adoption($1)
			WHERE state IS DISTINCT FROM 'adopted' OR set_config('idle_in_transaction_session_timeout', '500ms', true) <> ''`), name).
			Scan((*nullable)(&s.State), &s.Backlog, (*nullable)(&s.Waiting))
	})
	return s, err
}

// Unfinished lists the takeovers that can go on.
func (a *Adoptions) Unfinished(ctx context.Context) ([]string, error) {
	return get[pq.StringArray](ctx, a.db, `
		SELECT ARRAY(SELECT name FROM {schema}.adoptions WHERE state <> 'adopted' AND EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = relation) ORDER BY name)`)
}

// FixedStart returns the offsets that [Handlers.FixStart] has stored, or nil.
func (h *Handlers) FixedStart(ctx context.Context, handler int32, topic string) (offsets map[int32]int64, err error) {
	stored, err := get[[]byte](ctx, h.db, `SELECT coalesce(start_offsets, 'null') FROM {schema}.handler_topics WHERE handler_id = $1 AND topic = $2`, handler, topic)
	if err == nil {
		err = json.Unmarshal(stored, &offsets)
	}
	return offsets, err
}
