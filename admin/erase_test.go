package admin_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

var privacyRequest = admin.Change{Actor: "on-call", Reason: "privacy request"}

// retained is a database with one expired day, 2001-01-01, that holds events of
// a few aggregates, and with messages of customer 42 in every state.
type retained struct {
	*testing.T
	db *sql.DB
}

func newRetained(t *testing.T) retained {
	t.Parallel()
	r := retained{t, testenv.Open(t, testenv.DatabaseURL(t))}
	require.NoError(t, migrations.Up(t.Context(), r.db, config.Config{Logger: testenv.Logger(t)}))
	r.exec(`
		CREATE TABLE tailrace.outbox_history_20010101 PARTITION OF tailrace.outbox_history
			FOR VALUES FROM ('2001-01-01Z') TO ('2001-01-02Z');
		INSERT INTO tailrace.outbox_history (seq, id, aggregate_type, aggregate_id, payload, headers, created_at, finished_at, discarded, topic, source)
		SELECT seq, id, type, key, payload::bytea, '{"email": "a@example.com"}', '2001-01-01Z', '2001-01-01Z', false, type || 's', 'shop'
		FROM (VALUES (1, 'made', 'customer', '42', 'secret'), (2, 'tombstone', 'customer', '42', NULL),
			(3, 'other type', 'order', '42', 'secret'), (4, 'other id', 'customer', '43', 'secret'),
			(5, 'spaced id', 'customer', '43 ', 'secret')) AS v (seq, id, type, key, payload);
		SELECT tailrace.publish('customers', 'customer', '42', 'Moved', '"secret"');
		INSERT INTO tailrace.inbox (handler_id, seq, message_id, state, resolved_at, key, headers, payload, errors)
		SELECT 1, seq, id, state, CASE WHEN state = 'discarded' THEN now() END, key::bytea,
			jsonb_build_object('ce_aggregatetype', type), 'secret', '[{"error": "secret"}]'
		FROM (VALUES (1, 'discarded', 'discarded', '42', 'customer'), (2, 'untyped', 'discarded', '42', NULL),
			(3, 'other type', 'discarded', '42', 'order'), (4, 'other id', 'discarded', '43', 'customer'),
			(5, 'parked', 'parked', '42', 'customer'), (6, 'dead', 'dead', '42', 'customer')) AS v (seq, id, state, key, type)`)
	return r
}

func (r retained) exec(query string) {
	r.Helper()
	_, err := r.db.ExecContext(r.Context(), query)
	require.NoError(r, err)
}

// list joins a column's values, in order.
func (r retained) list(column, from string) (values string) {
	r.Helper()
	query := `SELECT coalesce(string_agg(v, ', ' ORDER BY v), '') FROM (SELECT (` + column + `)::text AS v FROM tailrace.` + from + `) listed`
	require.NoError(r, r.db.QueryRowContext(r.Context(), query).Scan(&values))
	return values
}

func (r retained) admin(retention config.Retention) *admin.Admin {
	r.Helper()
	a, err := admin.New(r.db, config.Config{Retention: retention, Logger: testenv.Logger(r)})
	require.NoError(r, err)
	return a
}

func TestEraseRemovesOneAggregateAndSaysWhatItLeft(t *testing.T) {
	r := newRetained(t)
	r.exec(`INSERT INTO tailrace.history_days (day, archive_begun_at) VALUES ('2000-12-31', now())`)
	a, customer := r.admin(config.Retention{}), admin.Aggregate{ID: "42", Type: "customer"}

	erasure, err := a.Erase(t.Context(), customer, privacyRequest)

	require.NoError(t, err)
	require.Equal(t, 4, erasure.Changed)
	require.Equal(t, admin.Unreached{
		UnsentEvents: 1, ParkedMessages: 1, DeadLetters: 1, ArchivedDays: []string{"2000-12-31"}, Topics: []string{"customers"},
	}, erasure.Unreached)
	require.Len(t, erasure.Warnings, 5)
	require.Equal(t, "made, tombstone", r.list("id", "outbox_history WHERE payload IS NULL AND headers IS NULL"))
	require.Equal(t, "made", r.list("id", "outbox_history WHERE erased"))
	require.Equal(t, "discarded, untyped", r.list("message_id", "inbox WHERE payload IS NULL AND headers IS NULL AND errors IS NULL"))
	require.Equal(t, "42", r.list("aggregate_id", "outbox_events WHERE payload IS NOT NULL"))
	require.Equal(t, `on-call erase key="42" aggregate_type="customer" privacy request 4`, r.list("concat_ws(' ', actor, action, target, reason, changed)", "audit"))

	again, err := a.Erase(t.Context(), customer, privacyRequest)
	require.NoError(t, err)
	require.Zero(t, again.Changed)
}

