package handlers

import (
	"context"
	"database/sql"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/app"
)

type storedOrder struct {
	Order
	Status string `json:"status" db:"status"`
}

const orderColumns = `id, order_no, product_id, quantity, amount_cents, status, receipt, reason`

// place stores an order and its event in one transaction. With a key that has been
// used before, it returns that order and stores nothing.
func (api api) place(ctx context.Context, req orderRequest) (o storedOrder, err error) {
	id, err := uuid.NewV7()
	if err != nil {
		return o, err
	}
	err = api.app.InTx(ctx, func(tx *app.Tx) error {
		// Of two requests with one key, the second waits here for the first to end.
		err := tx.GetContext(ctx, &o, `
			INSERT INTO orders (id, product_id, quantity, amount_cents, idempotency_key)
			SELECT $1, id, $3, $3 * price_cents, nullif($4, '') FROM products WHERE id = $2
			ON CONFLICT (idempotency_key) DO NOTHING
			RETURNING `+orderColumns, id, req.ProductID, req.Quantity, req.key)
		if err == nil {
			// Every later event inherits the correlation id, so the order's number finds them all.
			return tx.Publish(ctx, OrderCreated.New(o.Order).WithHeader("correlation_id", o.OrderNo))
		}
		if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		err = tx.GetContext(ctx, &o, `SELECT `+orderColumns+` FROM orders WHERE idempotency_key = $1`, req.key)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return refuse(http.StatusUnprocessableEntity, "there is no product %s", req.ProductID)
		case err == nil && (o.ProductID != req.ProductID || o.Quantity != req.Quantity):
			return refuse(http.StatusUnprocessableEntity, "this Idempotency-Key was used for a different order: use a new key for each order")
		}
		return err
	})
	return o, err
}

func (api api) postOrder(r *http.Request) (storedOrder, error) {
	req, err := readOrderRequest(r)
	if err != nil {
		return storedOrder{}, err
	}
	return api.place(r.Context(), req)
}

func (api api) getOrder(r *http.Request) (o storedOrder, err error) {
	id, err := uuid.Parse(r.PathValue("id"))
	if err != nil {
		return o, refuse(http.StatusNotFound, "there is no such order: an order's id is a UUID")
	}
	err = api.db.GetContext(r.Context(), &o, `SELECT `+orderColumns+` FROM orders WHERE id = $1`, id)
	if errors.Is(err, sql.ErrNoRows) {
		return o, refuse(http.StatusNotFound, "there is no order %s", id)
	}
	return o, err
}
