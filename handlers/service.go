// Package handlers is an order service built on Tailrace: a worked example to
// copy and extend. It uses only Tailrace's public packages.
//
// Each step of an order is a handler, and events join them:
//
//	POST /orders      OrderCreated
//	stock             StockReserved      or StockRefused
//	payment           ChargeRequested, and a deadline
//	charge            ChargeAnswered
//	payment           PaymentTaken       or PaymentDeclined, then stock: StockReleased
//	shipping          ShippingArranged
//	notification      CustomerNotified
//	settlement        OrderSettled       or OrderCancelled, then notification
//
// Payment is a saga, and so is a new user's coupon: see payment.go and coupon.go.
//
// No handler checks whether it has seen an event before. The inbox does that.
package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/migrations"
)

const (
	partitions     = 3
	requestTimeout = 15 * time.Second
)

// Service is the order service, with the outside providers that it calls.
type Service struct {
	Payments Payments
	Notifier Notifier
	CRM      CRM

	// PayWithin is how long an order waits for its payment: 15 minutes if it is zero.
	PayWithin time.Duration
	// CouponLife is how long a new user's coupon lasts: 6 days if it is zero. A reminder goes out halfway.
	CouponLife time.Duration
}

// Register adds the service's topics and handlers to a.
func (s Service) Register(a *app.App) {
	for _, event := range allEvents {
		a.CreateTopics(broker.Topic{Name: event.Topic(), Partitions: partitions})
	}

	a.Handle("stock", app.OnBatch(OrderCreated, reserveStock), app.OnBatch(PaymentDeclined, releaseStock))
	a.Handle("payment", s.paymentSaga(), app.Concurrency(4))
	a.Handle("charge", app.OnCallThen(ChargeRequested, s.charge, recordCharge), app.OnCall(RefundRequested, s.refund),
		app.Concurrency(4), app.RateLimit(chargesPerSecond, time.Second), app.Breaker(5))
	a.Handle("shipping", app.On(PaymentTaken, arrangeShipping))
	a.Handle("notification", app.OnCall(ShippingArranged, s.notifyShipped), app.OnCall(OrderCancelled, s.notifyCancelled), app.Concurrency(4))
	a.Handle("settlement", app.On(CustomerNotified, settle), app.On(StockRefused, cancel), app.On(StockReleased, cancel))

	a.Handle("coupon", s.couponSaga())
	a.Handle("crm", app.OnCall(UserSignedUp, s.syncContact))
	a.Handle("mail", app.OnCall(UserSignedUp, s.welcome), app.OnCall(ReminderDue, s.remind), app.OnCall(CouponExpired, s.regret))
}

// Listen opens the address that ORDERS_ADDR gives, or 127.0.0.1:8080 if it is blank.
func Listen(address string) (net.Listener, error) {
	address = cmp.Or(strings.TrimSpace(address), "127.0.0.1:8080")
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("another program is listening on %s: stop it, or choose a free port, as in ORDERS_ADDR=127.0.0.1:8090", address)
	}
	if err != nil {
		return nil, fmt.Errorf("ORDERS_ADDR is %q: %w: write it as host:port, such as 127.0.0.1:8080", address, err)
	}
	return listener, nil
}

// Run creates what is missing of the tables and topics, and then serves the HTTP
// API on listener, forwards and consumes until ctx ends.
func (s Service) Run(ctx context.Context, listener net.Listener, cfg config.Config, opts ...app.Option) error {
	cfg, err := cfg.Resolve()
	if err != nil {
		return err
	}
	db, err := app.Open(cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	a, err := app.New(db, cfg, opts...)
	if err != nil {
		return err
	}
	s.Register(a)
	if err := migrations.Up(ctx, db, cfg); err != nil {
		return err
	}
	if err := CreateTables(ctx, db); err != nil {
		return err
	}

	server := &http.Server{Handler: NewAPI(a, db, cfg.Logger), ReadTimeout: requestTimeout, IdleTimeout: time.Minute}
	cfg.Logger.Info("the order service is listening", "address", listener.Addr())
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return a.Run(ctx) })
	parts.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	parts.Go(func() error {
		// An event that commits after the forwarder has stopped waits in the
		// outbox, so the two can stop side by side.
		<-ctx.Done()
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), cfg.ShutdownTimeout)
		defer cancel()
		return server.Shutdown(drain)
	})
	return parts.Wait()
}