func TestEraseChangesNothingUnlessItIsMeantAndClear(t *testing.T) {
	r := newRetained(t)
	a := r.admin(config.Retention{})

	preview, err := a.Erase(t.Context(), admin.Aggregate{ID: "42"}, admin.Change{Actor: "on-call", DryRun: true})
	require.NoError(t, err)
	require.Equal(t, 6, preview.Matched)
	_, err = a.Erase(t.Context(), admin.Aggregate{ID: "42"}, admin.Change{Actor: "on-call", Reason: "r", Confirm: func(admin.Result) bool { return false }})
	require.ErrorIs(t, err, admin.ErrDeclined)
	_, err = a.Erase(t.Context(), admin.Aggregate{ID: "42"}, admin.Change{Actor: "on-call"})
	require.ErrorContains(t, err, "needs a reason")
	for aggregate, want := range map[admin.Aggregate]error{
		{}: admin.ErrInvalid, {ID: "4\x002"}: admin.ErrInvalid, {ID: "42", Type: " "}: admin.ErrInvalid,
		{ID: strings.Repeat("4", 2000)}: admin.ErrInvalid, {ID: "4%"}: admin.ErrNotFound, {ID: "43", Type: "order"}: admin.ErrNotFound,
	} {
		_, err := a.Erase(t.Context(), aggregate, privacyRequest)
		require.ErrorIs(t, err, want, aggregate)
	}

	require.Empty(t, r.list("id", "outbox_history WHERE headers IS NULL"))
	require.Empty(t, r.list("message_id", "inbox WHERE payload IS NULL"))
	require.Empty(t, r.list("action", "audit"))
}

func TestEraseNeverTakesAnIDWithSpacesForTheOneWithout(t *testing.T) {
	r := newRetained(t)
	a := r.admin(config.Retention{})

	_, err := a.Erase(t.Context(), admin.Aggregate{ID: "42 "}, privacyRequest)
	require.ErrorContains(t, err, "spaces at its ends")
	_, err = a.Erase(t.Context(), admin.Aggregate{ID: "43 "}, privacyRequest)
	require.NoError(t, err)

	require.Equal(t, "spaced id", r.list("id", "outbox_history WHERE erased"))
}

func TestEraseReportsACopyThatWasResentWhileItAsked(t *testing.T) {
	r := newRetained(t)
	a, change := r.admin(config.Retention{}), privacyRequest
	change.Confirm = func(admin.Result) bool {
		return errorOf(a.Resend(t.Context(), admin.HistoryFilter{Key: "43", IncludeOld: true}, onCall)) == nil
	}

	erasure, err := a.Erase(t.Context(), admin.Aggregate{ID: "43"}, change)

	require.NoError(t, err)
	require.Equal(t, 1, erasure.Unreached.UnsentEvents)
}

func TestEraseTakesALargeAggregateInSeveralTransactions(t *testing.T) {
	r := newRetained(t)
	r.exec(`INSERT INTO tailrace.outbox_history (seq, id, aggregate_id, payload, created_at, finished_at, discarded, topic, source)
		SELECT 100 + n, n, 'busy', 'secret', now(), now(), false, 'orders', 'shop' FROM generate_series(1, 5001) AS n`)

	erasure, err := r.admin(config.Retention{}).Erase(t.Context(), admin.Aggregate{ID: "busy"}, privacyRequest)

	require.NoError(t, err)
	require.Equal(t, 5001, erasure.Changed)
	require.Equal(t, "1, 5000", r.list("changed", "audit"))
}

