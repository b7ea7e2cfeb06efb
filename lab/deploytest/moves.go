package deploytest

import (
	"context"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// A change moves the route for Refunded from "orders", where it is in before, to another handler.
type change struct {
	to                string
	after, undeclared version
}

var (
	before = version{"orders": {on("Paid"), on("Refunded")}, "mail": {on("Sent")}}

	split = change{"refunds",
		version{"orders": {on("Paid")}, "mail": {on("Sent")}, "refunds": {on("Refunded"), with(app.MovedFrom("orders")), with(app.BatchSize(10))}},
		version{"orders": {on("Paid")}, "mail": {on("Sent")}, "refunds": {on("Refunded")}}}
	merge = change{"all",
		version{"all": {on("Paid"), on("Refunded"), on("Sent"), with(app.MovedFrom("orders", "mail"))}},
		version{"all": {on("Paid"), on("Refunded"), on("Sent"), with(app.MovedFrom("mail"))}}}
	move = change{"mail",
		version{"orders": {on("Paid")}, "mail": {on("Sent"), on("Refunded"), with(app.MovedFrom("orders")), with(app.Concurrency(4))}},
		version{"orders": {on("Paid")}, "mail": {on("Sent"), on("Refunded")}}}
)

func (s *service) move(c change) {
	traffic := func() { s.publishToEachKey("Paid", "Refunded", "Sent", "Refunded") }
	stopOld := s.start(before)
	s.faults.Store("Refunded parked", errForNow)
	s.faults.Store("Refunded dead", errForGood)
	s.publish("parked", "Refunded", "Refunded")
	s.publish("dead", "Refunded", "Refunded")
	s.awaitStuck("orders")
	traffic()

	err := s.build(c.undeclared).Run(s.Context())
	require.ErrorIs(s, err, app.ErrHandlerIdentity)
	require.ErrorContains(s, err, `app.MovedFrom("orders")`)

	stopNew := s.start(c.after)
	traffic()
	stopOld()
	s.awaitStuck(c.to)
	traffic()

	// The rollback, also of what the new version has yet to read.
	stopOld = s.start(before)
	traffic()
	stopNew()
	s.awaitStuck("orders")
	traffic()
	stopOld()

	s.start(c.after)
	s.faults.Clear()
	replayed, err := s.admin.Replay(s.Context(), admin.Filter{Handler: c.to}, admin.Change{Actor: "test"})
	require.NoError(s, err)
	require.Equal(s, 1, replayed.Changed)
	traffic()
	s.allApplied()
	s.inKeyOrder("Paid", "Refunded")
	require.Equal(s, c.to, testenv.Value[string](s, s.db, `SELECT string_agg(DISTINCT handler, ' ') FROM effects WHERE key IN ('parked', 'dead')`))
}

// awaitStuck waits until a handler has the parked message, the dead letter, and one held behind each.
func (s *service) awaitStuck(handler string) {
	s.Helper()
	s.awaitStatus("the stuck messages under "+handler, func(status admin.Status) bool {
		return slices.ContainsFunc(status.Handlers, func(h admin.HandlerStatus) bool {
			return h.Handler == handler && h.Parked == 1 && h.Dead == 1 && h.Held == 2
		})
	})
}

func stuckHalf(s *service) {
	s.start(twoRoutes)()
	release := make(chan struct{})
	s.start(version{"orders": {on("Paid")}, "refunds": {with(app.MovedFrom("orders")),
		with(app.On(kind(s.topic, "Refunded"), func(context.Context, *app.Tx, step) error { <-release; return nil }))}})
	defer close(release)
	s.publishToEachKey("Refunded")
	for _, key := range keys {
		s.publish("other "+key, "Paid")
	}
	s.awaitEffects(len(keys))
}

func pausedHalf(s *service) {
	stop := s.start(before)
	s.faults.Store("Paid p", errForNow)
	s.faults.Store("Refunded r", errForNow)
	s.publish("p", "Paid")
	s.publish("r", "Refunded")
	s.until(`SELECT count(*) = 2 FROM tailrace.inbox WHERE state = 'parked'`)
	stop()
	s.faults.Clear()

	testenv.Exec(s, s.db, `INSERT INTO tailrace.handler_controls (handler_id, paused_at) VALUES (tailrace.handler_id('orders'), now())`)
	const writes = `SELECT xmin::text FROM tailrace.inbox WHERE event_type = 'Paid' AND key = 'p'`
	written := testenv.Value[string](s, s.db, writes)
	s.start(split.after)
	s.publish("live", "Paid")
	s.publishToEachKey("Refunded")
	s.until(`SELECT count(*) = $1 FROM effects WHERE handler = 'refunds'`, len(keys)+1)
	require.Zero(s, testenv.Value[int](s, s.db, `SELECT count(*) FROM effects WHERE handler = 'orders'`))
	require.Equal(s, written, testenv.Value[string](s, s.db, writes), "a paused handler's row is not taken and given back")

	testenv.Exec(s, s.db, `DELETE FROM tailrace.handler_controls`)
	s.allApplied()
}
