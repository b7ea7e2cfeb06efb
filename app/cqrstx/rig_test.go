package cqrstx_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app/cqrstx"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/tailracetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type (
	RoomFreed struct{ Room string }
	BookRoom  struct{ Room, Guest string }
)

func (e RoomBooked) room() string { return e.Room }
func (e RoomFreed) room() string  { return e.Room }
func (c BookRoom) room() string   { return c.Room }

type ofRoom interface{ room() string }

var byRoom = cqrstx.KeyedBy("room", ofRoom.room)

func eventsTo(topic string, m cqrs.CommandEventMarshaler) cqrs.EventBusConfig {
	return cqrs.EventBusConfig{Marshaler: m, GeneratePublishTopic: func(cqrs.GenerateEventPublishTopicParams) (string, error) { return topic, nil }}
}

func eventsFrom(topic string, m cqrs.CommandEventMarshaler) cqrs.EventProcessorConfig {
	return cqrs.EventProcessorConfig{Marshaler: m, GenerateSubscribeTopic: func(cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) { return topic, nil }}
}

// hotel is a service on cqrs, with its events on the topic "rooms".
type hotel struct {
	*tailracetest.Env
	t   *testing.T
	bus *cqrs.EventBus
}

func newHotel(t *testing.T) hotel {
	t.Parallel()
	env := tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t)})
	testenv.Exec(t, env.DB, createEffects)
	bus, err := cqrstx.NewEventBus(env.App, eventsTo("rooms", cqrs.JSONMarshaler{}), byRoom)
	require.NoError(t, err)
	return hotel{env, t, bus}
}

func (h hotel) process(config cqrs.EventProcessorConfig, handlers ...cqrs.EventHandler) {
	processor, err := cqrstx.NewEventProcessor(h.App, config)
	require.NoError(h.t, err)
	require.NoError(h.t, processor.AddHandlers(handlers...))
}

// publish commits events, and delivers all that follows.
func (h hotel) publish(events ...any) {
	for _, event := range events {
		require.NoError(h.t, cqrstx.InTx(h.t.Context(), h.App, func(ctx context.Context) error { return h.bus.Publish(ctx, event) }))
	}
	h.RunUntilQuiet()
}

const createEffects = `CREATE TABLE effects (seq serial, what text)`

func note(ctx context.Context, what string) error {
	_, err := cqrstx.Tx(ctx).ExecContext(ctx, `INSERT INTO effects (what) VALUES ($1)`, what)
	return err
}

func noteBooked(ctx context.Context, e *RoomBooked) error { return note(ctx, "booked "+e.Room) }

func effects(t *testing.T, db *sql.DB) string {
	return testenv.Value[string](t, db, `SELECT coalesce(string_agg(what, ', ' ORDER BY seq), '') FROM effects`)
}
