package upgrade_test

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// Dumps from version 2 on also hold a second service, with a paused handler, an open
// saga with a deadline, and a scheduled event. Its names and types cannot change either.
const (
	voyages  = "voyages"
	farAhead = 50 * 365 * 24 * time.Hour
)

type leg struct{ Ship, Port string }

type voyage struct{ Ports []string }

var (
	departed = outbox.Define(voyages, "Departed", outbox.KeyedBy("ship", func(l leg) string { return l.Ship }))
	docked   = outbox.Define(voyages, "Docked", outbox.KeyedBy("ship", func(l leg) string { return l.Ship }))
)

func (r *rig) newVoyageService() *app.App {
	r.kafka.CreateTopic(r, voyages, 1)
	cfg := r.cfg
	cfg.Service = voyages
	a, err := app.New(r.db, cfg)
	require.NoError(r, err)
	a.Handle(voyages, app.Saga(
		app.Start(departed, func(ctx context.Context, tx *app.Tx, s *app.State[voyage], l leg) error {
			s.Data.Ports = []string{l.Port}
			s.Deadline("overdue", farAhead)
			return tx.Publish(ctx, docked.New(leg{l.Ship, "Oslo"}).After(farAhead).Named("dock"))
		}),
		app.Step(docked, func(_ context.Context, _ *app.Tx, s *app.State[voyage], l leg) error {
			s.Data.Ports = append(s.Data.Ports, l.Port)
			return nil
		}),
		app.OnDeadline("overdue", func(ctx context.Context, tx *app.Tx, s *app.State[voyage]) error {
			s.End()
			_, err := tx.ExecContext(ctx, `INSERT INTO effects (key, n) SELECT unnest(ARRAY[$1, $2]), 0`, s.Data.Ports[0], s.Data.Ports[1])
			return err
		}),
	))
	return a
}

func (r *rig) beginVoyage() {
	ctx, a := r.Context(), r.newVoyageService()
	stop := testenv.Background(r, a.Run)
	require.NoError(r, a.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, departed.New(leg{"ferry", "Kiel"})) }))
	testenv.Until(r, r.db, `SELECT count(*) = 2 FROM tailrace.scheduled_events`)
	require.NoError(r, stop())
	require.Equal(r, 1, r.changed(r.admin.Pause(ctx, voyages, 0, onCall)))
}

func (r *rig) finishVoyage() {
	ctx := r.Context()
	testenv.Background(r, r.newVoyageService().Run)
	require.Equal(r, 1, r.changed(r.admin.Resume(ctx, voyages, onCall)))
	require.Equal(r, 1, r.changed(r.admin.SendScheduled(ctx, admin.ScheduledFilter{Names: []string{"dock"}}, onCall)))
	testenv.Until(r, r.db, `SELECT EXISTS (SELECT FROM tailrace.sagas WHERE data::text LIKE '%Oslo%')`)
	require.Equal(r, 1, r.changed(r.admin.SendScheduled(ctx, admin.ScheduledFilter{Key: "ferry"}, onCall)))
	testenv.Until(r, r.db, `SELECT count(*) = 2 FROM effects WHERE key IN ('Kiel', 'Oslo')`)
}
