package admin_test

import (
	"database/sql"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func ids(list ...string) admin.Filter { return admin.Filter{IDs: list} }

func (r *rig) auditLog() []admin.AuditEntry {
	log, err := r.Audit(r.ctx, admin.Page{})
	require.NoError(r.t, err)
	return log.Entries
}

func TestReplayAndDiscardOfDeadLettersReleaseTheirKeysInOrder(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.broken.Store(true)
	r.serve(func(a *app.App) { r.record(a, "stock", topic) })
	replayed, discarded, parked := r.publish(topic, "a", 0), r.publish(topic, "b", 0), r.publish(topic, "c", 100)
	held := r.publish(topic, "a", 1)
	r.publish(topic, "a", 2)
	r.publish(topic, "b", 1)
	r.await("all to be stuck", func(s admin.Status) bool { return s.Dead == 2 && s.Held == 3 && s.Parked == 1 })
	r.broken.Store(false)

	details, err := r.Show(r.ctx, replayed)
	require.NoError(t, err)
	require.JSONEq(t, `{"Key": "a", "N": 0}`, string(details.Items[0].Payload))
	require.Equal(t, "Step", details.Items[0].Headers["ce_type"])
	require.Contains(t, details.Items[0].Errors[0].Error, "no stock for a")
	_, err = r.Discard(r.ctx, ids(held), onCall)
	require.ErrorContains(t, err, "it follows once "+replayed)
	_, err = r.Replay(r.ctx, ids(parked), onCall)
	require.ErrorContains(t, err, "--state parked")

	_, err = r.Replay(r.ctx, ids(replayed), onCall)
	require.NoError(t, err)
	_, err = r.Discard(r.ctx, ids(discarded), onCall)
	require.NoError(t, err)
	_, err = r.Replay(r.ctx, admin.Filter{State: " Parked "}, onCall)
	require.NoError(t, err)

	r.awaitSteps("stock", "a", "0 1 2")
	r.awaitSteps("stock", "b", "1")
	r.awaitSteps("stock", "c", "100")
	change := r.trace(discarded).Roots[0].Changes[0]
	require.Equal(t, []string{"discard", "on-call", "fixed"}, []string{change.Action, change.Actor, change.Reason})
	_, err = r.Replay(r.ctx, ids(replayed), onCall)
	require.ErrorIs(t, err, admin.ErrNotFound)
	require.ErrorContains(t, err, "stock: applied")
}

func TestReplayAndDiscardOfFailedEventsReleaseTheirKeysInOrder(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	topic := r.smallTopic()
	r.serve(nil)
	discarded, afterDiscarded := r.publishOversized(topic, "a"), r.publish(topic, "a", 1)
	replayed, afterReplayed := r.publishOversized(topic, "b"), r.publish(topic, "b", 1)
	r.await("two failed events", func(s admin.Status) bool { return s.Failed == 2 })

	result, err := r.Discard(r.ctx, ids(discarded), onCall)
	require.NoError(t, err)
	require.Equal(t, []int{1, 1, 0, 1}, []int{result.Matched, result.Events, result.Messages, result.Changed})
	r.kafka.Read(t, topic, 1)
	_, err = kadm.NewClient(r.kafka.Client(t)).AlterTopicConfigs(r.ctx, []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("100000")}}, topic)
	require.NoError(t, err)
	_, err = r.Replay(r.ctx, ids(replayed), onCall)
	require.NoError(t, err)

	require.Equal(t, []string{afterDiscarded, replayed, afterReplayed}, r.idsOn(topic, 3))
	require.Equal(t, "DISCARDED", r.value(`SELECT status FROM tailrace.events WHERE id = $1`, discarded))
}

// idsOn waits for n records of a topic, and returns their ids.
func (r *rig) idsOn(topic string, n int) (found []string) {
	for _, record := range r.kafka.Read(r.t, topic, n) {
		for _, h := range record.Headers {
			if h.Key == "ce_id" {
				found = append(found, string(h.Value))
			}
		}
	}
	return found
}

