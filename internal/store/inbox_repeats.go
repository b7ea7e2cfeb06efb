package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/lib/pq"
)

// The first message with an id gets that id's row, which is where every release and the
// SQL function claim look for it. A different message with the same id gets a variant of
// the id, made from its fingerprint.
//
// Invariant: a variant's row exists only while the plain id's row does. Otherwise a
// repeat of it would find the plain id free. So every write starts from the plain id,
// and Expire keeps a row that has variants.

// Fingerprint tells apart the messages that share an id. With the zero Fingerprint, the
// id decides alone.
type Fingerprint int64

// FingerprintOf hashes where a message is from, and what it says. The topic "" is
// unknown, and matches any. Fingerprints are stored, so a change here makes repeats look new.
func FingerprintOf(topic string, key []byte, eventType string, payload []byte) Fingerprint {
	input := binary.AppendUvarint(make([]byte, 0, 512), uint64(len(key)))
	input = binary.AppendUvarint(append(input, key...), uint64(len(eventType)))
	content := sha256.Sum256(append(append(input, eventType...), payload...))
	var scope [sha256.Size]byte
	if topic != "" {
		scope = sha256.Sum256([]byte(topic))
	}
	copy(content[:3], scope[:])
	return Fingerprint(binary.BigEndian.Uint64(content[:]) | 1)
}

// Variant is the id of the message that has f, if another has taken the plain id.
func (f Fingerprint) Variant(id string) string { return fmt.Sprintf("%s~%016x", id, uint64(f)) }

// variantOf is true of a row v whose id is a variant of the text expression id.
func variantOf(id string) string {
	return `v.message_id BETWEEN ` + id + ` || '~0000000000000000' AND ` + id + ` || '~ffffffffffffffff'`
}

// Candidate is a message that the inbox may know already.
type Candidate struct {
	// ID becomes a variant if a different message has it.
	ID          string
	Fingerprint Fingerprint
	Lane        Lane
	Label       Label
	// Era is that in which it was read. Once that has ended, it gets no verdict.
	Era Era
	// Reused is set if that message is of the same topic.
	Reused bool
}

// What inbox_compare says of a message whose id a different one has.
const (
	otherTopic   Verdict = 'o'
	otherContent Verdict = 'c'
)

// judge returns a verdict on each message. It asks a second time, under their variants,
// about those whose id is taken.
func judge(messages []Candidate, ask func([]Candidate) ([]byte, error)) ([]Verdict, error) {
	letters, err := ask(messages)
	if err != nil {
		return nil, err
	}
	verdicts := verdictsOf(letters)
	var places []int
	var variants []Candidate
	for i, verdict := range verdicts {
		if m := messages[i]; verdict == otherTopic || verdict == otherContent {
			m.ID, m.Reused = m.Fingerprint.Variant(m.ID), verdict == otherContent
			places, variants = append(places, i), append(variants, m)
		}
	}
	if len(variants) == 0 {
		return verdicts, nil
	}
	later, err := judge(variants, ask)
	for i, verdict := range later {
		messages[places[i]], verdicts[places[i]] = variants[i], verdict
	}
	return verdicts, err
}

func candidateColumns(messages []Candidate) (pq.StringArray, pq.Int64Array, pq.Int64Array) {
	ids, fingerprints, lanes := make(pq.StringArray, len(messages)), make(pq.Int64Array, len(messages)), make(pq.Int64Array, len(messages))
	for i, m := range messages {
		ids[i], fingerprints[i], lanes[i] = m.ID, int64(m.Fingerprint), int64(m.Lane)
	}
	return ids, fingerprints, lanes
}

// compared is inbox_compare's letter for a message m of handler $1, or null if its id has no row.
const compared = `(SELECT {schema}.inbox_compare(i.fingerprint, m.fingerprint) FROM {schema}.inbox i WHERE i.message_id = m.id AND i.handler_id = $1)`

// refused is the messages whose rows an insert did not add.
type refused struct {
	ids          []*string
	fingerprints pq.Int64Array
}

func (r *refused) add(id *string, f Fingerprint) {
	r.ids, r.fingerprints = append(r.ids, id), append(r.fingerprints, int64(f))
}

var errIDTaken = errors.New("a different message has the id")

// renameTaken gives a variant to each refused message that is not a duplicate, and then
// returns errIDTaken.
func (in *Inbox) renameTaken(ctx context.Context, tx Tx, handler int32, r refused) error {
	if len(r.ids) == 0 {
		return nil
	}
	ids := make(pq.StringArray, len(r.ids))
	for i, id := range r.ids {
		ids[i] = *id
	}
	var taken []int
	err := tx.SelectContext(ctx, &taken, in.db.sql(`
		SELECT n - 1 FROM unnest($2::text[], $3::bigint[]) WITH ORDINALITY AS m (id, fingerprint, n) WHERE `+compared+` <> 'd'`),
		handler, ids, r.fingerprints)
	if err != nil || len(taken) == 0 {
		return err
	}
	for _, i := range taken {
		*r.ids[i] = Fingerprint(r.fingerprints[i]).Variant(ids[i])
	}
	return errIDTaken
}

// untilIDsAreFree runs a transaction again after errIDTaken. Adding only the renamed
// rows would put them behind later ones of their key.
func (in *Inbox) untilIDsAreFree(ctx context.Context, write func(context.Context, Tx) error) error {
	for {
		if err := in.db.short(ctx, write); !errors.Is(err, errIDTaken) {
			return err
		}
	}
}
