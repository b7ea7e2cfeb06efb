package admin_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

var everyKind = []string{"single", "batch", "call"}

// recordEveryKind adds a handler of each kind that notes its steps.
func (r *rig) recordEveryKind(a *app.App, topic string, options ...app.HandlerOption) {
	const note = `INSERT INTO effects (handler, key, step) VALUES ($1, $2, $3)`
	a.Handle("single", append(options, app.On(stepsOn(topic), func(ctx context.Context, tx *app.Tx, s step) error {
		_, err := tx.ExecContext(ctx, note, "single", s.Key, s.N)
		return err
	}))...)
	a.Handle("batch", append(options, app.OnBatch(stepsOn(topic), func(ctx context.Context, tx *app.Tx, batch []app.Received[step]) error {
		for _, m := range batch {
			if _, err := tx.ExecContext(ctx, note, "batch", m.Value.Key, m.Value.N); err != nil {
				return err
			}
		}
		return nil
	}))...)
	a.Handle("call", append(options, app.OnCall(stepsOn(topic), func(ctx context.Context, _ string, s step) ([]outbox.Event, error) {
		_, err := r.db.ExecContext(ctx, note, "call", s.Key, s.N)
		return nil, err
	}))...)
}

// awaitEveryKind also waits for the inbox rows, which follow a call.
func (r *rig) awaitEveryKind(steps string, remembered int) {
	r.t.Helper()
	for _, handler := range everyKind {
		r.awaitSteps(handler, "k", steps)
	}
	testenv.Until(r.t, r.db, `SELECT count(*) = $1 FROM tailrace.inbox`, remembered*len(everyKind))
}

func (r *rig) resend(filter admin.HistoryFilter) admin.Result {
	r.t.Helper()
	result, err := r.Resend(r.ctx, filter, onCall)
	require.NoError(r.t, err)
	return result
}

// lose puts a step in history that the broker does not have.
func (r *rig) lose(topic string, n int) {
	r.exec(`INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, aggregate_id, event_type, source, payload)
		VALUES (nextval('tailrace.outbox_seq'), now(), now(), false, gen_random_uuid(), $1, 'k', 'Step', 'test',
			convert_to(jsonb_build_object('Key', 'k', 'N', $2::integer)::text, 'UTF8'))`, topic, n)
}

// twoServices has a publisher, and a consumer with a database of its own.
func twoServices(t *testing.T) (publisher, consumer *rig, topic string) {
	publisher = newRig(t).withKafka(testenv.Kafka(t))
	publisher.serve(nil)
	return publisher, rigOn(t, testenv.DatabaseURL(t)).withKafka(publisher.kafka), publisher.kafka.Topic(t, 1)
}

func TestAHandlerThatStartsFromNowTakesAnOlderEventOnlyByItsID(t *testing.T) {
	publisher, mailer, topic := twoServices(t)
	old := publisher.publish(topic, "k", 1)
	publisher.publish(topic, "k", 2)
	publisher.awaitSent()
	mailer.serve(func(a *app.App) { mailer.recordEveryKind(a, topic, app.FromNow()) })
	testenv.Until(t, mailer.db, `SELECT count(start_offsets) = 3 FROM tailrace.handler_topics`)
	publisher.lose(topic, 3)

	require.Equal(t, 3, publisher.resend(admin.HistoryFilter{Topic: topic}).Changed)
	mailer.awaitEveryKind("3", 1)

	publisher.awaitSent()
	publisher.exec(`DELETE FROM tailrace.outbox_history WHERE headers IS NULL`) // only the marked copies are left
	publisher.resend(admin.HistoryFilter{IDs: []string{old}})
	mailer.awaitEveryKind("3 1", 2)
}

