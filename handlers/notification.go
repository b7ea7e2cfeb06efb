package handlers

import (
	"context"

	"github.com/tailrace-go/tailrace/outbox"
)

// Notifier is a provider of email or text messages.
type Notifier interface {
	// Notify tells a customer, once for each key. To is an order's number or an email address.
	Notify(ctx context.Context, idempotencyKey, to, text string) error
}

func (s Service) notifyShipped(ctx context.Context, idempotencyKey string, o Order) ([]outbox.Event, error) {
	if err := s.Notifier.Notify(ctx, idempotencyKey, o.OrderNo, "Your order is on its way."); err != nil {
		return nil, err
	}
	return []outbox.Event{CustomerNotified.New(o)}, nil
}

func (s Service) notifyCancelled(ctx context.Context, idempotencyKey string, o Order) ([]outbox.Event, error) {
	return nil, s.Notifier.Notify(ctx, idempotencyKey, o.OrderNo, "Your order is cancelled: "+o.Reason+".")
}
