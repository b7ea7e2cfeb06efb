package admin_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// applied stores a message that the handler welcome applied at once. An empty type is none.
func (r *rig) applied(id, aggregateType, key string) {
	r.exec(`INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state, topic, event_type, aggregate_type, applied_key)
		VALUES (tailrace.handler_id('welcome'), now(), $1, 'applied', 'users', 'Joined', nullif($2, ''), $3)`, id, aggregateType, key)
}

func (r *rig) notFound(id string) string {
	r.t.Helper()
	_, err := r.Trace(r.ctx, id)
	require.ErrorIs(r.t, err, admin.ErrNotFound)
	return err.Error()
}

func TestTraceFindsAnAppliedMessageByItsKeyThoughItsHandlerPublishedNothing(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic, long := r.kafka.Topic(t, 1), strings.Repeat("k", 300)
	r.serve(func(a *app.App) {
		r.record(a, "welcome", topic)
		a.Handle("mail", app.OnCall(stepsOn(topic), func(context.Context, string, step) ([]outbox.Event, error) { return nil, nil }))
	})
	for _, key := range []string{"44", long} {
		r.kafka.Produce(t, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(`{"N": 1}`), Headers: []kgo.RecordHeader{
			{Key: "ce_type", Value: []byte("Step")}, {Key: "ce_aggregatetype", Value: []byte("user")}}})
	}
	testenv.Until(t, r.db, `SELECT count(*) = 4 FROM tailrace.inbox WHERE state = 'applied'`)

	trace := r.trace("44")

	require.Equal(t, topic+"/0/0*", shape(trace.Roots))
	e := trace.Roots[0]
	require.Equal(t, []string{topic, "Step", "user", "44"}, []string{e.Topic, e.Type, e.AggregateType, e.Key})
	require.Equal(t, "Finished: it ended when mail and welcome applied Step. The trace has 1 event.", trace.Outcome.Summary)
	require.Empty(t, trace.Notes)
	require.Equal(t, topic+"/0/1*", shape(r.trace("user:"+long).Roots))
}

func TestTraceReadsWhatWasTypedAndAnExactMatchWins(t *testing.T) {
	r := newRig(t)
	const uuid = "0199c2f4-7a1e-7c3b-9d52-00000000000a"
	r.applied("user", "user", "42")
	r.history("order", "42", "")
	r.history(uuid, "k", "")
	r.history("44", "k", "")
	r.exec(`UPDATE tailrace.outbox_history SET aggregate_type = 'order'`)
	r.applied("colons", "user", "eu:7")
	r.applied("literal", "", "user:9")
	r.applied("typed", "user", "9")
	r.applied("stop", "", "Acme Inc.")
	r.applied("no-stop", "", "Acme Inc")
	r.applied("key-44", "user", "44")

	for typed, want := range map[string]string{
		"42": "user* order*", "user:42": "user*", "order:42": "order*", "User: 42.": "user*", `"order:42",`: "order*",
		"42.": "user* order*", "#42": "user* order*", " '42' ": "user* order*", "(“42”).": "user* order*",
		"eu:7": "colons*", "user:eu:7": "colons*", "user:9": "literal*", "9": "typed*",
		"Acme Inc.": "stop*", `"Acme Inc.",`: "stop*", "Acme Inc,": "no-stop*",
		"`" + strings.ToUpper(uuid) + "`.": uuid + "*", "44": "44* key-44*",
	} {
		require.Equal(t, want, shape(r.trace(typed).Roots), typed)
	}
	require.Equal(t, []admin.Aggregate{{ID: "42", Type: "order"}, {ID: "42", Type: "user"}}, r.trace("42").Aggregates)
	require.Equal(t, "user:42", r.trace("user:42.").ReadAs)
	require.Empty(t, r.trace("Acme Inc.").ReadAs)
	require.Contains(t, r.notFound("invoice:42"), `the key "42" is known with another aggregate type`)
	r.applied("untyped", "", "42")
	require.Contains(t, r.trace("user:42").Notes[0], "name no aggregate type")
}

