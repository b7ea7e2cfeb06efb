//go:build upgrade

package lastrelease

import (
	"slices"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

// The keys of the streams whose first payment is stuck, named for its state and its end.
const (
	failedReplayed  = "failed-replayed"
	failedDiscarded = "failed-discarded"
	deadReplayed    = "dead-replayed"
	deadDiscarded   = "dead-discarded"
	parkedReplayed  = "parked-replayed"
)

var stuckKeys = []string{failedReplayed, failedDiscarded, deadReplayed, deadDiscarded, parkedReplayed}

// outage makes the shipping handler fail for the orders in the table unshippable.
const outage = `
	CREATE TABLE unshippable (order_id uuid);
	CREATE FUNCTION refuse_shipment() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF NEW.order_id IN (SELECT order_id FROM unshippable) THEN
			RAISE 'no carrier';
		END IF;
		RETURN NEW;
	END $$;
	CREATE TRIGGER refuse BEFORE INSERT ON shipments FOR EACH ROW EXECUTE FUNCTION refuse_shipment()`

// waiting is the counts of "tailrace status".
type waiting struct{ Unsent, Failed, Parked, Held, Dead int }

// item is a row of "tailrace list" or "tailrace show".
type item struct {
	ID, Key, State, Error, Group string
	Payload                      []byte
}

type items struct{ Items []item }

// leaveStuckWork has the last release finish some orders and leave failed events and
// dead letters, each with another behind it. No instance runs afterwards, so the first
// payment of the stream that will be parked is unsent.
func (s *shop) leaveStuckWork() {
	s.kafka.CreateTopic(s, payments, 3, "max.message.bytes=20000")
	s.start(0, last, "TAILRACE_HANDLER_RETRY_MAX_ATTEMPTS=3")
	testenv.Exec(s, s.db, outage)
	for _, p := range []product{settles, outOfStock, declined} {
		require.NoError(s, s.order(s.Context(), p, 0))
	}
	unshippable := func() string {
		return testenv.Value[string](s, s.db, `INSERT INTO unshippable VALUES (gen_random_uuid()) RETURNING order_id`)
	}
	for _, key := range []string{failedReplayed, failedDiscarded} {
		require.NoError(s, s.pay(s.Context(), key, uuid.NewString(), 30_000))
	}
	for _, key := range []string{deadReplayed, deadDiscarded} {
		require.NoError(s, s.pay(s.Context(), key, unshippable(), 1))
	}
	s.payBehind(failedReplayed, failedDiscarded, deadReplayed, deadDiscarded)
	testenv.Until(s, s.db, `SELECT bool_and(status <> 'PENDING') FROM orders`)
	await(s, "the last release's status", waiting{Unsent: 4, Failed: 2, Held: 2, Dead: 2}, func() waiting { return cli[waiting](s, last, "status") })
	s.stop(0)
	require.NoError(s, s.pay(s.Context(), parkedReplayed, unshippable(), 1))
	s.payBehind(parkedReplayed)
}

func (s *shop) payBehind(keys ...string) {
	for _, key := range keys {
		require.NoError(s, s.pay(s.Context(), key, uuid.NewString(), 1))
	}
}

// awaitStuck waits until r's CLI lists the first payment of each stuck stream in its
// state, and the later ones that have reached the handler as held.
func (s *shop) awaitStuck(r release) {
	s.ledger.Lock()
	held := len(s.ledger.streams[deadReplayed]) + len(s.ledger.streams[deadDiscarded]) + len(s.ledger.streams[parkedReplayed]) - 3
	s.ledger.Unlock()
	count := func(state string) int {
		return len(slices.DeleteFunc(cli[items](s, r, "list", "--state", state, "--limit", "1000").Items, func(i item) bool {
			return !slices.Contains(stuckKeys, i.Key) || state == "held" && (i.Key == failedReplayed || i.Key == failedDiscarded)
		}))
	}
	await(s, "what "+r.name+" lists", waiting{Failed: 2, Parked: 1, Held: held, Dead: 2}, func() waiting {
		return waiting{Failed: count("failed"), Parked: count("parked"), Held: count("held"), Dead: count("dead")}
	})
}

// repair ends the causes, and has this release's CLI find, show, and replay or discard each stuck payment.
func (s *shop) repair() {
	show := func(key, state, cause string) string {
		listed := cli[items](s, current, "list", "--state", state, "--key", key).Items
		require.Len(s, listed, 1, key)
		shown := cli[items](s, current, "show", listed[0].ID).Items
		require.Len(s, shown, 1, key)
		require.Equal(s, state, shown[0].State)
		require.Contains(s, shown[0].Error, cause)
		s.ledger.Lock()
		defer s.ledger.Unlock()
		require.Contains(s, string(shown[0].Payload), s.ledger.streams[key][0])
		return listed[0].ID
	}
	change := func(args ...string) int { return cli[struct{ Changed int }](s, current, args...).Changed }

	require.Equal(s, 2, change("discard", "--reason", "refunded", show(failedDiscarded, "failed", "large"), show(deadDiscarded, "dead", "no carrier")))
	replayed := []string{"replay", show(failedReplayed, "failed", "large"), show(deadReplayed, "dead", "no carrier")}
	show(parkedReplayed, "parked", "no carrier")
	s.ledger.Lock()
	for _, key := range []string{failedDiscarded, deadDiscarded} {
		s.ledger.streams[key] = s.ledger.streams[key][1:]
	}
	s.ledger.Unlock()

	testenv.Exec(s, s.db, `DELETE FROM unshippable`)
	altered, err := kadm.NewClient(s.kafka.Client(s)).AlterTopicConfigs(s.Context(),
		[]kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1000000")}}, payments)
	require.NoError(s, err)
	require.NoError(s, altered[0].Err)
	require.Equal(s, 2, change(replayed...))
	change("replay", "--state", "parked", "--key", parkedReplayed, "--yes") // its own retry may have come first
}
