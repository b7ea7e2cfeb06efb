package handlers

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/tailrace-go/tailrace/app"
)

// coupon is the state of a new user who has yet to redeem theirs.
type coupon = app.State[User]

// couponSaga reminds a user of an unused coupon, and later lets it expire.
func (s Service) couponSaga() app.HandlerOption {
	return app.Saga(
		app.Start(UserSignedUp, s.watchCoupon),
		app.Step(CouponRedeemed, redeemed),
		app.OnDeadline("remind", reminderDue),
		app.OnDeadline("expire", expire),
		app.AfterEnd(CouponRedeemed, app.Ignore[User]), // it was redeemed at the last moment
	)
}

func (s Service) watchCoupon(_ context.Context, _ *app.Tx, c *coupon, u User) error {
	life := cmp.Or(s.CouponLife, 6*24*time.Hour)
	c.Data = u
	c.Deadline("remind", life/2)
	c.Deadline("expire", life)
	return nil
}

func redeemed(_ context.Context, _ *app.Tx, c *coupon, _ User) error {
	c.End()
	return nil
}

func reminderDue(ctx context.Context, tx *app.Tx, c *coupon) error {
	return tx.Publish(ctx, ReminderDue.New(c.Data))
}

func expire(ctx context.Context, tx *app.Tx, c *coupon) error {
	c.End()
	u, err := closeCoupon(ctx, tx, c.Data.Coupon, "EXPIRED")
	if errors.Is(err, sql.ErrNoRows) {
		return nil // CouponRedeemed is on its way
	} else if err != nil {
		return err
	}
	return tx.Publish(ctx, CouponExpired.New(u))
}

// closeCoupon returns sql.ErrNoRows unless the coupon was open.
func closeCoupon(ctx context.Context, tx *app.Tx, code, status string) (u User, err error) {
	err = tx.GetContext(ctx, &u, `UPDATE users SET coupon_status = $2 WHERE coupon = $1 AND coupon_status = 'OPEN' RETURNING id, email, coupon`, code, status)
	return u, err
}
