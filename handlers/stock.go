package handlers

import (
	"context"
	"errors"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/outbox"
)

// Every order of a product changes the same row, and holds its lock until the
// commit. One order to a transaction would cap a product's sales at the rate of
// commits, so this handler takes batches and writes each row once for each.

func reserveStock(ctx context.Context, tx *app.Tx, batch []app.Received[Order]) error {
	return changeStock(ctx, tx, batch, func(o Order, stock int64) (int64, outbox.Event) {
		if stock < o.Quantity {
			o.Reason = "out of stock"
			return stock, StockRefused.New(o)
		}
		return stock - o.Quantity, StockReserved.New(o)
	})
}

func releaseStock(ctx context.Context, tx *app.Tx, batch []app.Received[Order]) error {
	return changeStock(ctx, tx, batch, func(o Order, stock int64) (int64, outbox.Event) {
		return stock + o.Quantity, StockReleased.New(o)
	})
}

// changeStock asks decide, for each order in turn, what is left of its product's
// stock and which event says so.
func changeStock(ctx context.Context, tx *app.Tx, batch []app.Received[Order], decide func(o Order, stock int64) (int64, outbox.Event)) error {
	stock, err := lockStock(ctx, tx, batch)
	if err != nil {
		return err
	}
	events := make([]outbox.Event, len(batch))
	for i, r := range batch {
		o := r.Value
		if o.Quantity < 1 {
			// Other programs can write to the topic too, and no retry would fix this.
			return app.Permanent(errors.New("the order's quantity is below 1"))
		}
		stock[o.ProductID], events[i] = decide(o, stock[o.ProductID])
		events[i] = r.Causes(events[i])
	}
	for id, left := range stock {
		if _, err := tx.ExecContext(ctx, `UPDATE products SET stock = $2 WHERE id = $1`, id, left); err != nil {
			return err
		}
	}
	return tx.Publish(ctx, events...)
}

// lockStock returns the stock of the batch's products. It locks them in the order
// of their ids, so that two batches cannot deadlock.
func lockStock(ctx context.Context, tx *app.Tx, batch []app.Received[Order]) (map[string]int64, error) {
	ids := make(pq.StringArray, len(batch))
	for i, r := range batch {
		ids[i] = r.Value.ProductID
	}
	var products []product
	if err := tx.SelectContext(ctx, &products, `SELECT id, stock FROM products WHERE id = ANY ($1) ORDER BY id FOR NO KEY UPDATE`, ids); err != nil {
		return nil, err
	}
	stock := make(map[string]int64, len(products))
	for _, p := range products {
		stock[p.ID] = p.Stock
	}
	return stock, nil
}
