package handlers_test

import (
	"math"
	"testing"
	"time"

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
	require.Equal(t, tailracetest.BreakerOpen, s.Blocked("payment"))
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
	require.Equal(t, 2*time.Second/2000, s.Waited("payment"))

	s.refusal = handlers.ThrottledError{RetryAfter: time.Minute}
	s.outages = 7 // more than its attempts
	s.orders(1)
	s.RunUntilQuiet()
	require.Equal(t, 7*time.Minute, s.Waited("payment").Round(time.Second))
	require.Equal(t, 4, s.count("payments"))
}

func TestNoChargeIsMadeDuringAPause(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.Pause("payment")
	s.orders(1)
	s.RunUntilQuiet()
	require.Empty(t, s.charges)

	s.Resume("payment")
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
