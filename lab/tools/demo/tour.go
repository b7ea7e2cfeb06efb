package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// journeyTimeout allows for a real Kafka, whose new groups wait before they start.
const journeyTimeout = time.Minute

// tour is what the demo shows a newcomer.
type tour struct {
	out        io.Writer
	cfg        config.Config
	serviceURL string
	// privateDatabase means that its URL holds no password and can be shown.
	privateDatabase bool
}

func (t tour) give(ctx context.Context) error {
	order, err := t.placeOrder(ctx)
	if err != nil {
		return fmt.Errorf("place an order: %w", err)
	}
	fmt.Fprintf(t.out, "\nPlaced order %s for one %s. Its journey, each event published by the step before:\n\n", order.OrderNo, order.ProductID)
	db, err := app.Open(t.cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := t.follow(ctx, db, order); err != nil {
		return fmt.Errorf("follow the order: %w", err)
	}
	t.suggest(order)
	return nil
}

// placeOrder waits in the listener's queue until the service has started.
func (t tour) placeOrder(ctx context.Context) (order handlers.Order, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.serviceURL+"/orders", strings.NewReader(`{"productId":"P-001"}`))
	if err != nil {
		return order, err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}} // and with no proxy
	response, err := client.Do(request)
	if err != nil {
		return order, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return order, fmt.Errorf("the service answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&order)
	return order, err
}

type step struct {
	Type  string    `db:"event_type"`
	Topic string    `db:"topic"`
	At    time.Time `db:"created_at"`
}

// follow prints the order's events once the last of them exists.
func (t tour) follow(ctx context.Context, db *sql.DB, order handlers.Order) error {
	query := `SELECT event_type, topic, created_at FROM ` + pq.QuoteIdentifier(t.cfg.Schema) + `.events WHERE aggregate_id = $1 ORDER BY created_at`
	outcomes := map[string]string{handlers.OrderSettled.Type(): "The order is SETTLED.", handlers.OrderCancelled.Type(): "The order is CANCELLED."}
	var steps []step
	var outcome string
	for began := time.Now(); outcome == ""; wait.Sleep(ctx, 50*time.Millisecond) {
		if err := sqlx.NewDb(db, "postgres").SelectContext(ctx, &steps, query, order.ID); err != nil {
			return err
		}
		if len(steps) > 0 {
			outcome = outcomes[steps[len(steps)-1].Type]
		}
		if outcome == "" && time.Since(began) > journeyTimeout {
			outcome = "The order is still PENDING, and goes on when it can. Is the broker up? The dashboard shows what is waiting."
		}
	}
	table := tabwriter.NewWriter(t.out, 0, 0, 3, ' ', 0)
	for _, s := range steps {
		fmt.Fprintf(table, "  %5d ms\t%s\ttopic %s\n", s.At.Sub(steps[0].At).Milliseconds(), s.Type, s.Topic)
	}
	fmt.Fprintf(table, "\n%s\n", outcome)
	return table.Flush()
}

func (t tour) suggest(order handlers.Order) {
	trace, where := "go run ./cmd/tailrace trace "+order.ID, "from this directory, with the same TAILRACE_ variables"
	if t.privateDatabase {
		trace, where = trace+" --database-url '"+t.cfg.DatabaseURL+"' --schema "+t.cfg.Schema, "from this directory"
	}
	fmt.Fprintf(t.out, `
In another terminal, look at it and place more. P-002 is out of stock, and P-003's payment is declined.

  curl %[1]s/orders/%[2]s
  curl %[1]s/orders -d '{"productId":"P-001","quantity":3}'
  curl %[1]s/orders -d '{"productId":"P-002"}'
  curl %[1]s/orders -d '{"productId":"P-003"}'
  curl %[1]s/products/P-001

See what each handler did with it (%[3]s):

  %[4]s
`, t.serviceURL, order.ID, where, trace)
	if t.privateDatabase && len(t.cfg.Kafka.Brokers) > 0 {
		fmt.Fprintf(t.out, `
Run the README's small service on the same servers:

  TAILRACE_DATABASE_URL='%s' TAILRACE_KAFKA_BROKERS='%s' TAILRACE_SCHEMA=quickstart go run ./examples/quickstart
`, t.cfg.DatabaseURL, t.cfg.Kafka.Brokers[0])
	}
	fmt.Fprintf(t.out, "\nThe dashboard is at http://%s/\nPress Ctrl-C to stop.\n", t.cfg.Admin.Addr)
}
