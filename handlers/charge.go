package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/outbox"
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
	// Refund gives a charge back, once for each key.
	Refund(ctx context.Context, idempotencyKey, receipt string) error
}

// charge runs with no transaction open, and returns the receipt, or "" for a no. A crash
// after the charge runs it again, with the same key.
func (s Service) charge(ctx context.Context, _ string, o Order) (string, error) {
	receipt, err := s.Payments.Charge(ctx, o.ChargeKey, o.AmountCents)
	if throttled, ok := errors.AsType[ThrottledError](err); ok {
		return "", app.PauseFor(err, throttled.RetryAfter)
	}
	if errors.Is(err, ErrDeclined) {
		return "", nil // an outcome of the business, not a failure of the handler
	}
	return receipt, err
}

func recordCharge(ctx context.Context, tx *app.Tx, o Order, receipt string) error {
	if o.Receipt = receipt; receipt != "" {
		if _, err := tx.ExecContext(ctx, `INSERT INTO payments (order_id, receipt) VALUES ($1, $2)`, o.ID, receipt); err != nil {
			return err
		}
	}
	return tx.Publish(ctx, ChargeAnswered.New(o))
}

func (s Service) refund(ctx context.Context, idempotencyKey string, o Order) ([]outbox.Event, error) {
	return nil, s.Payments.Refund(ctx, idempotencyKey, o.Receipt)
}
