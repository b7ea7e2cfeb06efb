package handlers

import (
	"cmp"
	"context"
	"time"

	"github.com/tailrace-go/tailrace/app"
)

// payment is the state of an order that waits for the provider's answer.
type payment = app.State[Order]

// paymentSaga has an order paid for in time, or gives its stock back.
func (s Service) paymentSaga() app.HandlerOption {
	return app.Saga(
		app.Start(StockReserved, s.requestCharge),
		app.Step(ChargeAnswered, answered),
		app.OnDeadline("pay", timedOut),
		app.AfterEnd(ChargeAnswered, answeredLate),
	)
}

func (s Service) requestCharge(ctx context.Context, tx *app.Tx, p *payment, o Order) error {
	// Every version of the service charges under this event's id, so none charges twice in an upgrade.
	o.ChargeKey = app.EnvelopeOf(ctx).ID
	p.Data = o
	p.Deadline("pay", cmp.Or(s.PayWithin, 15*time.Minute))
	return tx.Publish(ctx, ChargeRequested.New(o))
}

func answered(ctx context.Context, tx *app.Tx, p *payment, o Order) error {
	if o.Receipt == "" {
		return decline(ctx, tx, p, "payment declined")
	}
	p.End()
	return tx.Publish(ctx, PaymentTaken.New(o))
}

func timedOut(ctx context.Context, tx *app.Tx, p *payment) error {
	return decline(ctx, tx, p, "payment timed out")
}

func decline(ctx context.Context, tx *app.Tx, p *payment, reason string) error {
	p.Data.Reason = reason
	p.End()
	return tx.Publish(ctx, PaymentDeclined.New(p.Data))
}

// answeredLate compensates: the order is cancelled by now, so its money goes back.
func answeredLate(ctx context.Context, tx *app.Tx, _ *payment, o Order) error {
	if o.Receipt == "" {
		return nil
	}
	return tx.Publish(ctx, RefundRequested.New(o))
}
