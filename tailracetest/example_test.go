package tailracetest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

type Payment struct {
	Account string
	Cents   int
}

var (
	byAccount = outbox.KeyedBy("account", func(p Payment) string { return p.Account })
	Paid      = outbox.Define("payments", "Paid", byAccount)
	Credited  = outbox.Define("accounts", "Credited", byAccount)
)

func credit(ctx context.Context, tx *app.Tx, p Payment) error {
	if p.Cents <= 0 {
		return app.Permanent(errors.New("the amount is not positive"))
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO ledger VALUES ($1, $2)`, p.Account, p.Cents); err != nil {
		return err
	}
	return tx.Publish(ctx, Credited.New(p))
}

func newLedger(t *testing.T) *tailracetest.Env {
	env := tailracetest.New(t, onServer(t))
	_, err := env.DB.Exec(`CREATE TABLE ledger (account text, cents integer)`)
	require.NoError(t, err)
	env.App.Handle("ledger", app.On(Paid, credit))
	return env
}

func TestAPaymentIsCreditedOnce(t *testing.T) {
	t.Parallel()
	env := newLedger(t)

	paid := Paid.New(Payment{"ada", 500})
	env.Deliver(paid, paid)

	var balance int
	require.NoError(t, env.DB.QueryRow(`SELECT sum(cents) FROM ledger`).Scan(&balance))
	require.Equal(t, 500, balance)
	require.Equal(t, []Payment{{"ada", 500}}, tailracetest.Published(env, Credited))
}

func TestABadPaymentHoldsOnlyItsOwnAccount(t *testing.T) {
	t.Parallel()
	env := newLedger(t)

	env.Deliver(Paid.New(Payment{"ada", -1}), Paid.New(Payment{"ada", 500}), Paid.New(Payment{"bob", 700}))

	dead := env.DeadLetters()
	require.Len(t, dead, 1)
	require.Contains(t, dead[0].Error, "not positive")
	require.Equal(t, []Payment{{"bob", 700}}, tailracetest.Published(env, Credited))
}

func Example() {
	// In a _test.go file: func TestCredit(t *testing.T).
	_ = func(t *testing.T) {
		env := tailracetest.New(t, config.Config{})
		if _, err := env.DB.Exec(`CREATE TABLE ledger (account text, cents integer)`); err != nil {
			t.Fatal(err)
		}
		env.App.Handle("ledger", app.On(Paid, credit))

		env.Deliver(Paid.New(Payment{"ada", 500}))
		env.RunUntilQuiet()

		if credited := tailracetest.Published(env, Credited); len(credited) != 1 {
			t.Errorf("credited %v, want one payment", credited)
		}
	}
}
