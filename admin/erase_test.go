package admin_test

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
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
