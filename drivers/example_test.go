package drivers_test

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/drivers/gormtx"
	"github.com/tailrace-go/tailrace/drivers/pgxtx"
	"github.com/tailrace-go/tailrace/outbox"
)

// The manual shows these functions, and the tests run them.

type Order struct{ ID string }

type Shipment struct{ OrderID string }

var (
	Placed  = outbox.Define("order.placed", "Placed", outbox.KeyedBy("order", func(o Order) string { return o.ID }))
	Shipped = outbox.Define("order.shipped", "Shipped", outbox.KeyedBy("order", func(o Order) string { return o.ID }))
)

func placeWithSQL(ctx context.Context, db *sql.DB, box *outbox.Outbox, o Order) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders (id) VALUES ($1)`, o.ID); err != nil {
		return err
	}
	if err := box.Publish(ctx, tx, Placed.New(o)); err != nil {
		return err
	}
	return tx.Commit()
}

func placeWithSqlx(ctx context.Context, db *sqlx.DB, box *outbox.Outbox, o Order) error {
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.NamedExecContext(ctx, `INSERT INTO orders (id) VALUES (:id)`, o); err != nil {
		return err
	}
	if err := box.Publish(ctx, tx, Placed.New(o)); err != nil {
		return err
	}
	return tx.Commit()
}

func placeWithPgx(ctx context.Context, pool *pgxpool.Pool, box *outbox.Outbox, o Order) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO orders (id) VALUES ($1)`, o.ID); err != nil {
			return err
		}
		return box.Publish(ctx, pgxtx.Of(tx), Placed.New(o))
	})
}

func placeWithGORM(ctx context.Context, db *gorm.DB, box *outbox.Outbox, o Order) error {
	return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&o).Error; err != nil {
			return err
		}
		return box.Publish(ctx, gormtx.Of(tx), Placed.New(o))
	})
}

func shipWithPgx(ctx context.Context, tx pgx.Tx, o Order) ([]outbox.Event, error) {
	_, err := tx.Exec(ctx, `INSERT INTO shipments (order_id) VALUES ($1)`, o.ID)
	return []outbox.Event{Shipped.New(o)}, err
}

func handleWithPgx(a *app.App) {
	a.Handle("shipping", app.On(Placed, pgxtx.Handler(shipWithPgx)))
}

func handleWithGORM(a *app.App, db *gorm.DB) {
	a.Handle("shipping", app.On(Placed, func(ctx context.Context, tx *app.Tx, o Order) error {
		if err := gormtx.Join(ctx, db, tx).Create(&Shipment{OrderID: o.ID}).Error; err != nil {
			return err
		}
		return tx.Publish(ctx, Shipped.New(o))
	}))
}
