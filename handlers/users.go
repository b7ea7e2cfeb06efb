package handlers

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/http"
	"net/mail"
	"regexp"
	"strings"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/outbox"
)

var couponCode = regexp.MustCompile(`^[A-Z2-7]{1,64}$`)

// CRM is an outside database of customers.
type CRM interface {
	// AddContact adds the user, once for each key.
	AddContact(ctx context.Context, idempotencyKey string, u User) error
}

// postUser stores a user, their coupon and their event in one transaction.
func (api api) postUser(r *http.Request) (User, error) {
	var req struct {
		Email string `json:"email"`
	}
	if err := decodeBody(r.Body, &req, "a sign-up", `{"email":"you@example.com"}`); err != nil {
		return User{}, err
	}
	address, err := mail.ParseAddress(req.Email)
	if err != nil || len(address.Address) > 254 {
		return User{}, refuse(http.StatusBadRequest, "email must be an address, such as you@example.com")
	}
	ctx, u := r.Context(), User{ID: uuid.NewString(), Email: strings.ToLower(address.Address), Coupon: rand.Text()}
	return u, api.app.InTx(ctx, func(tx *app.Tx) error {
		err := tx.GetContext(ctx, new(string), `INSERT INTO users (id, email, coupon) VALUES ($1, $2, $3) ON CONFLICT (email) DO NOTHING RETURNING id`,
			u.ID, u.Email, u.Coupon)
		if errors.Is(err, sql.ErrNoRows) {
			return refuse(http.StatusConflict, "that address has signed up already")
		} else if err != nil {
			return err
		}
		return tx.Publish(ctx, UserSignedUp.New(u))
	})
}

func (api api) redeemCoupon(r *http.Request) (u User, err error) {
	ctx, code := r.Context(), strings.ToUpper(strings.TrimSpace(r.PathValue("code")))
	noCoupon := refuse(http.StatusNotFound, "there is no such coupon, or it is used or has expired")
	if !couponCode.MatchString(code) {
		return u, noCoupon
	}
	err = api.app.InTx(ctx, func(tx *app.Tx) (err error) {
		if u, err = closeCoupon(ctx, tx, code, "REDEEMED"); errors.Is(err, sql.ErrNoRows) {
			return noCoupon
		} else if err != nil {
			return err
		}
		return tx.Publish(ctx, CouponRedeemed.New(u))
	})
	return u, err
}

// The CRM and the mail have a handler each, so an outage of one does not delay the other.

func (s Service) syncContact(ctx context.Context, idempotencyKey string, u User) ([]outbox.Event, error) {
	return nil, s.CRM.AddContact(ctx, idempotencyKey, u)
}

func (s Service) welcome(ctx context.Context, idempotencyKey string, u User) ([]outbox.Event, error) {
	return nil, s.Notifier.Notify(ctx, idempotencyKey, u.Email, "Welcome! Your coupon is "+u.Coupon+".")
}

func (s Service) remind(ctx context.Context, idempotencyKey string, u User) ([]outbox.Event, error) {
	return nil, s.Notifier.Notify(ctx, idempotencyKey, u.Email, "Your coupon "+u.Coupon+" expires soon.")
}

func (s Service) regret(ctx context.Context, idempotencyKey string, u User) ([]outbox.Event, error) {
	return nil, s.Notifier.Notify(ctx, idempotencyKey, u.Email, "Your coupon "+u.Coupon+" has expired.")
}
