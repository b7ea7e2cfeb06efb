package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Inbox is what each handler has done with each message.
type Inbox struct{ db *DB }

// Lane stands for one handler's messages of one topic and key, which go in
// order. The zero Lane is no lane: such a message waits for no other.
type Lane int64

// LaneOf hashes well enough that nobody can choose a key to block another's.
func LaneOf(handler int32, topic string, key []byte) Lane {
	if len(key) == 0 {
		return 0
	}
	input := binary.BigEndian.AppendUint32(make([]byte, 0, 128), uint32(handler))
	input = append(append(append(input, topic...), 0), key...)
	sum := sha256.Sum256(input)
	return Lane(binary.BigEndian.Uint64(sum[:]) | 1)
}

// Verdict is what the inbox says of a message that a handler is about to apply.
type Verdict byte

// The verdicts.
const (
	Fresh     Verdict = 'n'
	Duplicate Verdict = 'd'
	// Held is a fresh message behind an unresolved one of its lane.
	Held Verdict = 'h'
)

const claimQuery = `SELECT {schema}.inbox_record($1, $2, $3, $4, $5, $7, $8, $9, $10) WHERE {schema}.check_era($1, $6)`

func claimArgs(handler int32, messages []Candidate, idleTimeout time.Duration) []any {
	ids, fingerprints, lanes := candidateColumns(messages)
	return append([]any{handler, ids, fingerprints, lanes, milliseconds(idleTimeout), erasOf(messages)},
		labelArrays(len(messages), func(i int) Label { return messages[i].Label })...)
}

// InClaimTx is [DB.InTx] for an fn that starts with [Inbox.Claim] of these messages, which
// is then sent with BEGIN.
func (in *Inbox) InClaimTx(ctx context.Context, opts *sql.TxOptions, handler int32, messages []Candidate, idleTimeout time.Duration, fn func(Tx) error) error {
	return in.db.inTx(ctx, opts, in.db.opening(claimQuery, claimArgs(handler, messages, idleTimeout)...), fn)
}

// InClaimParkedTx is InClaimTx for [Inbox.ClaimParked].
func (in *Inbox) InClaimParkedTx(ctx context.Context, opts *sql.TxOptions, handler int32, ids []string, idleTimeout time.Duration, fn func(Tx) error) error {
	return in.db.inTx(ctx, opts, in.db.opening(claimParkedQuery, handler, pq.StringArray(ids), milliseconds(idleTimeout)), fn)
}

// Claim records messages as applied in tx, the handler's own transaction, and
// gives a verdict on each. If any is Held, tx must be rolled back. No two may have
// the same id and fingerprint. The server ends tx if it then sits idle for longer than idleTimeout,
// which is also the statement_timeout of a session that has none.
//
// This needs no lock of its own. A consumer goes on to a key's next message only
// once the last has a committed row, and a resolved row never becomes unresolved.
func (in *Inbox) Claim(ctx context.Context, tx Tx, handler int32, messages []Candidate, idleTimeout time.Duration) ([]Verdict, error) {
	return judge(messages, func(asked []Candidate) ([]byte, error) {
		return tx.first(ctx, in.db.sql(claimQuery), claimArgs(handler, asked, idleTimeout)...)
	})
}

func laneArray(lanes []Lane) pq.Int64Array {
	array := make(pq.Int64Array, len(lanes))
	for i, lane := range lanes {
		array[i] = int64(lane)
	}
	return array
}

// milliseconds is d as a value for one of the server's timeouts.
func milliseconds(d time.Duration) int64 { return min(d.Milliseconds(), 1<<31-1) }

// applyParked marks the messages $2 of handler $1 as applied, where they are parked.
// A row keeps its key, and its due_at and hold until the hold is released.
const applyParked = `
	UPDATE {schema}.inbox SET state = 'applied', resolved_at = now(), attempts = attempts + 1,
		event_type = coalesce(event_type, headers ->> 'ce_type'), aggregate_type = nullif(headers ->> 'ce_aggregatetype', ''),
		running = NULL, crashes = NULL, uuid = NULL, headers = NULL, payload = NULL, publish_topic = NULL
	WHERE handler_id = $1 AND message_id = ANY ($2) AND state = 'parked'`

// ClaimParked records parked messages as applied in tx, and reports whether all
// were still parked. If not, tx must be rolled back.
func (in *Inbox) ClaimParked(ctx context.Context, tx Tx, handler int32, ids []string, idleTimeout time.Duration) (bool, error) {
	claimed, err := tx.first(ctx, in.db.sql(claimParkedQuery), handler, pq.StringArray(ids), milliseconds(idleTimeout))
	return string(claimed) == strconv.Itoa(len(ids)), err
}

const claimParkedQuery = `
	WITH claimed AS (` + applyParked + ` RETURNING 1)
	SELECT count(*) || left(set_config('idle_in_transaction_session_timeout', $3::bigint::text, true)
		|| set_config('statement_timeout', coalesce(nullif(current_setting('statement_timeout'), '0'), $3::bigint::text), true), 0) FROM claimed`

// Check gives the verdicts that Claim would, and records nothing.
func (in *Inbox) Check(ctx context.Context, handler int32, messages []Candidate) ([]Verdict, error) {
	return judge(messages, func(asked []Candidate) (letters []byte, err error) {
		ids, fingerprints, lanes := candidateColumns(asked)
		err = in.db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
			return sqlx.GetContext(ctx, q, &letters, in.db.sql(`SELECT {schema}.inbox_check($1, $2, $3, $4) WHERE {schema}.check_era($1, $5)`),
				handler, ids, fingerprints, lanes, erasOf(messages))
		})
		return letters, err
	})
}

func verdictsOf(letters []byte) []Verdict {
	verdicts := make([]Verdict, len(letters))
	for i, letter := range letters {
		verdicts[i] = Verdict(letter)
	}
	return verdicts
}

// idSet runs a query of one column of message ids.
func (in *Inbox) idSet(ctx context.Context, tx Tx, query string, args ...any) (map[string]bool, error) {
	var ids []string
	err := tx.SelectContext(asOwn(ctx), &ids, in.db.sql(query), args...)
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set, err
}