func TestBusyAggregateDoesNotHideAnotherTypesWithItsKey(t *testing.T) {
	r := newRig(t)
	r.applied("user", "user", "42")
	r.exec(`INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state, topic, event_type, aggregate_type, applied_key)
		SELECT tailrace.handler_id('welcome'), now(), n, 'applied', 'orders', 'Changed', 'order', '42' FROM generate_series(1001, 1150) n`)

	user, order := r.trace("user:42"), r.trace("order:42")

	require.Equal(t, "user*", shape(user.Roots))
	require.False(t, user.Truncated)
	require.Len(t, order.Roots, 100)
	require.Equal(t, admin.EndingUnknown, order.Outcome.Ending)
}

func TestTraceFindsACorrelationIDInHistoryTheOutboxAndTheInbox(t *testing.T) {
	r := newRig(t)
	r.history("old", "a", "")
	r.history("effect", "b", "old")
	r.history("other", "a", "")
	r.deadLetters("stock", 1, "%s")
	r.exec(`UPDATE tailrace.outbox_history SET correlation_id = 'req-7', finished_at = now() - interval '3 days' WHERE id = 'old';
		UPDATE tailrace.outbox_history SET correlation_id = 'old' WHERE id = 'effect';
		UPDATE tailrace.inbox SET headers = '{"correlation_id": "req-7"}';
		INSERT INTO tailrace.outbox_events (id, topic, correlation_id) VALUES ('unsent', 't', 'req-7')`)

	require.Equal(t, "old*(effect) m-1* unsent*", shape(r.trace("req-7").Roots))
	require.Equal(t, "old*(effect)", shape(r.trace("old").Roots))
}

func TestTraceSaysOnlyWhatItKnowsOfRowsWithNoKey(t *testing.T) {
	r := newRig(t)
	r.applied("new", "user", "44")
	const keyless = "have no key on record"
	require.NotContains(t, r.notFound("45"), keyless)
	require.NotContains(t, r.notFound("45"), "roll")

	r.exec(`SELECT tailrace.inbox_claim(tailrace.handler_id('welcome'), '{old}', '{1}', 1000)`) // as the first release does

	require.Contains(t, r.notFound("45"), keyless)
	require.Contains(t, r.trace("44").Notes[0], keyless)
	require.Equal(t, admin.StateApplied, r.trace("old").Roots[0].Deliveries[0].State)
}

func TestTraceKeepsAResentEventsFirstPublication(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	stop := r.serve(nil)
	id := r.publish(r.kafka.Topic(t, 1), "k", 1)
	resend := func() *admin.TraceEvent {
		_, err := r.Resend(r.ctx, admin.HistoryFilter{IDs: []string{id}}, onCall)
		require.NoError(t, err)
		return r.trace("k").Roots[0]
	}
	r.awaitSent()
	once := r.trace(id).Roots[0]
	require.Nil(t, once.First)
	first := &admin.Publication{At: once.PublishedAt, Partition: once.Partition, Offset: once.Offset}

	resend()
	r.awaitSent()
	require.NoError(t, stop())
	twice := r.trace(id).Roots[0]
	require.Equal(t, first, twice.First)
	require.EqualValues(t, 1, *twice.Offset)
	waiting := resend()
	require.Equal(t, admin.StateUnsent, waiting.State)
	require.Equal(t, first, waiting.First)
}

func TestOutcomeTellsOfTheGravestLooseEnd(t *testing.T) {
	r := newRig(t)
	r.history("a", "k", "")
	r.history("m-1", "l", "a")
	for _, step := range []struct{ change, want string }{
		{`SELECT`, "Finished: it ended with event m-1, which no known handler takes."},
		{`INSERT INTO tailrace.handler_topics (handler_id, topic) VALUES (tailrace.handler_id('stock'), 'orders')`,
			"Waiting: stock has not received event a, and 1 more like it."},
		{`INSERT INTO tailrace.inbox (handler_id, message_id, state) VALUES (tailrace.handler_id('stock'), 'm-1', 'dead')`,
			"Stuck: event m-1 is a dead letter of stock."},
		{`UPDATE tailrace.inbox SET state = 'discarded', resolved_at = now(); SELECT tailrace.claim('stock', 'a')`,
			"Discarded: event m-1 was given up for stock."},
	} {
		r.exec(step.change)
		require.Equal(t, step.want+" The trace has 2 events.", r.trace("k").Outcome.Summary)
	}
}
