package tailracetest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

type Coupon struct{ ID string }

var (
	byCoupon     = outbox.KeyedBy("coupon", func(c Coupon) string { return c.ID })
	CouponIssued = outbox.Define("coupons", "CouponIssued", byCoupon)
	CouponUsed   = outbox.Define("coupons", "CouponUsed", byCoupon)
	ReminderDue  = outbox.Define("coupons", "ReminderDue", byCoupon)
)

func remindLater(ctx context.Context, tx *app.Tx, c Coupon) error {
	return tx.Publish(ctx, ReminderDue.New(c).After(72*time.Hour).Named("remind/"+c.ID))
}

func cancelReminder(ctx context.Context, tx *app.Tx, c Coupon) error {
	_, err := tx.Unschedule(ctx, "remind/"+c.ID)
	return err
}

func TestOnlyAnUnusedCouponGetsAReminder(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	env.App.Handle("reminders", app.On(CouponIssued, remindLater), app.On(CouponUsed, cancelReminder))

	env.Deliver(CouponIssued.New(Coupon{"a"}), CouponIssued.New(Coupon{"b"}))
	env.Advance(71 * time.Hour)
	env.Deliver(CouponUsed.New(Coupon{"a"}))
	env.Advance(time.Hour)
	require.Equal(t, []Coupon{{"b"}}, tailracetest.Published(env, ReminderDue))
}
