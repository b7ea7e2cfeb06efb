//go:build upgrade

package lastrelease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// ledger is the test's own record of what it was told has been stored.
//
// An order has one event on each topic, so orders alone cannot show a change of order.
// A stream can: it is a series of payments with one key, and the shipping handler
// numbers a shipment for each.
type ledger struct {
	sync.Mutex
	orders  map[string]product  // by id
	streams map[string][]string // for each key, the payments' order ids in turn
}

// product is one of the service's three, named for what becomes of its orders.
type product string

const (
	settles    product = "P-001"
	outOfStock product = "P-002"
	declined   product = "P-003"

	payments = "payment.taken"
)

// order places an order, at any instance that answers.
func (s *shop) order(ctx context.Context, p product, instance int) error {
	key, body := rand.Text(), fmt.Sprintf(`{"productId": %q}`, p)
	for ; ; instance++ {
		id, err := request(ctx, http.MethodPost, "http://"+s.addresses[instance%len(s.addresses)]+"/orders", key, body)
		if err == nil {
			s.ledger.Lock()
			defer s.ledger.Unlock()
			s.ledger.orders[id] = p
			return nil
		}
		if errors.Is(err, errAnswered) || !wait.Sleep(ctx, 5*time.Millisecond) {
			return err
		}
	}
}

// pay publishes the next payment of a stream, with a receipt of the given size.
func (s *shop) pay(ctx context.Context, key, orderID string, size int) error {
	payload := fmt.Sprintf(`{"id": %q, "orderNo": %[1]q, "productId": "P-001", "quantity": 1, "amountCents": 45, "receipt": %q}`,
		orderID, strings.Repeat("r", size))
	if _, err := s.db.ExecContext(ctx, `SELECT tailrace.publish($1, 'order', $2, 'PaymentTaken', $3, '{"tenant": "t-1"}')`, payments, key, payload); err != nil {
		return err
	}
	s.ledger.Lock()
	defer s.ledger.Unlock()
	s.ledger.streams[key] = append(s.ledger.streams[key], orderID)
	return nil
}

// load places orders and feeds streams until stop is called.
func (s *shop) load() (stop func() error) {
	return testenv.Background(s, func(running context.Context) error {
		// A request that is cut short would leave the ledger in doubt, so stop does not cancel one.
		clients, ctx := errgroup.WithContext(s.Context())
		repeat := func(next func(n int) error) {
			clients.Go(func() error {
				for n := 0; wait.Sleep(running, 20*time.Millisecond); n++ {
					// On a slow machine the backlog would outgrow the test's timeouts.
					var backlog int
					err := s.db.QueryRowContext(ctx, `SELECT count(*) FROM orders WHERE status = 'PENDING'`).Scan(&backlog)
					if err == nil && backlog < 150 {
						err = next(n)
					}
					if err != nil && s.Context().Err() == nil {
						s.Error("the load has stopped:", err)
						return err
					}
				}
				return nil
			})
		}
		mix := []product{settles, settles, outOfStock, settles, declined}
		repeat(func(n int) error { return s.order(ctx, settles, n) })
		repeat(func(n int) error { return s.order(ctx, mix[n%len(mix)], n) })
		repeat(func(n int) error { return s.pay(ctx, fmt.Sprint("stream-", n%8), uuid.NewString(), 1) })
		return clients.Wait()
	})
}

// notification is the log line of the stand-in for an email provider, in either release.
var notification = regexp.MustCompile(`tell the customer (?:order|to)=(\S+) .*idempotency_key=(\S+)`)

// checkLedger waits for all work to end, and compares it with the service's tables,
// the calls to its provider and Kafka.
func (s *shop) checkLedger() {
	var shipped, cancelled []string
	for id, p := range s.ledger.orders {
		if p == settles {
			shipped = append(shipped, id)
		} else {
			cancelled = append(cancelled, id)
		}
	}
	settled := len(shipped)
	ids := func(query string, args ...any) []string {
		return testenv.Value[pq.StringArray](s, s.db, `SELECT ARRAY (`+query+`)`, args...)
	}
	await(s, "pending orders", 0, func() int { return len(ids(`SELECT id FROM orders WHERE status = 'PENDING'`)) })
	s.requireSame("settled orders", shipped, ids(`SELECT id FROM orders WHERE status = 'SETTLED'`))
	s.requireSame("cancelled orders", cancelled, ids(`SELECT id FROM orders WHERE status = 'CANCELLED'`))
	require.Equal(s, []string{fmt.Sprint(1_000_000 - settled), "0", "5"}, ids(`SELECT stock FROM products ORDER BY id`), "stock")

	for _, stream := range s.ledger.streams {
		shipped = append(shipped, stream...)
	}
	await(s, "orders with a shipment", len(shipped), func() int { return len(ids(`SELECT DISTINCT order_id FROM shipments`)) })
	await(s, "orders whose customer was told", len(shipped)+len(cancelled), func() int { return len(s.notificationKeys()) })
	await(s, "what is left waiting", waiting{}, func() waiting { return cli[waiting](s, current, "status") })

	s.requireSame("shipments", shipped, ids(`SELECT order_id FROM shipments`))
	for key, stream := range s.ledger.streams {
		assert.Equal(s, stream, ids(`SELECT order_id FROM shipments WHERE order_id = ANY ($1) ORDER BY id`, pq.Array(stream)), "the order of %s", key)
	}
	for order, keys := range s.notificationKeys() {
		assert.Len(s, keys, 1, "the idempotency keys of the notification for %s", order)
	}
	s.requireSame("OrderCreated on Kafka", slices.Collect(maps.Keys(s.ledger.orders)), s.ordersOn("order.created"))
	s.requireSame("ShippingArranged on Kafka", shipped, s.ordersOn("shipping.arranged"))
	s.requireSame("CustomerNotified on Kafka", shipped, s.ordersOn("customer.notified"))
	s.requireSame("OrderCancelled on Kafka", cancelled, s.ordersOn("order.cancelled"))
	s.Logf("%d orders and %d payments in %d streams agree with the ledger", len(s.ledger.orders), len(shipped)-settled, len(s.ledger.streams))
}

func (s *shop) requireSame(what string, want, got []string) {
	s.Helper()
	surplus := map[string]int{}
	for _, id := range got {
		surplus[id]++
	}
	for _, id := range want {
		surplus[id]--
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	require.Empty(s, surplus, "%s: how many more than the ledger has, for each order", what)
}

func (s *shop) notificationKeys() map[string]map[string]bool {
	keys := map[string]map[string]bool{}
	for _, call := range notification.FindAllStringSubmatch(read(s.T, s.log), -1) {
		if keys[call[1]] == nil {
			keys[call[1]] = map[string]bool{}
		}
		keys[call[1]][call[2]] = true
	}
	return keys
}

// ordersOn returns the order id of each event on a topic. The last release may send
// an event twice, so copies count once.
func (s *shop) ordersOn(topic string) []string {
	events := map[string]string{}
	for _, record := range s.kafka.ReadAll(s, topic) {
		var order struct{ ID string }
		require.NoError(s, json.Unmarshal(record.Value, &order))
		for _, header := range record.Headers {
			if header.Key == "ce_id" {
				events[string(header.Value)] = order.ID
			}
		}
	}
	return slices.Collect(maps.Values(events))
}