func TestResendRepeatsNothingForAHandlerWhoseInboxRowsHaveExpired(t *testing.T) {
	publisher, consumer, topic := twoServices(t)
	consumer.serve(func(a *app.App) { consumer.recordEveryKind(a, topic) })
	publisher.publish(topic, "k", 1)
	publisher.publish(topic, "k", 2)
	consumer.awaitEveryKind("1 2", 2)
	publisher.awaitSent()
	publisher.exec(`UPDATE tailrace.outbox_history SET created_at = created_at - interval '15 days'`)
	consumer.exec(`UPDATE tailrace.inbox SET resolved_at = resolved_at - interval '15 days'`)
	testenv.Eventually(t, "the rows to expire", func() bool {
		_, err := consumer.Cleanup(consumer.ctx, onCall)
		return err == nil && consumer.value(`SELECT count(*) FROM tailrace.inbox`) == "0"
	})
	publisher.lose(topic, 3)

	require.Equal(t, 3, publisher.resend(admin.HistoryFilter{Topic: topic, IncludeOld: true}).Changed)

	consumer.awaitEveryKind("1 2 3", 1)
}

func TestANewHandlerTakesCopiesOfAnyAge(t *testing.T) {
	publisher, consumer, topic := twoServices(t)
	publisher.lose(topic, 1)
	publisher.exec(`UPDATE tailrace.outbox_history SET created_at = '2001-01-01Z'`)
	consumer.serve(func(a *app.App) { consumer.recordEveryKind(a, topic) })

	publisher.resend(admin.HistoryFilter{Topic: topic, IncludeOld: true})

	consumer.awaitEveryKind("1", 1)
}

func TestARebuildTakesTheCopiesThatRestoredATopic(t *testing.T) {
	publisher, consumer, topic := twoServices(t)
	publisher.lose(topic, 1)
	publisher.exec(`UPDATE tailrace.outbox_history SET created_at = now() - interval '2 hours'`)
	publisher.lose(topic, 2)
	publisher.resend(admin.HistoryFilter{Topic: topic})
	consumer.serve(func(a *app.App) { consumer.record(a, "stock", topic) })
	consumer.awaitSteps("stock", "k", "1 2")
	publisher.awaitSent()
	consumer.exec(`INSERT INTO tailrace.inbox_horizons SELECT id, now() - interval '1 hour' FROM tailrace.handlers`)
	publisher.exec(`DELETE FROM tailrace.outbox_history`)
	publisher.lose(topic, 3)

	_, err := consumer.Rebuild(consumer.ctx, "stock", []string{"effects"}, onCall)
	require.NoError(t, err)
	consumer.awaitSteps("stock", "k", "1 2")

	publisher.resend(admin.HistoryFilter{Topic: topic})
	consumer.awaitSteps("stock", "k", "1 2 3") // the rebuild has not moved the horizon
}

func TestResendLeavesOutWhatAConsumerInAnotherLanguageMayHaveForgotten(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{"past the retention", "expired under a shorter one", "new"} {
		r.history(id, id, "")
	}
	r.exec(`UPDATE tailrace.outbox_history SET created_at = now() - interval '15 days' WHERE id = 'past the retention';
		UPDATE tailrace.outbox_history SET created_at = now() - interval '2 days' WHERE id = 'expired under a shorter one'`)
	preview, err := r.Resend(r.ctx, admin.HistoryFilter{Topic: "orders"}, admin.Change{Actor: "a", DryRun: true})
	require.NoError(t, err)
	require.Equal(t, 2, preview.Matched)
	r.exec(`SELECT tailrace.claim('billing', 'expired under a shorter one');
		UPDATE tailrace.inbox SET resolved_at = now() - interval '2 days';
		DELETE FROM tailrace.inbox`)

	result := r.resend(admin.HistoryFilter{Topic: "orders"})

	require.Equal(t, "new", r.value(`SELECT string_agg(id, ' ') FROM tailrace.outbox_events`))
	require.Equal(t, []string{"events left out because they are older than the inbox's memory (--include-old sends them too): 2",
		"no forwarder is running, so the events stay unsent until one starts"}, result.Warnings)
}
