package consume

import (
	"context"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func keyed(ctx context.Context, key string, ids string) (messages []*message.Message) {
	for _, id := range ids {
		messages = append(messages, message.NewMessageWithContext(WithOrigin(ctx, Origin{Topic: "t", Key: []byte(key)}), string(id), []byte("coded")))
	}
	return messages
}

func batchRoute(fn func([]Delivery) error) []*Route {
	return []*Route{{Topic: "t", HandleBatch: func(_ context.Context, batch []Delivery) error { return fn(batch) }}}
}

func TestBatchTooLargeToRecordInTimeIsHalved(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	testenv.Exec(t, db, `
		CREATE FUNCTION too_slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT count(*) FROM added) > 2 THEN RAISE query_canceled; END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER too_slow AFTER INSERT ON tailrace.inbox REFERENCING NEW TABLE AS added EXECUTE FUNCTION too_slow()`)
	h := newHandler(t, db, cfg, Spec{Name: "h", BatchSize: 8, Routes: batchRoute(func([]Delivery) error { return nil })})
	newStepper(t, h).deliver(keyed(t.Context(), "k", "abcdefgh")...)
	require.Equal(t, 8, testenv.Value[int](t, db, `SELECT count(*) FROM tailrace.inbox WHERE state = 'applied'`))
}

func TestWhatAFunctionDoesToABatchReachesNoDeadLetter(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	h := newHandler(t, db, cfg, Spec{Name: "h", BatchSize: 8, Unordered: true, Routes: batchRoute(func(batch []Delivery) error {
		for _, d := range batch {
			copy(d.Message.Payload, "PLAIN") // as in decrypting in place
			d.Message.Metadata.Set("secret", "x")
		}
		return Permanent(errors.New("no"))
	})})
	newStepper(t, h).deliver(keyed(t.Context(), "k", "ab")...)
	require.Equal(t, "a coded, b coded", testenv.Value[string](t, db,
		`SELECT string_agg(concat_ws(' ', message_id, convert_from(payload, 'UTF8'), headers), ', ' ORDER BY seq) FROM tailrace.inbox`))
}

func TestBatchStartsNoFunctionOnceItsAttemptHasEnded(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	ctx, expire := context.WithCancel(t.Context())
	var handled []string
	h := newHandler(t, db, cfg, Spec{Name: "h", Routes: []*Route{{Topic: "t", Handle: func(d Delivery) ([]*message.Message, error) {
		handled = append(handled, d.ID)
		expire() // and it returns late, when the others may be running elsewhere
		return nil, nil
	}}}})
	job := &Job{}
	for _, msg := range keyed(t.Context(), "k", "ab") {
		job.Messages = append(job.Messages, h.parse(msg))
	}
	_, err := job.pass(ctx, h.dispatch(), job.first().original)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []string{"a"}, handled)
}
