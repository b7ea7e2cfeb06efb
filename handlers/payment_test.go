package handlers_test

import (
	"math"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/tailracetest"
)

func (s *shop) orders(n int) {
	for range n {
		s.order(`{"productId":"P-001"}`)
	}
}

func TestOrdersWaitOutAnOutageOfTheProvider(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.outages = math.MaxInt
	s.orders(8)

	s.RunUntilQuiet()
	require.Equal(t, tailracetest.BreakerOpen, s.Blocked("charge"))
	require.Empty(t, s.DeadLetters())

	s.outages = 0
	s.RunUntilQuiet()
	require.Equal(t, 8, s.count("payments"))
}

func TestChargesKeepToTheProvidersLimitAndItsRetryAfter(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.orders(3)
	s.RunUntilQuiet()
	require.Equal(t, 2*time.Second/2000, s.Waited("charge"))

	s.refusal = handlers.ThrottledError{RetryAfter: time.Minute}
	s.outages = 7 // more than its attempts
	s.orders(1)
	s.RunUntilQuiet()
	require.Equal(t, 7*time.Minute, s.Waited("charge").Round(time.Second))
	require.Equal(t, 4, s.count("payments"))
}

func TestNoChargeIsMadeDuringAPause(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Pause("charge")
	s.orders(1)
	s.RunUntilQuiet()
	require.Empty(t, s.charges)

	s.Resume("charge")
	require.Equal(t, 1, s.count("payments"))
}

func TestAPaymentThatIsNotStoredAtFirstIsChargedOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	testenv.Exec(t, s.DB, `CREATE SEQUENCE tries; ALTER TABLE payments ADD CHECK (nextval('tries') > 2)`)
	s.orders(1)

	s.RunUntilQuiet()

	require.Len(t, s.charges, 1)
	require.Equal(t, "local-"+s.charges[0], testenv.Value[string](t, s.DB, `SELECT string_agg(receipt, ' ') FROM payments`))
}

func TestAnOrderThatIsNotPaidInTimeIsCancelledAndItsLateChargeRefunded(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Pause("charge")
	id := s.order(`{"productId":"P-001","quantity":2}`)

	s.Advance(15*time.Minute - time.Second)
	require.Equal(t, "PENDING", s.get("/orders/"+id).Status)
	s.Advance(time.Second)
	require.Equal(t, "payment timed out", s.get("/orders/"+id).Reason)
	require.EqualValues(t, million, s.get("/products/P-001").Stock)

	s.Resume("charge")
	s.RunUntilQuiet()
	require.Equal(t, []string{"local-" + s.charges[0]}, s.refunds)
	require.Equal(t, "CANCELLED", s.get("/orders/"+id).Status)
	require.Zero(t, s.count("shipments"))
}

func TestAnOrderThatIsPaidForOutlastsItsDeadline(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	id := s.order(`{"productId":"P-001"}`)

	s.Advance(time.Hour)

	require.Equal(t, "SETTLED", s.get("/orders/"+id).Status)
	require.Empty(t, tailracetest.Published(s.Env, handlers.PaymentDeclined))
}

func TestOrdersThatTheFirstReleaseHasChargedNeedNoSaga(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	paid, declined := handlers.Order{ID: uuid.NewString(), ProductID: "P-001", Quantity: 1}, handlers.Order{ID: uuid.NewString(), ProductID: "P-002", Quantity: 1}

	s.Deliver(handlers.PaymentTaken.New(paid), handlers.PaymentDeclined.New(declined))
	s.Advance(time.Hour)

	require.Equal(t, []handlers.Order{paid}, tailracetest.Published(s.Env, handlers.OrderSettled))
	require.Equal(t, []handlers.Order{declined}, tailracetest.Published(s.Env, handlers.OrderCancelled))
	require.Zero(t, s.count("tailrace.inbox WHERE resolved_at IS NULL"))
}
