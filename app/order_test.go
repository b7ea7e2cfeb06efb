package app_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// accounts is a rig whose transactions publish a balance and write it to a row.
type accounts struct {
	*rig
	*app.App
	topic string
}

func newAccounts(t *testing.T) accounts {
	t.Parallel()
	r := newRig(t)
	testenv.Exec(t, r.db, `CREATE TABLE accounts (id text PRIMARY KEY, balances text); INSERT INTO accounts VALUES ('a', ''), ('b', '')`)
	a, err := app.New(r.db, r.cfg)
	require.NoError(t, err)
	return accounts{r, a, r.kafka.Topic(t, 1)}
}

func (a accounts) announce(ctx context.Context, tx *app.Tx, id string, cents int) error {
	return tx.Publish(ctx, outbox.Event{Topic: a.topic, AggregateID: id, Payload: []byte(strconv.Itoa(cents))})
}

func setBalance(ctx context.Context, tx *app.Tx, id string, cents int) error {
	_, err := tx.ExecContext(ctx, `UPDATE accounts SET balances = balances || ' ' || $2 WHERE id = $1`, id, strconv.Itoa(cents))
	return err
}

// requireRowOrder forwards, and wants each key's records in the order of its row's writes.
func (a accounts) requireRowOrder(records int) {
	testenv.Background(a.T, a.Run)
	read := map[string]string{}
	for _, record := range a.kafka.Read(a.T, a.topic, records) {
		read[string(record.Key)] += " " + string(record.Value)
	}
	for _, id := range []string{"a", "b"} {
		require.Equal(a.T, testenv.Value[string](a.T, a.db, `SELECT balances FROM accounts WHERE id = $1`, id), read[id], id)
	}
}

func TestEventsFollowTheRowWhenATransactionPublishesBeforeItWrites(t *testing.T) {
	a, ctx := newAccounts(t), t.Context()
	require.NoError(t, a.InTx(ctx, func(first *app.Tx) error {
		require.NoError(t, a.announce(ctx, first, "a", 1))
		testenv.Exec(t, first, `SAVEPOINT undone`)
		require.NoError(t, a.announce(ctx, first, "a", -1))
		testenv.Exec(t, first, `ROLLBACK TO undone; SAVEPOINT kept`)
		require.NoError(t, a.announce(ctx, first, "b", 7))

		// The other neither waits nor fails, and may be in any language.
		testenv.Exec(t, a.db, fmt.Sprintf(`SELECT tailrace.publish('%s', NULL, 'a', NULL, '2'); UPDATE accounts SET balances = ' 2' WHERE id = 'a'`, a.topic))

		require.NoError(t, a.announce(ctx, first, "a", 3))
		require.NoError(t, setBalance(ctx, first, "b", 7))
		require.NoError(t, setBalance(ctx, first, "a", 1))
		return setBalance(ctx, first, "a", 3)
	}))
	a.requireRowOrder(4)
}

func TestEventsFollowTheRowHoweverTransactionsRace(t *testing.T) {
	a, ctx := newAccounts(t), t.Context()
	const writers, each = 6, 25
	var racing sync.WaitGroup
	for w := range writers {
		racing.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for n := range each {
				steps := []func(context.Context, *app.Tx, string, int) error{a.announce, setBalance}
				id, first := []string{"a", "b"}[random.IntN(2)], random.IntN(2)
				assert.NoError(t, a.InTx(ctx, func(tx *app.Tx) error {
					if err := steps[first](ctx, tx, id, w*each+n); err != nil {
						return err
					}
					return steps[1-first](ctx, tx, id, w*each+n)
				}))
			}
		})
	}
	racing.Wait()
	a.requireRowOrder(writers * each)
}
