package admin_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

const copies = `SELECT string_agg(id, ' ' ORDER BY seq) FROM tailrace.outbox_events WHERE source = 'test'`

func compactedRig(t *testing.T) *rig {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	r.kafka.CreateTopic(t, "orders", 1, "cleanup.policy=compact")
	return r
}

func TestResendPutsNoOldValueLast(t *testing.T) {
	for name, c := range map[string]struct {
		rig  func(*testing.T) *rig
		want string
	}{
		"compacted":       {compactedRig, "whole-2 late-1 refused-1"},
		"no Kafka to ask": {newRig, "whole-1 whole-2 refused-1"},
		"missing topic":   {func(t *testing.T) *rig { return newRig(t).withKafka(testenv.FakeKafka(t)) }, "whole-1 whole-2 refused-1"},
		"not compacted": {func(t *testing.T) *rig {
			r := newRig(t).withKafka(testenv.FakeKafka(t))
			r.kafka.CreateTopic(t, "orders", 1)
			return r
		}, "whole-1 whole-2 cut-1 erased-1 late-1 late-2 refused-1 unsent-1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.rig(t)
			for _, key := range []string{"whole", "cut", "erased", "late", "refused"} {
				r.history(key+"-1", key, "")
				r.history(key+"-2", key, "")
			}
			r.history("unsent-1", "unsent", "")
			r.publish("orders", "unsent", 2)
			r.exec(`UPDATE tailrace.outbox_history SET payload = NULL, erased = true WHERE id = 'erased-2';
				UPDATE tailrace.outbox_history SET discarded = true WHERE id = 'refused-2';
				UPDATE tailrace.outbox_history SET finished_at = now() WHERE id = 'late-1';
				UPDATE tailrace.outbox_history SET finished_at = now() + interval '2 hours' WHERE id = 'cut-2'`)
			until := testenv.Value[time.Time](t, r.db, `SELECT now() + interval '1 hour'`)

			result := r.resend(admin.HistoryFilter{Until: until, SkipErased: true})

			require.Equal(t, c.want, r.value(copies))
			require.Equal(t, name != "not compacted", strings.Contains(strings.Join(result.Warnings, ""), "their key has a newer one"))
		})
	}
}

func TestResendLeavesOutAKeyThatGetsANewerValueMeanwhile(t *testing.T) {
	r := compactedRig(t)
	for _, key := range []string{"quiet", "unsent", "sent", "uncommitted"} {
		r.history(key, key, "")
	}
	open, err := r.db.BeginTx(r.ctx, nil)
	require.NoError(t, err)
	defer open.Rollback()
	testenv.Exec(t, open, `SELECT tailrace.publish('orders', 'walk', 'uncommitted', 'Step', '{}')`)
	meanwhile := admin.Change{Actor: "a", Confirm: func(admin.Result) bool {
		r.publish("orders", "unsent", 2)
		r.history("sent-2", "sent", "")
		return true
	}}
	done := make(chan admin.Result, 1)
	go func() {
		result, err := r.Resend(r.ctx, admin.HistoryFilter{Topic: "orders"}, meanwhile)
		assert.NoError(t, err)
		done <- result
	}()

	testenv.Until(t, r.db, `SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND relation = 'tailrace.outbox_events'::regclass
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`)
	r.publish("orders", "another", 1) // publishers are not held up until that transaction ends
	require.NoError(t, open.Commit())

	result := <-done
	require.Equal(t, "quiet", r.value(copies))
	require.Equal(t, 1, result.Changed)
	require.Contains(t, result.Warnings[0], "got a newer one meanwhile")
}
