package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"time"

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

// Claim records messages as applied in tx, the handler's own transaction, and
// gives a verdict on each. If any is Held, tx must be rolled back. The ids must
// differ. The server ends tx if it then sits idle for longer than patience.
//
// This needs no lock of its own. A consumer goes on to a key's next message only
// once the last has a committed row, and a resolved row never becomes unresolved.
func (in *Inbox) Claim(ctx context.Context, tx Tx, handler int32, ids []string, lanes []Lane, patience time.Duration) ([]Verdict, error) {
	var verdicts []byte
	err := tx.QueryRowContext(ctx, in.db.sql(`SELECT {schema}.inbox_claim($1, $2, $3, $4)`),
		handler, pq.StringArray(ids), laneArray(lanes), milliseconds(patience)).Scan(&verdicts)
	list := make([]Verdict, len(verdicts))
	for i, v := range verdicts {
		list[i] = Verdict(v)
	}
	return list, err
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

// ClaimParked records parked messages as applied in tx, and reports whether all
// were still parked. If not, tx must be rolled back.
func (in *Inbox) ClaimParked(ctx context.Context, tx Tx, handler int32, ids []string, patience time.Duration) (bool, error) {
	var claimed int
	err := tx.QueryRowContext(ctx, in.db.sql(`
		WITH claimed AS (
			UPDATE {schema}.inbox SET state = 'applied', resolved_at = now(), attempts = attempts + 1,
				running = NULL, crashes = NULL, key = NULL, uuid = NULL, headers = NULL, payload = NULL
			WHERE handler_id = $1 AND message_id = ANY ($2) AND state = 'parked'
			RETURNING 1)
		SELECT count(*), set_config('idle_in_transaction_session_timeout', $3::bigint::text, true) FROM claimed`),
		handler, pq.StringArray(ids), milliseconds(patience)).Scan(&claimed, new(string))
	return claimed == len(ids), err
}

// StartProbation notes that this process is about to try the first of ids that
// the inbox does not know. It returns that id and how many processes have now
// started on it, or "" if all are known.
func (in *Inbox) StartProbation(ctx context.Context, handler int32, ids []string, process int64) (id string, starts int, err error) {
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.QueryRowContext(ctx, in.db.sql(`
			INSERT INTO {schema}.inbox_probation AS p (handler_id, message_id, starts, process)
			SELECT $1, m.id, 1, $3 FROM unnest($2::text[]) WITH ORDINALITY AS m (id, n)
			WHERE (SELECT true FROM {schema}.inbox i WHERE i.message_id = m.id AND i.handler_id = $1) IS NULL
			ORDER BY m.n LIMIT 1
			ON CONFLICT (handler_id, message_id) DO UPDATE
			SET starts = p.starts + (p.process <> $3)::integer, process = $3, started_at = now()
			RETURNING message_id, starts`), handler, pq.StringArray(ids), process).Scan(&id, &starts)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return id, starts, err
}

// EndProbation notes that the process has outlived the message.
func (in *Inbox) EndProbation(ctx context.Context, handler int32, id string) error {
	_, err := in.db.exec(ctx, `DELETE FROM {schema}.inbox_probation WHERE handler_id = $1 AND message_id = $2`, handler, id)
	return err
}
