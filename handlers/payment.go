package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/tailrace-go/tailrace/app"
)

// chargesPerSecond is what the provider allows to all instances of the service together.
const chargesPerSecond = 2000

// ErrDeclined is a provider's final no. Any other error is tried again.
var ErrDeclined = errors.New("payment declined")

// ThrottledError is a provider's request to send it nothing for a while, as HTTP's
// status 429 is with its Retry-After header.
type ThrottledError struct{ RetryAfter time.Duration }

func (e ThrottledError) Error() string {
	return "the payment provider wants no request for " + e.RetryAfter.String()
}

// Payments is a payment provider.
type Payments interface {
	// Charge takes the amount once for each key, however often it is called, and
	// gives the same answer each time.
	Charge(ctx context.Context, idempotencyKey string, amountCents int64) (receipt string, err error)
}

// charge is the provider's answer.
type charge struct {
	receipt  string
	declined bool
}

// takePayment runs with no transaction open. A crash after the charge runs it
// again, with the same key.
func (s Service) takePayment(ctx context.Context, idempotencyKey string, o Order) (charge, error) {
	receipt, err := s.Payments.Charge(ctx, idempotencyKey, o.AmountCents)
	if throttled, ok := errors.AsType[ThrottledError](err); ok {
		return charge{}, app.PauseFor(err, throttled.RetryAfter)
	}
	if errors.Is(err, ErrDeclined) {
		// A no is an outcome of the business, not a failure of the handler.
		return charge{declined: true}, nil
	}
	return charge{receipt: receipt}, err
}

func recordPayment(ctx context.Context, tx *app.Tx, o Order, c charge) error {
	if c.declined {
		o.Reason = "payment declined"
		return tx.Publish(ctx, PaymentDeclined.New(o))
	}
	o.Receipt = c.receipt
	if _, err := tx.ExecContext(ctx, `INSERT INTO payments (order_id, receipt) VALUES ($1, $2)`, o.ID, o.Receipt); err != nil {
		return err
	}
	return tx.Publish(ctx, PaymentTaken.New(o))
}