func TestEraseReachesTheKeysOfAppliedMessagesAndTheTextsOfErrors(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("k", 300)
	r.applied("at once", "user", "44")
	r.applied("untyped", "", "44")
	r.applied("other type", "order", "44")
	r.applied("other id", "user", "45")
	r.applied("long", "user", text.Identifier(long))
	r.history("refused", "44", "")
	r.exec(`UPDATE tailrace.outbox_history SET discarded = true, payload = NULL, error = 'too large for a@example.com';
		INSERT INTO tailrace.inbox (handler_id, seq, message_id, state, resolved_at, key, aggregate_type, errors)
		VALUES (1, 1, 'retried', 'applied', now(), '44', 'user', '[{"error": "no mailbox for a@example.com"}]'),
			(1, 2, 'retried order', 'applied', now(), '44', 'order', '[{"error": "no stock"}]');
		INSERT INTO tailrace.handler_controls (handler_id, throttled_until, throttle_error, breaker_until, breaker_error)
		VALUES (1, now(), 'slow down, a@example.com', now() + interval '1 hour', 'GET /users/44 failed'),
			(2, now() + interval '1 hour', 'quota used up', now(), 'no mailbox for a@example.com')`)
	user := admin.Aggregate{ID: "44", Type: "user"}
	shown, err := r.Erase(r.ctx, user, dryRun)
	change := r.confirming(shown.Result, err)
	r.applied("newcomer", "user", "44")

	erasure, err := r.Erase(r.ctx, user, change)

	require.NoError(t, err)
	require.Equal(t, []int{1, 3, 4}, []int{shown.Events, shown.Messages, erasure.Changed})
	require.Contains(t, erasure.Warnings, "what arrived after the preview keeps its data (1): erase again")
	require.Equal(t, "long, newcomer, other id, other type, retried order",
		r.value(`SELECT string_agg(message_id, ', ' ORDER BY message_id) FROM tailrace.inbox WHERE num_nonnulls(key, applied_key, errors) > 0`))
	require.Empty(t, r.value(`SELECT max(error) FROM tailrace.outbox_history`))
	require.Equal(t, "quota used up", r.value(`SELECT string_agg(concat(throttle_error, breaker_error), '') FROM tailrace.handler_controls`))

	for _, changed := range []int{1, 0} {
		erasure, err = r.Erase(r.ctx, admin.Aggregate{ID: long}, privacyRequest)
		require.NoError(t, err)
		require.Equal(t, changed, erasure.Changed)
	}
	r.notFound(long)
}

func TestAnInterruptedEraseOfManyAppliedMessagesGoesOnWhereItStopped(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state, applied_key)
		SELECT 1, now(), n, 'applied', 'busy' FROM generate_series(1, 10001) AS n`)
	shown, err := r.Erase(r.ctx, admin.Aggregate{ID: "busy"}, dryRun)
	change := r.confirming(shown.Result, err)
	interrupted, interrupt := context.WithCancel(r.ctx)
	defer interrupt()
	change.Progress = func(int, int) { interrupt() }
	_, err = r.Erase(interrupted, admin.Aggregate{ID: "busy"}, change)
	require.ErrorContains(t, err, "stopped after 5000 of 10001")

	erasure, err := r.Erase(r.ctx, admin.Aggregate{ID: "busy"}, change)

	require.NoError(t, err)
	require.Equal(t, 10001, erasure.Changed)
	require.Equal(t, "0", r.value(`SELECT count(applied_key) FROM tailrace.inbox`))
}

func TestEraseRemovesTheStateOfEndedSagasAndNamesTheOpen(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO tailrace.sagas (handler_id, id, aggregate_type, other_keys, started_at, closed_at, data)
		VALUES (1, '42', 'user', NULL, now(), now(), '"own"'), (2, '42', 'order', NULL, now(), now(), '"other type"'),
			(3, '42', 'user', NULL, now(), NULL, '"open"'), (4, 'order-1', 'order', '{42,payment-1}', now(), now(), '"took part"'),
			(1, '43', 'user', NULL, now(), now(), '"other id"')`)

	for _, sagas := range []int{2, 0} {
		erasure, err := r.Erase(r.ctx, admin.Aggregate{ID: "42", Type: "user"}, privacyRequest)
		require.NoError(t, err)
		require.Equal(t, []int{sagas, sagas, 1}, []int{erasure.Sagas, erasure.Changed, erasure.Unreached.OpenSagas})
		require.Contains(t, erasure.Warnings, "open sagas keep their state (1): erase again once they have ended")
	}
	require.Equal(t, `"open" "other id" "other type"`, r.value(`SELECT string_agg(data::text, ' ' ORDER BY data::text) FROM tailrace.sagas`))
	require.Equal(t, "{payment-1}", r.value(`SELECT other_keys::text FROM tailrace.sagas WHERE id = 'order-1'`))
}
