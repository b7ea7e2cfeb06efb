package kafka_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

var onCall = admin.Change{Actor: "on-call", Reason: "a test"}

func (r *reader) admin() *admin.Admin {
	a, err := admin.New(r.db, r.cfg)
	require.NoError(r, err)
	return a
}

// status waits for a status that has the handler's lag, and fits.
func (r *reader) status(what string, fits func(admin.Status) bool) (s admin.Status) {
	r.Helper()
	a := r.admin()
	testenv.Eventually(r, what, func() bool {
		var err error
		s, err = a.Status(r.Context())
		return err == nil && len(s.Handlers) == 1 && s.Handlers[0].Lag != nil && fits(s)
	})
	return s
}

func (r *reader) audited() []string {
	return testenv.Value[pq.StringArray](r, r.db, `SELECT array_agg(action ORDER BY id) FROM tailrace.audit`)
}

func TestSeekMovesAStoppedHandlerForwardAndARunningOneBack(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 1)
	stop := r.start()
	r.send(1)
	r.applied(1)
	require.NoError(t, stop())
	r.send(2, 3)
	time.Sleep(2 * time.Millisecond) // timestamps have milliseconds
	between := time.Now()
	r.send(4)
	seek := func(to admin.Destination, change admin.Change) []admin.Move {
		result, err := r.admin().Seek(t.Context(), "list", to, change)
		require.NoError(t, err)
		return result.Moves
	}

	require.Equal(t, []admin.Move{{Topic: r.topic, From: 1, To: 4}}, seek(admin.Destination{End: true}, admin.Change{Actor: "a", DryRun: true}))
	require.Equal(t, []admin.Move{{Topic: r.topic, From: 1, To: 3}}, seek(admin.Destination{Time: between}, onCall))
	r.status("lag by the stored position", func(s admin.Status) bool { return *s.Handlers[0].Lag == 1 })
	r.start()
	r.applied(1, 4)
	seek(admin.Destination{Offset: new(int64(2))}, onCall)
	r.applied(1, 4, 3)
	seek(admin.Destination{Start: true}, onCall)
	r.applied(1, 4, 3, 2)
	r.saved(4)
	require.Equal(t, []string{"seek", "seek", "seek"}, r.audited())
}

func TestSeekAndRebuildRefuseWhatTheyCannotDo(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 2)
	stop := r.run(app.On(numbers(r.topic), func(context.Context, *app.Tx, int) error { return errors.New("broken") }))
	r.send(1)
	r.saved(1)
	require.NoError(t, stop())
	seek := func(to admin.Destination) error {
		_, err := r.admin().Seek(t.Context(), "list", to, onCall)
		return err
	}
	rebuild := func(tables ...string) error {
		_, err := r.admin().Rebuild(t.Context(), "list", tables, onCall)
		return err
	}
	require.ErrorContains(t, seek(admin.Destination{}), "one destination")
	require.ErrorContains(t, seek(admin.Destination{Start: true, End: true}), "one destination")
	require.ErrorContains(t, seek(admin.Destination{Offset: new(int64(0))}), "give --topic and --partition")
	require.ErrorContains(t, seek(admin.Destination{Offset: new(int64(2)), Partition: new(int32(0))}), "give one from 0 to 1")
	require.ErrorIs(t, seek(admin.Destination{End: true, Partition: new(int32(2))}), admin.ErrNotFound)
	require.ErrorIs(t, seek(admin.Destination{End: true, Topic: "other"}), admin.ErrNotFound)
	require.ErrorContains(t, rebuild("applied"), "replay or discard them first")
	for _, table := range []string{"missing", "tailrace.inbox", "applied; SELECT 1", ""} {
		require.ErrorIs(t, rebuild(table), admin.ErrNotFound, table)
	}

	// As the last release does, this member goes by Kafka's offsets.
	plain, err := newBroker(t, r.cluster).Subscriber(broker.Subscription{Group: r.group()})
	require.NoError(t, err)
	defer plain.Close()
	r.send(2)
	messages, err := plain.Subscribe(t.Context(), r.topic)
	require.NoError(t, err)
	next(t, messages)
	require.ErrorContains(t, seek(admin.Destination{Start: true}), "finish the upgrade first")

	r.cfg.Kafka = config.Kafka{}
	require.ErrorContains(t, seek(admin.Destination{Start: true}), "RabbitMQ has no positions")
	require.Empty(t, r.audited())
}

