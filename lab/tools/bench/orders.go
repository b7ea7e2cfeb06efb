package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tailrace-go/tailrace/lab/servers"
)

const (
	// tailraceModule is found from the working directory, so the orders row runs in a checkout.
	tailraceModule = "github.com/tailrace-go/tailrace"
	firstOrders    = 30 // enough to pass through every handler's partitions
)

// ownOrders measures cmd/orders as this checkout has it.
func ownOrders(ctx context.Context, t *trial) ([]sample, error) {
	path := filepath.Join(t.dir, "orders")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", path, tailraceModule+"/cmd/orders").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build cmd/orders, which needs a checkout as the working directory: %w\n%s", err, out)
	}
	return t.settleOrders(ctx, path)
}

// otherOrders measures the build that -other-orders names, if any.
func otherOrders(ctx context.Context, t *trial) ([]sample, error) {
	if t.otherOrders == "" {
		return nil, nil
	}
	return t.settleOrders(ctx, t.otherOrders)
}

// settleOrders times a build of the order service from the first of many orders, placed over HTTP, until all are settled.
func (t *trial) settleOrders(ctx context.Context, path string) ([]sample, error) {
	p, address, err := t.startOrders(ctx, path)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: writers}}
	defer client.CloseIdleConnections()
	place := func(ctx context.Context, _ int) error {
		return request(ctx, client, http.MethodPost, address+"/orders", `{"productId":"P-001","quantity":1}`, http.StatusCreated)
	}
	settled := func(count int) []condition {
		return []condition{
			t.holds(`SELECT last_value >= $1 FROM shipments_id_seq`, count), // cheap, and true a little sooner
			t.holds(`SELECT count(*) >= $1 FROM orders WHERE status = 'SETTLED'`, count),
		}
	}
	err = p.WaitReady(ctx, func(ctx context.Context) error {
		return request(ctx, client, http.MethodGet, address+"/products/P-001", "", http.StatusOK)
	})
	if err != nil {
		return nil, err
	}
	if err := inTurns(ctx, writers, firstOrders, place); err != nil {
		return nil, err
	}
	if _, err := await(ctx, p, settled(firstOrders)...); err != nil {
		return nil, err
	}
	var stock int
	if err := errors.Join(t.db.QueryRowContext(ctx, `SELECT stock FROM products WHERE id = 'P-001'`).Scan(&stock), t.finishSetUp(ctx)); err != nil {
		return nil, err
	}

	orders, watch := t.size(4000), t.startWatch(p)
	if err := inTurns(ctx, writers, orders, place); err != nil {
		return nil, err
	}
	s, err := watch.until(ctx, orders, settled(firstOrders+orders)...)
	if err != nil {
		return nil, err
	}
	p.Stop()
	once, err := t.holds(`SELECT count(*) = $1 AND count(DISTINCT order_id) = $1 AND (SELECT stock FROM products WHERE id = 'P-001') = $2
		FROM shipments`, firstOrders+orders, stock-orders)(ctx)
	if err == nil && !once {
		err = errors.New("the stock or the shipments do not match the orders")
	}
	return []sample{s}, err
}

func (t *trial) startOrders(ctx context.Context, path string) (p *servers.Process, url string, err error) {
	port, err := servers.FreePort()
	if err != nil {
		return nil, "", err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	p, err = servers.StartProcess(servers.ProcessConfig{
		Path: path, Log: filepath.Join(t.dir, t.id+"-orders.log"), StopSignal: syscall.SIGTERM,
		Env: []string{
			"TAILRACE_DATABASE_URL=" + t.cfg.DatabaseURL, "TAILRACE_KAFKA_BROKERS=" + strings.Join(t.cfg.Kafka.Brokers, ","), "ORDERS_ADDR=" + address,
		},
	})
	if err != nil {
		return nil, "", err
	}
	t.cleanup(p.Stop)
	return p, "http://" + address, nil
}

func request(ctx context.Context, client *http.Client, method, url, body string, want int) error {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	answer, err := client.Do(req)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err == nil && answer.StatusCode != want {
		return fmt.Errorf("%s %s: %s: %s", method, url, answer.Status, text)
	}
	return err
}
