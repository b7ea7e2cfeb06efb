package app_test

// The saga of docs/scheduling.md.

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

type Purchase struct{ ID string }

func purchaseEvent(name string) outbox.Definition[Purchase] {
	return outbox.Define(name, name, outbox.KeyedBy("purchase", func(p Purchase) string { return p.ID }))
}

var (
	OrderPlaced, PaymentTaken, StockReserved = purchaseEvent("Placed"), purchaseEvent("Paid"), purchaseEvent("Reserved")
	Confirmed, RefundDue, StockDue           = purchaseEvent("Confirmed"), purchaseEvent("RefundDue"), purchaseEvent("StockDue")
)

type Checkout struct{ Paid, Reserved bool }

func begin(_ context.Context, _ *app.Tx, s *app.State[Checkout], _ Purchase) error {
	s.Deadline("pay", 15*time.Minute)
	return nil
}

func paid(ctx context.Context, tx *app.Tx, s *app.State[Checkout], p Purchase) error {
	if s.Data.Paid = true; !s.Data.Reserved {
		return nil
	}
	s.End()
	return tx.Publish(ctx, Confirmed.New(p))
}

func reserved(ctx context.Context, tx *app.Tx, s *app.State[Checkout], p Purchase) error {
	if s.Data.Reserved = true; !s.Data.Paid {
		return nil
	}
	s.End()
	return tx.Publish(ctx, Confirmed.New(p))
}

func cancel(ctx context.Context, tx *app.Tx, s *app.State[Checkout]) error {
	s.End()
	switch p := (Purchase{s.ID()}); {
	case s.Data.Paid:
		return refund(ctx, tx, s, p)
	case s.Data.Reserved:
		return release(ctx, tx, s, p)
	}
	return nil
}

func refund(ctx context.Context, tx *app.Tx, _ *app.State[Checkout], p Purchase) error {
	return tx.Publish(ctx, RefundDue.New(p))
}

func release(ctx context.Context, tx *app.Tx, _ *app.State[Checkout], p Purchase) error {
	return tx.Publish(ctx, StockDue.New(p))
}

func newCheckout(t *testing.T) *tailracetest.Env {
	t.Parallel()
	env := tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t)})
	a := env.App
	a.Handle("checkout", app.Saga(
		app.Start(OrderPlaced, begin),
		app.Step(PaymentTaken, paid),
		app.Step(StockReserved, reserved),
		app.OnDeadline("pay", cancel),
		app.AfterEnd(PaymentTaken, refund),
		app.AfterEnd(StockReserved, release),
	))
	return env
}

func TestACheckoutThatRunsOutOfTimeCompensatesForWhatCameBeforeAndAfter(t *testing.T) {
	env, p := newCheckout(t), Purchase{"42"}

	env.Deliver(OrderPlaced.New(p), PaymentTaken.New(p))
	env.Advance(15 * time.Minute)
	require.True(t, tailracetest.SagaOf[Checkout](env, "checkout", p.ID).Ended)
	require.Len(t, tailracetest.Published(env, RefundDue), 1)

	env.Deliver(StockReserved.New(p))
	require.Len(t, tailracetest.Published(env, StockDue), 1)
	require.Empty(t, tailracetest.Published(env, Confirmed))
}

func TestACheckoutIsConfirmedInAnyOrder(t *testing.T) {
	env, p := newCheckout(t), Purchase{"42"}
	saga := func() tailracetest.Saga[Checkout] { return tailracetest.SagaOf[Checkout](env, "checkout", p.ID) }
	require.Zero(t, saga())

	env.Deliver(StockReserved.New(p))
	require.Equal(t, tailracetest.Saga[Checkout]{Waiting: 1}, saga())
	env.Deliver(OrderPlaced.New(p))
	env.Advance(14 * time.Minute)
	require.Equal(t, tailracetest.Saga[Checkout]{Started: true, Data: Checkout{Reserved: true}, Deadlines: []string{"pay"}}, saga())
	env.Deliver(PaymentTaken.New(p))
	env.Advance(time.Hour)

	require.Equal(t, []Purchase{p}, tailracetest.Published(env, Confirmed))
	require.Empty(t, tailracetest.Published(env, StockDue))
}
