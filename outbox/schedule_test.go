package outbox_test

import (
	"database/sql"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

var reminder = outbox.Define[string]("reminders", "Reminder")

func commit(t *testing.T, db *sql.DB, out *outbox.Outbox, events ...outbox.Event) {
	tx := begin(t, db)
	require.NoError(t, out.Publish(t.Context(), tx, events...))
	require.NoError(t, tx.Commit())
}

func waiting(t *testing.T, db *sql.DB) []string {
	return testenv.Value[pq.StringArray](t, db, `SELECT array_agg(name || ' ' || id ORDER BY name) FROM tailrace.events WHERE status = 'SCHEDULED'`)
}

func TestSchedulingReplacingAndCancellingCommitWithTheTransaction(t *testing.T) {
	db, out := setUp(t)
	first, second := reminder.New("first").After(time.Hour).Named("a"), reminder.New("second").After(time.Minute).Named("a")
	commit(t, db, out, first)

	undone := begin(t, db)
	require.NoError(t, out.Publish(t.Context(), undone, second, reminder.New("").After(0).Named("b")))
	for _, want := range []bool{true, false} {
		stopped, err := out.Unschedule(t.Context(), undone, "a")
		require.NoError(t, err)
		require.Equal(t, want, stopped)
	}
	require.NoError(t, undone.Rollback())
	require.Equal(t, []string{"a " + first.ID}, waiting(t, db))

	commit(t, db, out, second)
	require.Equal(t, []string{"a " + second.ID}, waiting(t, db))
	require.Equal(t, `"second" 00:01:00`, testenv.Value[string](t, db, `SELECT convert_from(payload, 'UTF8') || ' ' || (due_at - created_at) FROM tailrace.events`))
	id := testenv.Value[string](t, db, `SELECT tailrace.schedule('a', now(), 'other', NULL, NULL, NULL, '{}')`)
	require.Equal(t, []string{"a " + id}, waiting(t, db))
	require.Equal(t, "true false", testenv.Value[string](t, db, `SELECT tailrace.unschedule('a') || ' ' || tailrace.unschedule('a')`))
}

func TestScheduledEventHasTheColumnsOfOneSentAtOnce(t *testing.T) {
	db, out := setUp(t)
	event := outbox.Event{
		ID: "1", Topic: "t", Type: "T", AggregateType: "a", AggregateID: "k", ContentType: "x/y", Payload: []byte{0, 255},
		Headers: map[string]string{"own": "\x00", "correlation_id": "c", "causation_id": "d", "traceparent": "p"},
	}
	commit(t, db, out, event)
	commit(t, db, out, outbox.FromMessage("", event.After(0).Message()))
	const arguments = `'sql', 'a', 'k', 'T', '{"n": 1}', '{"own": 1, "correlation_id": "c", "causation_id": "d", "traceparent": "p"}')`
	testenv.Exec(t, db, `SELECT tailrace.publish(`+arguments+`, tailrace.schedule(NULL, now(), `+arguments)
	require.Len(t, waiting(t, db), 2)

	testenv.Exec(t, db, `SELECT tailrace.release_scheduled(0, 0, '{}', false, '{}', 10, 1000)`)
	require.Equal(t, "2 2", testenv.Value[string](t, db, `SELECT string_agg(n::text, ' ') FROM (
		SELECT count(*) AS n FROM tailrace.outbox_events e GROUP BY to_jsonb(e) - 'seq' - 'created_at' - 'id') alike`))
}

func TestCopiesOfAnEventForDifferentTimesHaveTheirOwnIDs(t *testing.T) {
	db, out := setUp(t)
	e := reminder.New("")
	commit(t, db, out, e, e.After(time.Hour), e.After(2*time.Hour), e.After(time.Hour).Named("a"))
	require.Equal(t, 4, testenv.Value[int](t, db, `SELECT count(DISTINCT id) FROM tailrace.events`))

	e.ID = "chosen"
	require.ErrorContains(t, out.Publish(t.Context(), begin(t, db), e, e.After(time.Hour)), "same id")
}

func TestGoAndSQLRefuseTheSameTimesAndNames(t *testing.T) {
	db, out := setUp(t)
	now := time.Now()
	for _, c := range []struct {
		name    string
		due     time.Time
		problem string
	}{
		{"past", now.AddDate(-10, 0, 0), ""},
		{"far", now.AddDate(99, 11, 0), ""},
		{strings.Repeat("é", 1024), now, ""},
		{` 'a"; --\ `, now, ""},
		{"zero", time.Time{}, "before the year 2000"},
		{"epoch", time.Unix(0, 0), "before the year 2000"},
		{"seconds as milliseconds", time.UnixMilli(now.Unix()), "before the year 2000"},
		{"too far", now.AddDate(100, 1, 0), "over 100 years"},
		{"milliseconds as seconds", time.Unix(now.UnixMilli(), 0), "over 100 years"},
		{"", now, "1 to 2048 bytes"},
		{strings.Repeat("é", 1024) + "x", now, "1 to 2048 bytes"},
		{"line\n", now, "control character"},
	} {
		tx := begin(t, db)
		fromGo := out.Publish(t.Context(), tx, reminder.New("").At(c.due).Named(c.name))
		require.NoError(t, tx.Commit())
		_, fromSQL := db.Exec(`SELECT tailrace.schedule($1, to_timestamp($2), 't', NULL, NULL, NULL, NULL)`, c.name, c.due.Unix())
		if c.problem == "" {
			require.NoError(t, fromGo)
			require.NoError(t, fromSQL)
			continue
		}
		require.ErrorIs(t, fromGo, outbox.ErrRefused)
		require.ErrorContains(t, fromGo, c.problem)
		require.ErrorContains(t, fromSQL, strings.TrimPrefix(fromGo.Error(), `the outbox refused an event: topic "reminders": `))
	}
	require.True(t, testenv.Value[bool](t, db, `SELECT due_at = created_at FROM tailrace.events WHERE name = 'past'`))

	tx := begin(t, db)
	for problem, e := range map[string]outbox.Event{
		"add After or At": reminder.New("").Named("a"), "100 years": reminder.New("").After(math.MaxInt64),
		"year 2000": reminder.New("").After(time.Until(time.Time{})), "control": reminder.New("").After(0).Named("\xff"),
	} {
		require.ErrorContains(t, out.Publish(t.Context(), tx, e), problem)
	}
	_, err := out.Unschedule(t.Context(), tx, "")
	require.ErrorIs(t, err, outbox.ErrRefused)
	require.NoError(t, tx.Commit())
	for problem, call := range map[string]string{
		"unset": `schedule('a', NULL, 't', NULL, NULL, NULL, NULL)`, "100 years": `schedule('a', 'infinity', 't', NULL, NULL, NULL, NULL)`,
		"not legal": `schedule('a', now(), 'a b', NULL, NULL, NULL, NULL)`, "2048": `unschedule(NULL)`,
	} {
		_, err := db.Exec(`SELECT tailrace.` + call)
		require.ErrorContains(t, err, problem)
	}
}

func TestUnscheduleNeverAnswersFromAnOldSnapshot(t *testing.T) {
	db, out := setUp(t)
	for _, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelSerializable} {
		for name, meanwhile := range map[string]string{
			"sent":      `SELECT tailrace.release_scheduled(0, 0, '{}', false, '{}', 10, 1000)`,
			"scheduled": `SELECT tailrace.schedule('scheduled', now(), 't', NULL, NULL, NULL, NULL)`,
			"unknown":   `SELECT`,
		} {
			testenv.Exec(t, db, `DELETE FROM tailrace.scheduled_events`)
			commit(t, db, out, reminder.New("").After(0).Named("sent"))
			tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: level})
			require.NoError(t, err)
			testenv.Exec(t, tx, `SELECT 1`)
			testenv.Exec(t, db, meanwhile)
			stopped, err := out.Unschedule(t.Context(), tx, name)
			require.False(t, stopped)
			if name == "unknown" {
				require.NoError(t, errors.Join(err, tx.Commit()))
				require.Len(t, waiting(t, db), 1)
			} else {
				require.Equal(t, "40001", store.SQLState(err), name)
				require.NoError(t, tx.Rollback())
			}
		}
	}
}

