package handlers_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/tailracetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const million = 1_000_000

// shop is the service on a database of its own, with providers that take notes.
type shop struct {
	*tailracetest.Env
	t   *testing.T
	api http.Handler

	mu       sync.Mutex
	outages  int   // how many of the next charges fail
	refusal  error // with what
	charges  []string
	notices  []string
	refunds  []string // the receipts
	contacts []string
}

func newShop(t *testing.T) *shop {
	s := &shop{Env: tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t)}), t: t, refusal: errors.New("the provider is down")}
	require.NoError(t, handlers.CreateTables(t.Context(), s.DB))
	handlers.Service{Payments: s, Notifier: s, CRM: s}.Register(s.App)
	s.api = handlers.NewAPI(s.App, s.DB, testenv.Logger(t))
	return s
}

func (s *shop) Charge(ctx context.Context, key string, cents int64) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.charges = append(s.charges, key)
	if s.outages--; s.outages >= 0 {
		return "", s.refusal
	}
	return handlers.LocalPayments{}.Charge(ctx, key, cents)
}

func (s *shop) Refund(_ context.Context, _, receipt string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refunds = append(s.refunds, receipt)
	return nil
}

func (s *shop) AddContact(_ context.Context, _ string, u handlers.User) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contacts = append(s.contacts, u.Email)
	return nil
}

func (s *shop) Notify(_ context.Context, _, _, text string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = append(s.notices, text)
	return nil
}

// answer has the fields of all the API's answers.
type answer struct {
	handlers.Order
	Code   int `json:"-"`
	Status string
	Stock  int64
	Coupon string
	Error  string
}

func (s *shop) call(method, path, body, key string) answer {
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Idempotency-Key", key)
	s.api.ServeHTTP(response, request)
	a := answer{Code: response.Code}
	if err := json.Unmarshal(response.Body.Bytes(), &a); err != nil || response.Header().Get("Content-Type") != "application/json" {
		s.t.Errorf("%s %s answered %q, which is not served as JSON", method, path, response.Body)
	}
	return a
}

func (s *shop) order(body string) string {
	placed := s.call(http.MethodPost, "/orders", body, "")
	require.Equal(s.t, http.StatusCreated, placed.Code, placed.Error)
	return placed.ID
}

func (s *shop) get(path string) answer { return s.call(http.MethodGet, path, "", "") }

func (s *shop) count(table string) int {
	return testenv.Value[int](s.t, s.DB, `SELECT count(*) FROM `+table)
}

func TestAnOrderTakesEachStepOnceAndIsSettled(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	id := s.order(`{"productId":"P-001","quantity":3}`)
	require.Equal(t, "PENDING", s.get("/orders/"+id).Status)

	s.RunUntilQuiet()

	order := s.get("/orders/" + id)
	require.Equal(t, "SETTLED", order.Status)
	require.EqualValues(t, 135, order.AmountCents)
	require.EqualValues(t, million-3, s.get("/products/P-001").Stock)
	require.Equal(t, 1, s.count("shipments"))
	require.Len(t, s.charges, 1)
	require.Equal(t, s.Messages("stock.reserved")[0].UUID, s.charges[0], "the key is the one that the first release used")
	require.Equal(t, "local-"+s.charges[0], order.Receipt)
	require.Equal(t, []string{"Your order is on its way."}, s.notices)
	require.Equal(t, order.OrderNo, s.Messages("order.settled")[0].Metadata["correlation_id"])
}

func TestAnEmptyShelfCancelsOnlyTheOrdersThatDoNotFit(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	ids := []string{
		s.order(`{"productId":"P-001","quantity":999998}`),
		s.order(`{"productId":"P-001","quantity":3}`),
		s.order(`{"productId":"P-002"}`),
		s.order(`{"productId":"P-001","quantity":2}`),
	}

	s.RunUntilQuiet()

	for i, want := range []string{"SETTLED", "CANCELLED", "CANCELLED", "SETTLED"} {
		require.Equal(t, want, s.get("/orders/"+ids[i]).Status, "order %d", i)
	}
	require.Zero(t, s.get("/products/P-001").Stock)
	require.Zero(t, s.get("/products/P-002").Stock)
	require.Len(t, s.charges, 2)
	require.Contains(t, s.notices, "Your order is cancelled: out of stock.")
}

func TestADeclinedPaymentGivesTheStockBack(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	id := s.order(`{"productId":"P-003","quantity":2}`)

	s.RunUntilQuiet()

	order := s.get("/orders/" + id)
	require.Equal(t, "CANCELLED", order.Status)
	require.Equal(t, "payment declined", order.Reason)
	require.Len(t, tailracetest.Published(s.Env, handlers.StockReserved), 1)
	require.EqualValues(t, 5, s.get("/products/P-003").Stock)
	require.Zero(t, s.count("shipments"))
	require.Equal(t, []string{"Your order is cancelled: payment declined."}, s.notices)
}

func TestARepeatedEventHasNoSecondEffect(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	order := handlers.Order{ID: uuid.NewString(), ProductID: "P-001", Quantity: 2}
	created, reserved, paid := handlers.OrderCreated.New(order), handlers.StockReserved.New(order), handlers.PaymentTaken.New(order)
	requested := handlers.ChargeRequested.New(order)

	s.Deliver(created, created, reserved, requested, paid)
	s.Deliver(created, reserved, requested, paid)

	require.EqualValues(t, million-2, s.get("/products/P-001").Stock)
	require.Len(t, tailracetest.Published(s.Env, handlers.ChargeRequested), 1)
	require.Len(t, s.charges, 1)
	require.Equal(t, 1, s.count("shipments"))
}

func TestAFailedChargeIsRepeatedWithTheSameKey(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.outages = 4
	id := s.order(`{"productId":"P-001"}`)

	s.RunUntilQuiet()

	require.Equal(t, "SETTLED", s.get("/orders/"+id).Status)
	key := s.charges[0]
	require.Equal(t, []string{key, key, key, key, key}, s.charges)
}

func TestAnEventWithANegativeQuantityAddsNoStock(t *testing.T) {
	t.Parallel()
	s := newShop(t)

	s.Deliver(
		handlers.OrderCreated.New(handlers.Order{ID: uuid.NewString(), ProductID: "P-001", Quantity: -5}),
		handlers.OrderCreated.New(handlers.Order{ID: uuid.NewString(), ProductID: "P-001", Quantity: 1}))

	require.Len(t, s.DeadLetters(), 1)
	require.EqualValues(t, million-1, s.get("/products/P-001").Stock)
}

func TestReplicasCreateTheTablesAtOnceAndRefillNothing(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.DatabaseURL(t))
	var replicas errgroup.Group
	for range 8 {
		replicas.Go(func() error { return handlers.CreateTables(t.Context(), db) })
	}
	require.NoError(t, replicas.Wait())

	testenv.Exec(t, db, `UPDATE products SET stock = 0`)
	require.NoError(t, handlers.CreateTables(t.Context(), db))
	require.Zero(t, testenv.Value[int](t, db, `SELECT sum(stock) FROM products`))
}