func TestRebuildAppliesAllAgainAndPublishesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"single": 1, "batches": 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReader(t, testenv.Kafka(t), 1)
			out := r.cluster.Topic(t, 1)
			r.cfg.Handler.Retry = config.Retry{QuickAttempts: 1, Delay: 10 * time.Millisecond}
			var failures atomic.Int32
			options := []app.HandlerOption{app.BatchSize(size), app.On(numbers(r.topic), func(ctx context.Context, tx *app.Tx, n int) error {
				if n == 3 && size == 1 && failures.Add(-1) == 0 {
					return errors.New("parked in the rebuild")
				}
				_, err := tx.ExecContext(ctx, `SELECT tailrace.publish($1, 'list', 'k', 'Number', to_jsonb($2::int))`, out, n)
				return errors.Join(err, tx.Publish(ctx, numbers(out).New(n)), list(ctx, tx, n))
			})}
			rebuild := func() {
				_, err := r.admin().Rebuild(t.Context(), "list", []string{"Applied"}, onCall)
				require.NoError(t, err)
			}
			stop := r.run(options...)
			r.send(1, 2, 3)
			r.applied(1, 2, 3)
			require.NoError(t, stop())
			// The inbox has forgotten 1, the position does not cover 3 yet, and 4 has never been read.
			testenv.Exec(t, r.db, `DELETE FROM tailrace.inbox WHERE message_id = 'number-1'`)
			testenv.Exec(t, r.db, `UPDATE tailrace.positions SET next_offset = 2`)
			r.send(4, 2)

			rebuild()
			failures.Store(1)
			r.run(options...)
			r.applied(1, 2, 3, 4)
			testenv.Until(t, r.db, `SELECT count(*) = 0 FROM tailrace.inbox WHERE resolved_at IS NULL`)
			rebuild() // while it runs
			r.send(5)
			r.applied(1, 2, 3, 4, 5)
			require.Equal(t, 10, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.events WHERE topic = $1`, out))
			require.Equal(t, []string{"rebuild", "rebuild"}, r.audited())
		})
	}
}

func TestRebuildTakesResentEventsThatTheInboxHasForgotten(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 1)
	r.start()
	r.cluster.Produce(t, &kgo.Record{Topic: r.topic, Value: []byte("1"), Headers: []kgo.RecordHeader{
		{Key: header.ID, Value: []byte("old")}, {Key: header.Resent, Value: []byte("old")}, {Key: header.UUID, Value: []byte("old")},
		{Key: header.Time, Value: []byte("2020-01-01T00:00:00Z")}, {Key: "ce_type", Value: []byte("Number")},
	}})
	r.applied(1)
	r.saved(1)
	testenv.Exec(t, r.db, `INSERT INTO tailrace.inbox_horizons (handler_id, expired_until) SELECT id, now() FROM tailrace.handlers`)
	_, err := r.admin().Rebuild(t.Context(), "list", []string{"applied"}, onCall)
	require.NoError(t, err)
	r.send(2)
	r.saved(2)
	r.applied(1, 2)
}

func TestRebuildMakesNoOutsideCallAgain(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 1)
	r.run(app.OnCall(numbers(r.topic), func(ctx context.Context, _ string, n int) ([]outbox.Event, error) {
		_, err := r.db.ExecContext(ctx, `INSERT INTO applied (n) VALUES ($1)`, n)
		return nil, err
	}))
	r.send(1, 2)
	r.saved(2)
	testenv.Exec(t, r.db, `DELETE FROM tailrace.inbox WHERE message_id = 'number-1'`)
	_, err := r.admin().Rebuild(t.Context(), "list", nil, onCall)
	require.NoError(t, err)
	r.send(3)
	r.applied(1, 2, 3)
}
