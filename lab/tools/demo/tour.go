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
	"github.com/tailrace-go/tailrace/internal/text"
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
	order, err := post[handlers.Order](ctx, t.serviceURL+"/orders", `{"productId":"P-001"}`)
	if err != nil {
		return fmt.Errorf("place an order: %w", err)
	}
	db, err := app.Open(t.cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	fmt.Fprintf(t.out, "\nPlaced order %s for one %s. Its journey, each event published by the step before:\n\n", order.OrderNo, order.ProductID)
	err = t.follow(ctx, db, order.ID, map[string]string{
		handlers.OrderSettled.Type(): "The order is SETTLED.", handlers.OrderCancelled.Type(): "The order is CANCELLED.",
	})
	if err != nil {
		return fmt.Errorf("follow the order: %w", err)
	}

	// A database that was given may have the user of an earlier demo.
	user, err := post[handlers.User](ctx, t.serviceURL+"/users", `{"email":"`+order.OrderNo+`@example.com"}`)
	if err != nil {
		return fmt.Errorf("sign a user up: %w", err)
	}
	fmt.Fprintf(t.out, "\nSigned a user up, whose coupon lasts %s. Its saga has two deadlines, remind and expire:\n\n", couponLife)
	if err := t.follow(ctx, db, user.ID, map[string]string{handlers.CouponExpired.Type(): "Both deadlines have fired."}); err != nil {
		return fmt.Errorf("follow the user: %w", err)
	}
	t.suggest(order)
	return nil
}

// post waits in the listener's queue until the service has started.
func post[T any](ctx context.Context, url, body string) (created T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return created, err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}} // and with no proxy
	response, err := client.Do(request)
	if err != nil {
		return created, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return created, fmt.Errorf("the service answered %s", response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&created)
	return created, err
}

type step struct {
	Type  string    `db:"event_type"`
	Topic string    `db:"topic"`
	At    time.Time `db:"created_at"`
}

// follow prints a key's events once the last has one of the types in outcomes.
func (t tour) follow(ctx context.Context, db *sql.DB, key string, outcomes map[string]string) error {
	query := `SELECT event_type, topic, created_at FROM ` + pq.QuoteIdentifier(t.cfg.Schema) + `.events WHERE aggregate_id = $1 AND status <> 'SCHEDULED' ORDER BY created_at`
	var steps []step
	var outcome string
	for began := time.Now(); outcome == ""; wait.Sleep(ctx, 50*time.Millisecond) {
		if err := sqlx.NewDb(db, "postgres").SelectContext(ctx, &steps, query, key); err != nil {
			return err
		}
		if len(steps) > 0 {
			outcome = outcomes[steps[len(steps)-1].Type]
		}
		if outcome == "" && time.Since(began) > journeyTimeout {
			outcome = "It is not finished, and goes on when it can. Is the broker up? The dashboard shows what is waiting."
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
	flags, where := "", "from this directory, with the same TAILRACE_ variables"
	if t.privateDatabase {
		flags, where = " --database-url '"+t.cfg.DatabaseURL+"' --schema "+t.cfg.Schema, "from this directory"
	}
	fmt.Fprintf(t.out, `
In another terminal, look at it and place more. P-002 is out of stock, and P-003's payment is declined.

  curl %[1]s/orders/%[2]s
  curl %[1]s/orders -d '{"productId":"P-001","quantity":3}'
  curl %[1]s/orders -d '{"productId":"P-002"}'
  curl %[1]s/orders -d '{"productId":"P-003"}'
  curl %[1]s/products/P-001

See what each handler did with it (%[3]s):

  go run ./cmd/tailrace trace %[4]s%[5]s

Pause the handler "charge" on the dashboard, and place an order. After %[6]s its deadline cancels
it, and gives the stock back. Resume the handler, and the late charge is refunded.
`, t.serviceURL, order.ID, where, order.OrderNo, flags, text.FormatDuration(payWithin))
	if t.privateDatabase && len(t.cfg.Kafka.Brokers) > 0 {
		fmt.Fprintf(t.out, `
Run the README's small service on the same servers:

  TAILRACE_DATABASE_URL='%s' TAILRACE_KAFKA_BROKERS='%s' TAILRACE_SCHEMA=quickstart go run ./examples/quickstart
`, t.cfg.DatabaseURL, t.cfg.Kafka.Brokers[0])
	}
	fmt.Fprintf(t.out, "\nThe dashboard is at http://%s/\nPress Ctrl-C to stop.\n", t.cfg.Admin.Addr)
}
