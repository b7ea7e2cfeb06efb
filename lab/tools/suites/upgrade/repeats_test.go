package upgrade_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

const insertEffect = `INSERT INTO effects (key, n) VALUES ($1, $2)`

// sent is a record, and the id that the first release finds in it.
type sent struct {
	step
	id      string
	headers []kgo.RecordHeader
}

// withEachKindOfID returns steps of one key, for a topic whose next offset is first.
func withEachKindOfID(key string, first, count int) []sent {
	list := make([]sent, count)
	for n := range list {
		name := fmt.Sprint(key, n)
		list[n] = []sent{
			{id: name, headers: []kgo.RecordHeader{{Key: "_watermill_message_uuid", Value: []byte(name)}}},
			{id: "s " + name, headers: []kgo.RecordHeader{{Key: "ce_source", Value: []byte("s")}, {Key: "ce_id", Value: []byte(name)}}},
			{id: name, headers: []kgo.RecordHeader{{Key: "id", Value: []byte(name)}}},
			{id: fmt.Sprintf("%s/0/%d", topic, first+n)},
		}[n%4]
		list[n].step = step{Key: key, N: n}
	}
	return list
}

func (r *rig) produce(list ...sent) {
	records := make([]*kgo.Record, len(list))
	for i, s := range list {
		payload, _ := json.Marshal(s.step)
		records[i] = &kgo.Record{Topic: topic, Key: []byte(s.Key), Value: payload, Headers: s.headers}
	}
	r.kafka.Produce(r, records...)
}

// applyAsFirstRelease makes the statements of that release's Dedup.
func applyAsFirstRelease(t *testing.T, db *sql.DB, list ...sent) {
	for _, s := range list {
		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		var verdict string
		require.NoError(t, tx.QueryRow(`SELECT tailrace.inbox_claim(tailrace.handler_id($1), ARRAY[$2], '{0}', 60000)`, handler, s.id).Scan(&verdict))
		if verdict == "n" {
			testenv.Exec(t, tx, insertEffect, s.Key, s.N)
		}
		require.NoError(t, tx.Commit())
	}
}

// produceHistory sends what the dump's handler has read, as a topic still has it.
func (r *rig) produceHistory() {
	var rows []struct{ ID, Payload string }
	require.NoError(r, json.Unmarshal(testenv.Value[[]byte](r, r.db, `
		SELECT json_agg(json_build_object('ID', id, 'Payload', convert_from(payload, 'UTF8')) ORDER BY seq)
		FROM tailrace.outbox_history WHERE NOT discarded`), &rows))
	require.Len(r, rows, 6)
	for _, row := range rows {
		s := sent{headers: []kgo.RecordHeader{{Key: "_watermill_message_uuid", Value: []byte(row.ID)}}}
		require.NoError(r, json.Unmarshal([]byte(row.Payload), &s.step))
		r.produce(s)
	}
}