func TestABulkChangeGoesInChunksWithOneAuditEntryAndOnlyOverWhatWasConfirmed(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 1001, "bug %s")
	r.deadLetters("mail", 1, "bug %s")
	var progress []int
	change := onCall
	change.Progress = func(done, _ int) { progress = append(progress, done) }
	change.Confirm = func(preview admin.Result) bool {
		r.deadLetters("stock", 1, "bug %s")
		return preview.Matched == 1002
	}

	result, err := r.Discard(r.ctx, admin.Filter{All: true}, change)

	require.NoError(t, err)
	require.Equal(t, 1002, result.Changed)
	require.Len(t, progress, 4, "500, 500 and 1 of one handler, and 1 of the other")
	require.Equal(t, 1002, progress[3])
	require.EqualValues(t, 1, r.status().Dead)
	log := r.auditLog()
	require.Len(t, log, 1)
	require.Equal(t, []int{1002, 1000, 2}, []int{log[0].Changed, len(log[0].IDs), len(log[0].Groups)})
	require.Equal(t, "all", log[0].Target)
}

func TestADiscardSparesADeadLetterThatWasReplayedWhileItAsked(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 2, "bug %s")
	change := onCall
	change.Confirm = func(admin.Result) bool { return errorOf(r.Replay(r.ctx, ids("m-1"), onCall)) == nil }

	result, err := r.Discard(r.ctx, admin.Filter{All: true}, change)

	require.NoError(t, err)
	require.Equal(t, []int{2, 1}, []int{result.Matched, result.Changed})
	require.EqualValues(t, 1, r.status().Parked)
	result, err = r.Discard(r.ctx, admin.Filter{State: admin.StateParked}, onCall)
	require.NoError(t, err)
	require.Equal(t, 1, result.Changed)
}

func TestAChangeThatIsNotMeantOrNotClearChangesNothing(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 2, "bug %s")
	all, now := admin.Filter{All: true}, time.Now()
	for name, c := range map[string]struct {
		filter admin.Filter
		change admin.Change
		want   error
	}{
		"dry run":          {all, admin.Change{Actor: "a", DryRun: true}, nil},
		"declined":         {all, admin.Change{Actor: "a", Reason: "r", Confirm: func(admin.Result) bool { return false }}, admin.ErrDeclined},
		"no actor":         {all, admin.Change{Reason: "r"}, admin.ErrInvalid},
		"no reason":        {all, admin.Change{Actor: "a", Reason: " "}, admin.ErrInvalid},
		"no filter":        {admin.Filter{}, onCall, admin.ErrInvalid},
		"blank id":         {admin.Filter{IDs: []string{""}, All: true}, onCall, admin.ErrInvalid},
		"blank topic":      {admin.Filter{Handler: "stock", Topic: " "}, onCall, admin.ErrInvalid},
		"blank error":      {admin.Filter{Handler: "stock", Error: ` "" `}, onCall, admin.ErrInvalid},
		"blank state":      {admin.Filter{Handler: "stock", State: " "}, onCall, admin.ErrInvalid},
		"unknown state":    {admin.Filter{State: "applied"}, onCall, admin.ErrInvalid},
		"period backwards": {admin.Filter{Since: now, Until: now.Add(-time.Hour)}, onCall, admin.ErrInvalid},
		"unknown handler":  {admin.Filter{Handler: "stok"}, onCall, admin.ErrNotFound},
		"one unknown id":   {ids("m-1", "m-9"), onCall, admin.ErrNotFound},
		"id off its topic": {admin.Filter{IDs: []string{"m-1"}, Topic: "other"}, onCall, admin.ErrNotFound},
	} {
		_, err := r.Discard(r.ctx, c.filter, c.change)
		require.ErrorIs(t, err, c.want, name)
		require.EqualValues(t, 2, r.status().Dead, name)
	}
	require.Empty(t, r.auditLog())
	for _, page := range []admin.Page{{Limit: -1}, {Limit: 1001}, {After: "1-2x"}} {
		_, err := r.List(r.ctx, admin.Filter{}, page)
		require.ErrorIs(t, err, admin.ErrInvalid)
	}
}