func TestCancelThatWaitsForAReplacementStopsTheNewEvent(t *testing.T) {
	db, out := setUp(t)
	for _, cancelsFirst := range []bool{false, true} {
		commit(t, db, out, reminder.New("").After(time.Hour).Named("a"))
		replacing := begin(t, db)
		if cancelsFirst {
			testenv.Exec(t, replacing, `SELECT tailrace.unschedule('a')`)
		}
		require.NoError(t, out.Publish(t.Context(), replacing, reminder.New("").After(time.Minute).Named("a")))
		stopped := make(chan bool)
		go func() {
			var answer bool
			_ = db.QueryRow(`SELECT tailrace.unschedule('a')`).Scan(&answer)
			stopped <- answer
		}()
		testenv.Until(t, db, `SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
		require.NoError(t, replacing.Commit())
		require.True(t, <-stopped, "the replacement cancels first: %t", cancelsFirst)
		require.Empty(t, waiting(t, db))
	}
}

func TestRebuildNeitherSchedulesNorCancels(t *testing.T) {
	db, out := setUp(t)
	kept := reminder.New("").After(time.Hour).Named("a")
	commit(t, db, out, kept)
	tx := begin(t, db)
	testenv.Exec(t, tx, `SET LOCAL tailrace.rebuilding = on`)
	require.NoError(t, out.Publish(t.Context(), tx, reminder.New("").After(0).Named("a"), reminder.New("").After(0)))
	stopped, err := out.Unschedule(t.Context(), tx, "a")
	require.NoError(t, err)
	require.False(t, stopped)
	require.NoError(t, tx.Commit())
	require.Equal(t, []string{"a " + kept.ID}, waiting(t, db))
}

func TestMessageThatHasLostItsTimeIsRefusedAndNotSentEarly(t *testing.T) {
	db, out := setUp(t)
	msg := reminder.New("").After(time.Hour).Message()
	msg.SetContext(t.Context())
	require.ErrorContains(t, out.Publisher(t.Context(), begin(t, db)).Publish("reminders", msg), "lost its time")
}