func TestNothingIsAppliedTwiceOrSkippedAcrossTheUpgrade(t *testing.T) {
	t.Parallel()
	url := restore(t, dumpPath(1))
	old := testenv.Open(t, url)
	testenv.Exec(t, old, `CREATE TABLE effects (seq serial, key text, n integer)`)
	before, beside, after := withEachKindOfID("before", 0, 8), withEachKindOfID("beside", 8, 40), withEachKindOfID("after", 48, 4)
	applyAsFirstRelease(t, old, before[:4]...)

	r := newRig(t, "postgres", url, func(ctx context.Context, tx *app.Tx, s step) error {
		_, err := tx.ExecContext(ctx, insertEffect, s.Key, s.N)
		return err
	})
	r.produce(before...)
	r.produce(beside...)
	r.produce(after...)
	r.produce(before[:3]...) // at new offsets
	r.produceHistory()       // applied, discarded, parked, held and dead
	r.produce(sent{step: step{Key: "last"}})

	// The group has no offsets, so this release reads it all, while the first still works.
	testenv.Background(t, r.app.Run)
	testenv.Until(t, r.db, `SELECT count(*) > 4 FROM effects`)
	applyAsFirstRelease(t, old, beside...)
	testenv.Until(t, r.db, `SELECT count(*) > 0 FROM effects WHERE key = 'last'`)
	applyAsFirstRelease(t, old, after...) // a rollback

	r.await(waiting{unsent: 2, failed: 1, held: 1, dead: 1})
	require.Equal(t, 2, r.changed(r.admin.Replay(t.Context(), admin.Filter{All: true}, onCall)))
	testenv.Until(t, r.db, `SELECT count(*) >= 61 FROM effects`)
	r.await(waiting{})
	require.Equal(t, "after 4; before 8; beside 40; dead 2; failed 2; last 1; parked 2; unsent 2", testenv.Value[string](t, r.db, `
		SELECT string_agg(key || ' ' || steps, '; ' ORDER BY key COLLATE "C") FROM (
			SELECT key, count(*) AS steps FROM effects GROUP BY key HAVING array_agg(n ORDER BY seq) = array_agg(DISTINCT n ORDER BY n)) in_order_and_once`))
}

// caller is the dump's handler with an outside call, which fails once for each step.
type caller struct {
	*rig
	mu   sync.Mutex
	keys map[step][]string
}

func newCaller(t *testing.T) *caller {
	t.Parallel()
	r := newRig(t, "postgres", restore(t, dumpPath(1)), func(context.Context, *app.Tx, step) error { return nil })
	r.cfg.Handler.Retry.QuickAttempts, r.cfg.Handler.Retry.Delay = 1, time.Millisecond
	return &caller{rig: r, keys: map[step][]string{}}
}

func (c *caller) start() {
	a, err := app.New(c.db, c.cfg)
	require.NoError(c, err)
	a.Handle(handler, app.OnCall(steps, func(_ context.Context, key string, s step) ([]outbox.Event, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.keys[s] = append(c.keys[s], key); len(c.keys[s]) == 1 {
			return nil, errors.New("the provider is down")
		}
		return nil, nil
	}))
	testenv.Background(c, a.Run)
	testenv.Until(c, c.db, `SELECT own_keys_from IS NOT NULL FROM tailrace.handlers WHERE name = $1`, handler)
}

// keyOf returns the key that a step's two calls share.
func (c *caller) keyOf(s step) string {
	var keys []string
	testenv.Eventually(c, "two calls", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		keys = c.keys[s]
		return len(keys) >= 2
	})
	require.Equal(c, keys[0], keys[1])
	return keys[0]
}

func TestCallThatTheFirstReleaseMayHaveMadeKeepsItsKey(t *testing.T) {
	c := newCaller(t)
	parked := c.first("parked").ID
	unrecorded, later := withEachKindOfID("unrecorded", 0, 1)[0], withEachKindOfID("later", 0, 1)[0]
	c.produce(unrecorded)
	c.start()
	require.Equal(t, parked, c.keyOf(step{Key: "parked"}))
	require.Equal(t, unrecorded.id, c.keyOf(unrecorded.step))
	testenv.Until(t, c.db, `SELECT max(own_keys_from) < now() - interval '1 ms' FROM tailrace.handlers`) // Kafka's times are in milliseconds
	c.produce(later)
	require.NotEqual(t, later.id, c.keyOf(later.step))
}

func TestKeysStayAsTheyWereWhileTheFirstReleaseIsInTheGroup(t *testing.T) {
	c := newCaller(t)
	group := testenv.Value[string](t, c.db, `SELECT consumer_group FROM tailrace.handlers WHERE name = $1`, handler)
	old := c.kafka.Client(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit())
	testenv.Eventually(t, "the first release to join", func() bool {
		_, generation := old.GroupMetadata()
		return generation > 0
	})
	c.start()
	old.LeaveGroup()
	during := withEachKindOfID("during", 0, 1)[0]
	c.produce(during)
	require.Equal(t, during.id, c.keyOf(during.step))
}
