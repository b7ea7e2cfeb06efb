package admin_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// shape writes trees as "id(effect effect)", with a star on each match.
func shape(events []*admin.TraceEvent) string {
	var parts []string
	for _, e := range events {
		part := e.ID
		if e.Match {
			part += "*"
		}
		if len(e.Effects) > 0 {
			part += "(" + shape(e.Effects) + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

func states(e *admin.TraceEvent) map[string]admin.State {
	all := map[string]admin.State{}
	for _, d := range e.Deliveries {
		all[d.Handler] = d.State
	}
	return all
}

func TestTraceFollowsAnEventThroughItsHandlersAndTheirEvents(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	first, second := r.kafka.Topic(t, 1), r.kafka.Topic(t, 1)
	r.subscribe("absent", first)
	r.subscribe("picky", first)
	r.exec(`UPDATE tailrace.handler_topics SET event_types = '{Other}' WHERE handler_id = tailrace.handler_id('picky')`)
	r.broken.Store(true)
	r.serve(func(a *app.App) {
		a.Handle("relay", app.On(stepsOn(first), func(ctx context.Context, tx *app.Tx, s step) error {
			return tx.Publish(ctx, stepsOn(second).New(step{"parcel", s.N}))
		}))
		r.record(a, "ship", second)
	})
	id := r.publish(first, "order", 100)
	r.publish(first, "order", 101)
	r.await("one parked and one held", func(s admin.Status) bool { return s.Parked == 1 && s.Held == 1 && s.Unsent == 0 })

	roots := r.trace("order").Roots

	require.Len(t, roots, 2)
	require.Equal(t, id, roots[0].ID)
	require.Equal(t, admin.StatePublished, roots[1].State)
	require.Equal(t, r.kafka.Read(t, first, 2)[1].Offset, *roots[1].Offset)
	require.Equal(t, map[string]admin.State{"absent": admin.StateNotReceived, "relay": admin.StateApplied}, states(roots[0]))
	retrying, held := roots[0].Effects[0], roots[1].Effects[0]
	require.Equal(t, admin.StateParked, retrying.Deliveries[0].State)
	require.Contains(t, retrying.Deliveries[0].Errors[0].Error, "the provider is down")
	require.NotZero(t, retrying.Deliveries[0].NextAttemptAt)
	require.Equal(t, admin.StateHeld, held.Deliveries[0].State)
	require.Equal(t, retrying.ID, held.Deliveries[0].HeldBehind)
	require.Equal(t, id+"("+retrying.ID+"*)", shape(r.trace(" "+strings.ToUpper(retrying.ID)+"\r\n").Roots))
}

func TestTraceJoinsUnsentEventsToHistoryAndSaysWhyTheyWait(t *testing.T) {
	r := newRig(t)
	r.history("root", "order", "")
	r.history("middle", "payment", "root")
	r.history("stranger", "other", "")
	r.exec(`INSERT INTO tailrace.outbox_events (id, topic, aggregate_id, causation_id) VALUES
		('failed', 't', 'parcel', 'middle'), ('held', 't', 'parcel', 'middle'), ('free', 't', 'mail', 'root')`)
	testenv.FailEvents(t, r.db, `id = 'failed'`)

	require.Equal(t, "root*(middle(failed held) free)", shape(r.trace("root").Roots))
	require.Equal(t, "root(middle(failed* held*) free)", shape(r.trace("parcel").Roots))
	trace := r.trace("held")
	require.Equal(t, "root(middle(failed held*) free)", shape(trace.Roots))

	middle, free := trace.Roots[0].Effects[0], trace.Roots[0].Effects[1]
	require.Equal(t, "too large", middle.Effects[0].Error)
	require.Equal(t, admin.StateHeld, middle.Effects[1].State)
	require.Equal(t, "failed", middle.Effects[1].HeldBehind)
	require.Equal(t, "no forwarder is running", free.Waiting)
}

func TestTraceFindsAForeignMessageByItsIDOrItsKey(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.serve(func(a *app.App) { r.record(a, "stock", topic) })
	r.kafka.Produce(t, &kgo.Record{Topic: topic, Key: []byte("their-key"), Value: []byte("not JSON")})
	r.await("a dead letter", func(s admin.Status) bool { return s.Dead == 1 })

	for _, id := range []string{topic + "/0/0", "their-key"} {
		roots := r.trace(id).Roots
		require.Equal(t, topic+"/0/0*", shape(roots))
		require.Equal(t, admin.StateForeign, roots[0].State)
		require.Equal(t, admin.StateDead, roots[0].Deliveries[0].State)
	}
}

func TestTraceDoesNotCallAnEventUnreceivedOnceTheInboxMayHaveForgottenIt(t *testing.T) {
	r := newRig(t).configure(func(cfg *config.Config) { cfg.Retention.Inbox = 24 * time.Hour })
	r.subscribe("stock", "orders")
	r.history("old", "k", "")
	r.history("new", "k", "")
	r.exec(`CREATE TABLE tailrace.outbox_history_20010101 PARTITION OF tailrace.outbox_history FOR VALUES FROM ('2001-01-01Z') TO ('2001-01-02Z');
		UPDATE tailrace.outbox_history SET created_at = '2001-01-01Z', finished_at = '2001-01-01Z' WHERE id = 'old'`)

	roots := r.trace("k").Roots

	require.Equal(t, []admin.State{admin.StateUnknown, admin.StateNotReceived}, []admin.State{states(roots[0])["stock"], states(roots[1])["stock"]})
}

func TestTraceEndsOnCausesThatFormACircle(t *testing.T) {
	r := newRig(t)
	r.history("a", "k", "b")
	r.history("b", "k", "a")
	r.history("self", "s", "self")

	require.Equal(t, "b(a*)", shape(r.trace("a").Roots))
	require.Equal(t, "self*", shape(r.trace("self").Roots))
}

func TestTraceFindsAKeyThatEndsInASpace(t *testing.T) {
	r := newRig(t)
	r.history("e", "padded ", "")

	require.Equal(t, "e*", shape(r.trace("padded ").Roots))
}

func TestTraceOfABusyAggregateKeepsItsLatestAndSaysSo(t *testing.T) {
	r := newRig(t)
	for n := range 120 {
		r.history(fmt.Sprint("e", n), "hot", "")
	}

	trace := r.trace("hot")

	require.True(t, trace.Truncated)
	require.Len(t, trace.Roots, 100)
	require.Equal(t, "e119", trace.Roots[99].ID)
	require.False(t, r.trace("e0").Truncated)
}

func TestTraceRefusesWhatIsNoID(t *testing.T) {
	r := newRig(t)
	for id, want := range map[string]error{
		"unknown": admin.ErrNotFound, `'; DROP TABLE x; -- {"a",}\`: admin.ErrNotFound,
		" ": admin.ErrInvalid, "a\x00": admin.ErrInvalid, "\xff": admin.ErrInvalid, strings.Repeat("x", 2000): admin.ErrInvalid,
	} {
		_, err := r.Trace(r.ctx, id)
		require.ErrorIs(t, err, want, "%q", id)
	}
}
