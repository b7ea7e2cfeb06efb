package handlers

import (
	"context"
	"log/slog"
)

// localLimitCents is the most that LocalPayments accepts.
const localLimitCents = 50_000_000

// LocalPayments is a stand-in for a payment provider. It moves no money, and
// declines any amount over 500,000.00.
type LocalPayments struct{}

// Charge implements [Payments]. The receipt is made from the key, so a repeat
// gets the same one.
func (LocalPayments) Charge(_ context.Context, idempotencyKey string, amountCents int64) (string, error) {
	if amountCents > localLimitCents {
		return "", ErrDeclined
	}
	return "local-" + idempotencyKey, nil
}

// Refund implements [Payments].
func (LocalPayments) Refund(ctx context.Context, idempotencyKey, receipt string) error {
	slog.InfoContext(ctx, "a real provider would refund the charge", "receipt", receipt, "idempotency_key", idempotencyKey)
	return nil
}

// LocalCRM is a stand-in for a customer database. It only logs.
type LocalCRM struct{}

// AddContact implements [CRM].
func (LocalCRM) AddContact(ctx context.Context, idempotencyKey string, u User) error {
	slog.InfoContext(ctx, "a real CRM would get the contact", "user", u.ID, "idempotency_key", idempotencyKey)
	return nil
}

// LocalNotifier is a stand-in for an email provider. It only logs.
type LocalNotifier struct{}

// Notify implements [Notifier].
func (LocalNotifier) Notify(ctx context.Context, idempotencyKey, to, text string) error {
	slog.InfoContext(ctx, "a real notifier would tell the customer", "to", to, "text", text, "idempotency_key", idempotencyKey)
	return nil
}
