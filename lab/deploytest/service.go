// Package deploytest has the tests of deploys that every broker must pass: versions
// of a service start, run side by side and are rolled back, while events flow.
package deploytest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

// Broker is how a service reaches the broker under test.
type Broker struct {
	Config  config.Config
	Options []app.Option
	// NewTopic returns a topic that no other test uses.
	NewTopic func(*testing.T) string
}

// Run runs every test.
func Run(t *testing.T, b Broker) {
	for name, test := range map[string]func(*service){
		"a new route beside the old version":     newRoute,
		"a new route that is rolled back":        newRouteRolledBack,
		"a route that is published before Run":   routePublishedBeforeRun,
		"a new topic that is rolled back":        newTopicRolledBack,
		"a topic that is published before Run":   topicPublishedBeforeRun,
		"a route that is removed":                removedRoute,
		"a removal that looks like a rollback":   removalLikeRollback,
		"a split":                                func(s *service) { s.move(split) },
		"a merge":                                func(s *service) { s.move(merge) },
		"a move":                                 func(s *service) { s.move(move) },
		"a paused half of a split holds only it": pausedHalf,
		"a stuck half of a split delays only it": stuckHalf,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newService(t, b))
		})
	}
}

// step is an event. N ascends within a key.
type step struct {
	Key string
	N   int64
}

// service is a database, a topic, and a record of what has been published to it.
type service struct {
	*testing.T
	broker Broker
	db     *sql.DB
	admin  *admin.Admin
	topic  string

	last      int64
	published map[string][]int64 // by "type key"
	faults    sync.Map           // by "type key", the error that its messages fail with
}

var (
	errForNow  = errors.New("failing for now")
	errForGood = middleware.Permanent(errors.New("failing for good"))
)

func newService(t *testing.T, b Broker) *service {
	b.Config.Logger = testenv.Logger(t)
	b.Config.Handler.Retry = config.Retry{QuickAttempts: 1, Delay: 20 * time.Millisecond, MaxDelay: 100 * time.Millisecond, MaxAttempts: 100_000}
	s := &service{T: t, broker: b, db: testenv.Open(t, testenv.DatabaseURL(t)), topic: b.NewTopic(t), published: map[string][]int64{}}
	s.broker.Config.Service = "shop-" + s.topic // its groups are its own
	require.NoError(t, migrations.Up(t.Context(), s.db, b.Config))
	testenv.Exec(t, s.db, `CREATE TABLE effects (seq serial, handler text, type text, key text, n bigint)`)
	var err error
	s.admin, err = admin.New(s.db, config.Config{})
	require.NoError(t, err)
	return s
}

func kind(topic, eventType string) outbox.Definition[step] {
	return outbox.Define(topic, eventType, outbox.KeyedBy("walk", func(s step) string { return s.Key }))
}

// version is the handlers of a service, by name.
type version map[string][]part

// part makes a route or a setting of the handler with a name.
type part func(s *service, handler string) app.HandlerOption

func with(option app.HandlerOption) part {
	return func(*service, string) app.HandlerOption { return option }
}

func on(eventType string) part { return onTopic("", eventType) }

func onTopic(topic, eventType string) part {
	return func(s *service, handler string) app.HandlerOption {
		from := topic
		if from == "" {
			from = s.topic
		}
		return app.On(kind(from, eventType), func(ctx context.Context, tx *app.Tx, e step) error {
			if fault, fails := s.faults.Load(eventType + " " + e.Key); fails {
				return fault.(error)
			}
			_, err := tx.ExecContext(ctx, `INSERT INTO effects (handler, type, key, n) VALUES ($1, $2, $3, $4)`, handler, eventType, e.Key, e.N)
			return err
		})
	}
}

func (s *service) build(v version) *app.App {
	a, err := app.New(s.db, s.broker.Config, s.broker.Options...)
	require.NoError(s, err)
	for name, parts := range v {
		var options []app.HandlerOption
		for _, p := range parts {
			options = append(options, p(s, name))
		}
		a.Handle(name, options...)
	}
	return a
}

// start returns once an instance of v has registered.
func (s *service) start(v version) (stop func()) {
	s.Helper()
	a, ended := s.build(v), make(chan struct{})
	finish := testenv.Background(s, func(ctx context.Context) error { defer close(ended); return a.Run(ctx) })
	stop = func() { require.NoError(s, finish()) }
	select {
	case <-a.Running():
	case <-ended:
		stop()
	}
	return stop
}

func (s *service) event(topic, eventType, key string) outbox.Event {
	s.last++
	s.published[eventType+" "+key] = append(s.published[eventType+" "+key], s.last)
	return kind(topic, eventType).New(step{key, s.last})
}

func (s *service) store(events ...outbox.Event) {
	a := s.build(nil)
	require.NoError(s, a.InTx(s.Context(), func(tx *app.Tx) error { return tx.Publish(s.Context(), events...) }))
}

// publish stores an event of each of types, in turn, for one key.
func (s *service) publish(key string, types ...string) {
	var events []outbox.Event
	for _, eventType := range types {
		events = append(events, s.event(s.topic, eventType, key))
	}
	s.store(events...)
}

// keys is enough to reach each of four partitions.
var keys = []string{"a", "b", "c", "d", "e", "f", "g", "h"}

func (s *service) publishToEachKey(types ...string) {
	for _, key := range keys {
		s.publish(key, types...)
	}
}

func (s *service) until(query string, args ...any) {
	s.Helper()
	testenv.Until(s, s.db, query, args...)
}

func (s *service) awaitEffects(n int) {
	s.Helper()
	s.until(`SELECT count(*) >= $1 FROM effects`, n)
}

// allApplied waits for every event, and checks that each was applied once, and in order
// within its key and type.
func (s *service) allApplied() {
	s.Helper()
	s.until(`SELECT count(DISTINCT n) = $1 FROM effects`, s.last)
	for of, numbers := range s.published {
		applied := testenv.Value[pq.Int64Array](s, s.db, `SELECT array_agg(n ORDER BY seq) FROM effects WHERE type || ' ' || key = $1`, of)
		require.Equal(s, numbers, []int64(applied), of)
	}
}

// inKeyOrder checks the order within each key, across these types.
func (s *service) inKeyOrder(types ...string) {
	s.Helper()
	require.Zero(s, testenv.Value[int](s, s.db, `SELECT count(*) FROM (
		SELECT n <= lag(n) OVER (PARTITION BY key ORDER BY seq) AS late FROM effects WHERE type = ANY ($1)) e WHERE late`, pq.StringArray(types)))
}

func (s *service) awaitStatus(what string, holds func(admin.Status) bool) (status admin.Status) {
	s.Helper()
	testenv.Eventually(s, "a status with "+what, func() bool {
		var err error
		status, err = s.admin.Status(s.Context())
		return err == nil && holds(status)
	})
	return status
}

func (s *service) awaitWaiting(eventType string, keys int) admin.AwaitedRoute {
	s.Helper()
	return s.awaitStatus(fmt.Sprintf("%d keys that wait for %s", keys, eventType), func(status admin.Status) bool {
		return len(status.Waiting) == 1 && status.Waiting[0].Type == eventType && status.Waiting[0].Keys == int64(keys)
	}).Waiting[0]
}

// awaitSkipped allows for more: a record that is delivered again is counted again.
func (s *service) awaitSkipped(eventType string, messages int) {
	s.Helper()
	s.awaitStatus(fmt.Sprintf("%d skipped of %s", messages, eventType), func(status admin.Status) bool {
		return len(status.Skipped) == 1 && status.Skipped[0].Type == eventType && status.Skipped[0].Messages >= int64(messages)
	})
}