func TestAChangeCommitsWithItsAuditEntryOrNotAtAllAndOutlastsADeadlock(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 1, "bug %s")
	r.exec(`CREATE SEQUENCE tries;
		CREATE FUNCTION obstruct() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			CASE nextval('tries') WHEN 1 THEN RAISE disk_full; WHEN 2 THEN RAISE deadlock_detected; ELSE RETURN NEW; END CASE; END $$;
		CREATE TRIGGER obstruct BEFORE INSERT ON tailrace.audit FOR EACH ROW EXECUTE FUNCTION obstruct()`)

	_, err := r.Discard(r.ctx, ids("m-1"), onCall)
	require.ErrorContains(t, err, "discard stopped after 0 of 1")
	require.EqualValues(t, 1, r.status().Dead)

	result, err := r.Discard(r.ctx, ids("m-1"), onCall)
	require.NoError(t, err)
	require.Equal(t, 1, result.Changed)
	require.Len(t, r.auditLog(), 1)
}

func TestDiscardWorksAfterHistoryHasRunOutOfDays(t *testing.T) {
	r := newRig(t)
	r.exec(`DO $$ BEGIN EXECUTE (SELECT 'DROP TABLE ' || string_agg(inhrelid::regclass::text, ', ') FROM pg_inherits
		WHERE inhparent = 'tailrace.outbox_history'::regclass); END $$;
		INSERT INTO tailrace.outbox_events (id, topic) VALUES ('e', 't')`)
	testenv.FailEvents(t, r.db, `id = 'e'`)
	require.EqualValues(t, 1, r.status().Failed)

	_, err := r.Discard(r.ctx, ids("e"), onCall)

	require.NoError(t, err)
	require.Equal(t, admin.StateDiscarded, r.trace("e").Roots[0].State)
}

func TestTheOperationsWorkOnEitherDriverWhateverTheDatabasesSettings(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"postgres", "pgx"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			url := testenv.DatabaseURL(t)
			r := rigOn(t, url)
			r.deadLetters("stock", 2, "bug %s")
			r.history("sent", "k", "m-1")
			r.exec(`DO $$ DECLARE setting text; BEGIN
				FOREACH setting IN ARRAY ARRAY['timezone = ''Pacific/Kiritimati''', 'datestyle = ''German''', 'bytea_output = escape', 'search_path = nowhere'] LOOP
					EXECUTE format('ALTER DATABASE %I SET %s', current_database(), setting);
				END LOOP; END $$`)
			if driver == "postgres" {
				url = testenv.PgBouncer(t, url)
			}
			db, err := sql.Open(driver, url)
			require.NoError(t, err)
			defer db.Close()
			r.Admin, err = admin.New(db, r.cfg)
			require.NoError(t, err)

			require.WithinDuration(t, time.Now(), r.status().At, 10*time.Minute)
			require.Equal(t, "m-1*(sent)", shape(r.trace("k-1").Roots))
			details, err := r.Show(r.ctx, "m-1")
			require.NoError(t, err)
			require.Equal(t, "body", string(details.Items[0].Payload))
			since := time.Now().Add(-time.Hour)
			replayed, err := r.Replay(r.ctx, admin.Filter{Since: since}, onCall)
			require.NoError(t, err)
			resent, err := r.Resend(r.ctx, admin.HistoryFilter{Since: since}, onCall)
			require.NoError(t, err)
			require.Equal(t, []int{2, 1, 2}, []int{replayed.Changed, resent.Changed, len(r.auditLog())})
			for _, finding := range r.findings("") {
				require.NotContains(t, finding.Message, "could not be checked")
			}
		})
	}
}
