package admin_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestResendRepeatsEachEventOnceInOrderAndHandlersPassOverTheCopies(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.serve(func(a *app.App) { r.record(a, "stock", topic) })
	sent := []string{r.publish(topic, "a", 1), r.publish(topic, "b", 1), r.publish(topic, "a", 2)}
	r.awaitSent()

	for _, filter := range []admin.HistoryFilter{{IDs: sent[:1]}, {Key: "b"}, {Topic: topic}} {
		result, err := r.Resend(r.ctx, filter, onCall)
		require.NoError(t, err)
		require.Empty(t, result.Warnings)
		r.awaitSent()
	}

	require.Equal(t, slices.Concat(sent, sent[:2], sent), r.idsOn(topic, 8))
	records := r.kafka.Read(t, topic, 8)
	lasting := func(record *kgo.Record) []kgo.RecordHeader {
		return slices.DeleteFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == "ce_sequence" })
	}
	require.Equal(t, records[0].Value, records[3].Value)
	require.ElementsMatch(t, lasting(records[0]), lasting(records[3]))
	require.Equal(t, 2, r.trace(sent[0]).Roots[0].Resent)
	r.publish(topic, "a", 3)
	r.awaitSteps("stock", "a", "1 2 3")
}

func TestResendKeepsTheOrderOfAnEventThatIsLeftOnlyAsACopy(t *testing.T) {
	r := newRig(t)
	r.history("second", "k", "")
	r.history("first", "k", "")
	r.exec(`UPDATE tailrace.outbox_history SET created_at = now() - interval '8 days' WHERE id = 'first'`)

	_, err := r.Resend(r.ctx, admin.HistoryFilter{Key: "k"}, onCall)

	require.NoError(t, err)
	require.Equal(t, "first second", r.value(`SELECT string_agg(id, ' ' ORDER BY seq) FROM tailrace.outbox_events`))
}

func TestResendByIDWarnsWhereACopyCanDoHarm(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	r.kafka.CreateTopic(t, "orders", 1, "cleanup.policy=compact")
	r.history("old", "k", "")
	r.history("new", "k", "")
	r.exec(`UPDATE tailrace.outbox_history SET created_at = now() - interval '15 days' WHERE id = 'old'`)

	result, err := r.Resend(r.ctx, admin.HistoryFilter{IDs: []string{"old"}}, admin.Change{Actor: "a", DryRun: true})

	require.NoError(t, err)
	require.Equal(t, 1, result.Matched)
	require.Len(t, result.Warnings, 2)
	require.Contains(t, result.Warnings[0], "will apply them again")
	require.Contains(t, result.Warnings[1], "topic orders is compacted")
	require.Zero(t, r.status().Unsent)
}

func TestResendNeverTurnsAnErasedOrDiscardedEventIntoARecordUnasked(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{"erased", "discarded", "whole"} {
		r.history(id, "k", "")
	}
	r.exec(`UPDATE tailrace.outbox_history SET payload = NULL, erased = true WHERE id = 'erased';
		UPDATE tailrace.outbox_history SET discarded = true WHERE id = 'discarded'`)
	const unsent = `SELECT string_agg(id, ' ' ORDER BY seq) FROM tailrace.outbox_events`

	for want, filters := range map[error][]admin.HistoryFilter{
		admin.ErrInvalid:  {{}, {Key: "k"}, {IDs: []string{"erased"}}},
		admin.ErrNotFound: {{IDs: []string{"whole", "unknown"}}},
	} {
		for _, filter := range filters {
			_, err := r.Resend(r.ctx, filter, onCall)
			require.ErrorIs(t, err, want, "%s", filter)
		}
	}
	eraseMeanwhile := admin.Change{Actor: "a", Confirm: func(admin.Result) bool {
		r.history("late", "k", "")
		r.exec(`UPDATE tailrace.outbox_history SET payload = NULL, erased = true WHERE id = 'whole'`)
		return true
	}}
	_, err := r.Resend(r.ctx, admin.HistoryFilter{Key: "k", SkipErased: true}, eraseMeanwhile)
	require.NoError(t, err)
	require.Empty(t, r.value(unsent))

	for _, filter := range []admin.HistoryFilter{{Key: "k", SkipErased: true}, {IDs: []string{"discarded"}}} {
		_, err = r.Resend(r.ctx, filter, onCall)
		require.NoError(t, err)
	}
	require.Equal(t, "late discarded", r.value(unsent))
}
