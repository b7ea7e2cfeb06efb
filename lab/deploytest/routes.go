package deploytest

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

var (
	oneRoute  = version{"orders": {on("Paid")}}
	twoRoutes = version{"orders": {on("Paid"), on("Refunded")}}
)

func newRoute(s *service) {
	s.start(oneRoute)
	// The old version has looked at the routes before the new one registers.
	s.store(kind(s.topic, "Noise").New(step{Key: "a"}))
	s.awaitSkipped("Noise", 1)

	s.start(twoRoutes)
	s.publishToEachKey("Paid", "Refunded", "Refunded", "Paid", "Refunded")
	s.allApplied()
	s.inKeyOrder("Paid", "Refunded")
}

func newRouteRolledBack(s *service) {
	s.start(oneRoute)()
	stop := s.start(twoRoutes)
	s.faults.Store("Refunded failed", errForNow)
	s.publish("failed", "Refunded", "Paid")
	s.until(`SELECT count(*) = 2 FROM tailrace.inbox WHERE state = 'parked'`)
	stop()
	attempts := testenv.Value[int](s, s.db, `SELECT sum(attempts) FROM tailrace.inbox`)

	stop = s.start(oneRoute)
	s.publishToEachKey("Paid", "Refunded", "Paid")
	s.publish("free", "Paid")
	waiting := s.awaitWaiting("Refunded", len(keys)+1)
	require.Contains(s, waiting.String(), fmt.Sprintf(`app.Dropped(%q, "Refunded")`, s.topic))
	s.awaitEffects(len(keys) + 1)
	require.Equal(s, attempts, testenv.Value[int](s, s.db, `SELECT sum(attempts) FROM tailrace.inbox`), "waiting costs no attempt")
	stop()

	// Nor does a deploy of something else give the route up.
	s.start(version{"orders": {on("Paid"), on("Shipped")}})
	s.publish("late", "Refunded")
	s.awaitWaiting("Refunded", len(keys)+2)

	s.faults.Clear()
	s.start(twoRoutes)
	s.allApplied()
	s.inKeyOrder("Paid", "Refunded")
}

func routePublishedBeforeRun(s *service) {
	s.start(oneRoute)
	early := s.build(twoRoutes)
	for _, end := range []error{errForNow, nil} { // what is rolled back has told nobody
		require.Equal(s, end, early.InTx(s.Context(), func(tx *app.Tx) error {
			for range 2 {
				event := kind(s.topic, "Refunded").New(step{Key: "k"})
				if end == nil {
					event = s.event(s.topic, "Refunded", "k")
				}
				require.NoError(s, tx.Publish(s.Context(), event))
			}
			return end
		}))
	}
	s.awaitWaiting("Refunded", 1)
	testenv.Background(s, early.Run)
	s.allApplied()
}

func topicPublishedBeforeRun(s *service) {
	returns := s.broker.NewTopic(s.T)
	audit := []part{func(*service, string) app.HandlerOption { // so that the topic has a reader already
		return app.OnMessage(returns, "", func(*message.Message) ([]*message.Message, error) { return nil, nil })
	}}
	s.start(version{"orders": {on("Paid")}, "audit": audit})
	early := s.build(version{"orders": {on("Paid"), onTopic(returns, "Returned")}, "audit": audit})
	require.NoError(s, early.InTx(s.Context(), func(tx *app.Tx) error { return tx.Publish(s.Context(), s.event(returns, "Returned", "k")) }))
	s.until(`SELECT count(*) = 1 FROM tailrace.inbox`)
	testenv.Background(s, early.Run)
	s.allApplied()
}

func newTopicRolledBack(s *service) {
	returns := s.broker.NewTopic(s.T)
	twoTopics := version{"orders": {on("Paid"), onTopic(returns, "Returned")}}
	s.start(oneRoute)
	stop := s.start(twoTopics)
	s.faults.Store("Returned failed", errForNow)
	s.store(s.event(returns, "Returned", "failed"), s.event(returns, "Returned", "failed"))
	for _, key := range keys {
		s.store(s.event(returns, "Returned", key), s.event(s.topic, "Paid", key))
	}
	s.awaitEffects(2 * len(keys))
	s.until(`SELECT count(*) = 2 FROM tailrace.inbox WHERE state = 'parked'`)
	stop()

	s.store(s.event(returns, "Returned", "a"))
	s.awaitWaiting("Returned", 1)
	s.faults.Clear()
	s.start(twoTopics)
	s.allApplied()
}

func removedRoute(s *service) {
	s.start(twoRoutes)()
	s.start(oneRoute)
	s.publish("k", "Refunded", "Paid")
	s.awaitEffects(1)
	s.awaitSkipped("Refunded", 1)
}

func removalLikeRollback(s *service) {
	s.start(oneRoute)()
	s.start(twoRoutes)()
	stop := s.start(oneRoute)
	s.publish("k", "Refunded", "Paid", "Refunded", "Refunded", "Paid")
	s.until(`SELECT count(*) = 5 FROM tailrace.inbox`)
	s.awaitWaiting("Refunded", 1)
	stop()

	dropped := version{"orders": {on("Paid"), with(app.Dropped(s.topic, "Refunded"))}}
	stop = s.start(dropped)
	s.awaitEffects(2)
	s.awaitSkipped("Refunded", 3)
	stop()

	// A late restart of the version with the route does not undo the declaration.
	s.start(twoRoutes)()
	stop = s.start(dropped)
	s.publish("k", "Refunded", "Paid")
	s.awaitEffects(3)
	s.inKeyOrder("Paid")
	stop()

	// But the declaration does not count against a newer version that has it again.
	s.start(version{"orders": {on("Paid"), on("Refunded"), on("Shipped")}})()
	s.start(dropped)
	s.publish("k", "Refunded")
	s.awaitWaiting("Refunded", 1)
}
