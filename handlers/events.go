package handlers

import "github.com/tailrace-go/tailrace/outbox"

// Order is the payload of an order's events. Each step adds what it has learnt and
// passes the order on, so no handler reads another's tables.
type Order struct {
	ID          string `json:"id" db:"id"`
	OrderNo     string `json:"orderNo" db:"order_no"`
	ProductID   string `json:"productId" db:"product_id"`
	Quantity    int64  `json:"quantity" db:"quantity"`
	AmountCents int64  `json:"amountCents" db:"amount_cents"`
	// ChargeKey is the idempotency key of the order's charge.
	ChargeKey string `json:"chargeKey,omitempty" db:"-"`
	// Receipt is set once the payment has been taken.
	Receipt string `json:"receipt,omitempty" db:"receipt"`
	// Reason says why the order is cancelled.
	Reason string `json:"reason,omitempty" db:"reason"`
}

// The events of an order that succeeds.
var (
	OrderCreated     = define("order.created", "OrderCreated")
	StockReserved    = define("stock.reserved", "StockReserved")
	ChargeRequested  = define("charge.requested", "ChargeRequested")
	ChargeAnswered   = define("charge.answered", "ChargeAnswered")
	PaymentTaken     = define("payment.taken", "PaymentTaken")
	ShippingArranged = define("shipping.arranged", "ShippingArranged")
	CustomerNotified = define("customer.notified", "CustomerNotified")
	OrderSettled     = define("order.settled", "OrderSettled")
)

// The events of an order that fails. Two types can share a topic.
var (
	PaymentDeclined = define("payment.declined", "PaymentDeclined")
	StockRefused    = define("stock.unreserved", "StockRefused")
	StockReleased   = define("stock.unreserved", "StockReleased")
	OrderCancelled  = define("order.cancelled", "OrderCancelled")
	RefundRequested = define("refund.requested", "RefundRequested")
)

// User is the payload of a sign-up's events.
type User struct {
	ID     string `json:"id" db:"id"`
	Email  string `json:"email" db:"email"`
	Coupon string `json:"coupon" db:"coupon"`
}

// The events of a sign-up.
var (
	UserSignedUp   = outbox.Define("user.signed-up", "UserSignedUp", byUser)
	ReminderDue    = outbox.Define("coupon.reminder-due", "ReminderDue", byUser)
	CouponRedeemed = outbox.Define("coupon.redeemed", "CouponRedeemed", byUser)
	CouponExpired  = outbox.Define("coupon.expired", "CouponExpired", byUser)
)

var byUser = outbox.KeyedBy("user", func(u User) string { return u.ID })

var allEvents = []interface{ Topic() string }{
	OrderCreated, StockReserved, ChargeRequested, ChargeAnswered, PaymentTaken, ShippingArranged, CustomerNotified, OrderSettled,
	PaymentDeclined, StockRefused, StockReleased, OrderCancelled, RefundRequested,
	UserSignedUp, ReminderDue, CouponRedeemed, CouponExpired,
}

func define(topic, eventType string) outbox.Definition[Order] {
	return outbox.Define(topic, eventType, outbox.KeyedBy("order", func(o Order) string { return o.ID }))
}
