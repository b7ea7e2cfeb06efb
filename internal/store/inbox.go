package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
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
// gives a verdict on each. If any is Held, tx must be rolled back. No two may have
// the same id and fingerprint. The server ends tx if it then sits idle for longer than idleTimeout,
// which is also the statement_timeout of a session that has none.
//
// This needs no lock of its own. A consumer goes on to a key's next message only
// once the last has a committed row, and a resolved row never becomes unresolved.
func (in *Inbox) Claim(ctx context.Context, tx Tx, handler int32, messages []Candidate, idleTimeout time.Duration) ([]Verdict, error) {
	return judge(messages, func(ids pq.StringArray, fingerprints, lanes pq.Int64Array) (letters []byte, err error) {
		err = tx.QueryRowContext(ctx, in.db.sql(`SELECT {schema}.inbox_record($1, $2, $3, $4, $5) WHERE {schema}.check_era($1, $6)`),
			handler, ids, fingerprints, lanes, milliseconds(idleTimeout), erasOf(messages)).Scan(&letters)
		return letters, err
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
// A row keeps its due_at and hold until the hold is released.
const applyParked = `
	UPDATE {schema}.inbox SET state = 'applied', resolved_at = now(), attempts = attempts + 1,
		running = NULL, crashes = NULL, key = NULL, uuid = NULL, headers = NULL, payload = NULL, publish_topic = NULL
	WHERE handler_id = $1 AND message_id = ANY ($2) AND state = 'parked'`

// ClaimParked records parked messages as applied in tx, and reports whether all
// were still parked. If not, tx must be rolled back.
func (in *Inbox) ClaimParked(ctx context.Context, tx Tx, handler int32, ids []string, idleTimeout time.Duration) (bool, error) {
	var claimed int
	err := tx.QueryRowContext(ctx, in.db.sql(`
		WITH claimed AS (`+applyParked+` RETURNING 1)
		SELECT count(*), set_config('idle_in_transaction_session_timeout', $3::bigint::text, true)
			|| set_config('statement_timeout', coalesce(nullif(current_setting('statement_timeout'), '0'), $3::bigint::text), true) FROM claimed`),
		handler, pq.StringArray(ids), milliseconds(idleTimeout)).Scan(&claimed, new(string))
	return claimed == len(ids), err
}

// Check gives the verdicts that Claim would, and records nothing.
func (in *Inbox) Check(ctx context.Context, handler int32, messages []Candidate) ([]Verdict, error) {
	return judge(messages, func(ids pq.StringArray, fingerprints, lanes pq.Int64Array) ([]byte, error) {
		return get[[]byte](ctx, in.db, `
			SELECT string_agg(coalesce(`+compared+`,
				(SELECT 'h' FROM {schema}.inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1), 'n'), '' ORDER BY m.n)
			FROM unnest($2::text[], $3::bigint[], $4::bigint[]) WITH ORDINALITY AS m (id, fingerprint, lane, n)
			WHERE (SELECT {schema}.check_era($1, $5))`, handler, ids, fingerprints, lanes, erasOf(messages))
	})
}

func verdictsOf(letters []byte) []Verdict {
	verdicts := make([]Verdict, len(letters))
	for i, letter := range letters {
		verdicts[i] = Verdict(letter)
	}
	return verdicts
}

// Call is an outside call that has been made, and the events that follow from it.
type Call struct {
	// ID becomes a variant if a different message has it.
	ID          string
	Fingerprint Fingerprint
	// Parked is set if the message came from the inbox.
	Parked bool
	Events []*Event
	// Recorded is the result. It is false if another had dealt with the message.
	Recorded bool
}

// RecordCalls records messages as applied, each together with its events.
func (in *Inbox) RecordCalls(ctx context.Context, handler int32, calls []*Call) error {
	return in.untilIDsAreFree(ctx, func(ctx context.Context, tx Tx) error {
		live, fingerprints, parked := pq.StringArray{}, pq.Int64Array{}, pq.StringArray{}
		for _, c := range calls {
			if c.Parked {
				parked = append(parked, c.ID)
			} else {
				live, fingerprints = append(live, c.ID), append(fingerprints, int64(c.Fingerprint))
			}
		}
		// In order, so that two instances with the same messages cannot deadlock.
		recorded, err := in.idSet(ctx, tx, `
			WITH live AS (
				INSERT INTO {schema}.inbox (handler_id, resolved_at, message_id, state, fingerprint)
				SELECT $1, now(), id, 'applied', fingerprint
				FROM unnest($3::text[], $4::bigint[]) WITH ORDINALITY AS m (id, fingerprint, n) ORDER BY id, n
				ON CONFLICT DO NOTHING RETURNING message_id),
			parked AS (`+applyParked+` RETURNING message_id)
			SELECT message_id FROM live UNION ALL SELECT message_id FROM parked`, handler, parked, live, fingerprints)
		if err != nil {
			return err
		}
		var events []*Event
		var others refused
		for _, c := range calls {
			// A parked message has its id's row, so no live one can have added it.
			if c.Recorded = recorded[c.ID] && (c.Parked || !slices.Contains(parked, c.ID)); c.Recorded {
				events, recorded[c.ID] = append(events, c.Events...), false // a repeat can be among them
			} else if !c.Parked {
				others.add(&c.ID, c.Fingerprint)
			}
		}
		if err := in.renameTaken(ctx, tx, handler, others); err != nil {
			return err
		}
		return PublishEvents(ctx, tx, in.db.schema, events)
	})
}

// idSet runs a query of one column of message ids.
func (in *Inbox) idSet(ctx context.Context, tx Tx, query string, args ...any) (map[string]bool, error) {
	var ids []string
	err := tx.SelectContext(ctx, &ids, in.db.sql(query), args...)
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set, err
}
