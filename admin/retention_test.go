package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

const century = 100 * 365 * 24 * time.Hour

// serveOnce runs a service with a retention until that is stored, and then unsets it.
func (r *rig) serveOnce(retention config.Retention) {
	stop := r.configure(func(cfg *config.Config) { cfg.Retention = retention }).serve(nil)
	testenv.Until(r.t, r.db, `SELECT EXISTS (SELECT FROM tailrace.retention)`)
	require.NoError(r.t, stop())
	r.configure(func(cfg *config.Config) { cfg.Retention = config.Retention{} })
}

func TestCleanupTraceAndDoctorGoByTheRetentionOfAServiceThatOnlyPublishes(t *testing.T) {
	r := newRig(t)
	r.subscribe("stock", "orders")
	r.history("old", "k", "")
	r.exec(`CREATE TABLE tailrace.outbox_history_20010101 PARTITION OF tailrace.outbox_history FOR VALUES FROM ('2001-01-01Z') TO ('2001-01-02Z');
		UPDATE tailrace.outbox_history SET created_at = '2001-01-01Z', finished_at = '2001-01-01Z'`)
	r.serveOnce(config.Retention{History: century, Inbox: century})

	done, err := r.Cleanup(r.ctx, onCall)

	require.NoError(t, err)
	require.Empty(t, done.DaysDropped)
	require.Equal(t, century, done.HistoryRetention.Duration())
	require.Equal(t, admin.StateNotReceived, states(r.trace("old").Roots[0])["stock"])
	require.Empty(t, r.findings("cleanup"))
}

func TestCleanupShortensAnotherProcessesRetentionOnlyWhenConfirmed(t *testing.T) {
	r := newRetained(t)
	_, err := r.admin(config.Retention{History: century}).Cleanup(t.Context(), onCall)
	require.NoError(t, err)
	shorter := r.admin(config.Retention{History: time.Hour})
	answering := func(yes bool) admin.Change {
		return admin.Change{Actor: "on-call", Confirm: func(admin.Result) bool { return yes }}
	}

	preview, err := shorter.Cleanup(t.Context(), admin.Change{Actor: "on-call", DryRun: true})
	require.NoError(t, err)
	require.Equal(t, []string{"2001-01-01"}, preview.DaysLeft)
	_, err = shorter.Cleanup(t.Context(), answering(false))
	require.ErrorIs(t, err, admin.ErrDeclined)
	require.Equal(t, "3153600000", r.list("value", "retention"))

	done, err := shorter.Cleanup(t.Context(), answering(true))
	require.NoError(t, err)
	require.Equal(t, []string{"2001-01-01"}, done.DaysDropped)
	require.Equal(t, "TAILRACE_HISTORY_RETENTION=1h", r.list("target", "audit WHERE action = 'set retention'"))
}

func TestPayloadsStayOutOfHistoryUntilASettingSaysOtherwise(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.smallTopic()
	r.serveOnce(config.Retention{OmitPayloads: true})
	const kept = `SELECT count(payload) || ' of ' || count(*) FROM tailrace.outbox_history`

	r.serve(nil)
	r.publish(topic, "sent", 1)
	r.publishOversized(topic, "discarded")
	r.await("a failed event alone", func(s admin.Status) bool { return s.Failed == 1 && s.Unsent == 1 })
	_, err := r.Discard(r.ctx, admin.Filter{All: true}, onCall)
	require.NoError(t, err)
	require.Equal(t, "0 of 2", r.value(kept))

	_, err = r.configure(func(cfg *config.Config) { cfg.Retention.KeepPayloads = true }).Cleanup(r.ctx, onCall)
	require.NoError(t, err)
	r.publish(topic, "sent", 2)
	r.awaitSent()
	require.Equal(t, "1 of 3", r.value(kept))
}
