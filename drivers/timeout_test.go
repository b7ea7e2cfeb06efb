package drivers_test

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/drivers/pgxtx"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
)

func TestStatementThatIgnoresTheTimeoutDoesNotKeepItsTransaction(t *testing.T) {
	t.Parallel()
	const endless = `SELECT pg_sleep(90)` // as a wait for a lock
	plain := func(ctx context.Context) error {
		_, err := middleware.Tx(ctx).Exec(endless)
		return err
	}
	for name, run := range map[string]func(context.Context) error{
		"lib/pq": plain,
		"pgx":    plain,
		"joined": func(ctx context.Context) error {
			return pgxtx.Join(ctx, middleware.Conn(ctx), func(tx pgx.Tx) error {
				_, err := tx.Exec(context.WithoutCancel(ctx), endless)
				return err
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			db := s.db
			if name != "lib/pq" {
				db = openPgxSQL(t, s.url)
			}
			cfg := config.Config{Logger: testenv.Logger(t), Handler: config.Handler{Timeout: time.Second, Retry: config.Retry{QuickAttempts: 1, MaxAttempts: 2, Delay: time.Millisecond}}}
			inbox, err := middleware.NewInbox(db, cfg, middleware.Handler{Name: "h"})
			require.NoError(t, err)
			handle := func(msg *message.Message) ([]*message.Message, error) { return nil, run(msg.Context()) }
			chain := inbox.PoisonQueue(inbox.Guard(inbox.Dedup(handle)))
			testenv.Background(t, func(ctx context.Context) error {
				for ctx.Err() == nil { // as a broker does after a nack
					if _, err := chain(message.NewMessageWithContext(ctx, "m", nil)); err == nil {
						break
					}
				}
				return nil
			})
			testenv.Background(t, func(ctx context.Context) error { return inbox.Drain(ctx, inbox.Dedup, handle) })
			testenv.Until(t, s.db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE state = 'dead' AND attempts = 2`) // live, then parked
		})
	}
}
