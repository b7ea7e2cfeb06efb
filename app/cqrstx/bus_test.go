package cqrstx_test

import (
	"context"
	"errors"
	"testing"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/app/cqrstx"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/shoppb"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/protobuf"
)

func (h hotel) stored() string {
	return testenv.Value[string](h.t, h.DB, `SELECT coalesce(string_agg(concat_ws(' ', event_type, nullif(aggregate_type, ''), nullif(aggregate_id, ''), content_type), ', ' ORDER BY seq), '')
		FROM tailrace.outbox_events`)
}

func TestBusPublishesOnlyWithItsTransaction(t *testing.T) {
	h, ctx, declined := newHotel(t), t.Context(), errors.New("declined")
	require.ErrorIs(t, h.bus.Publish(ctx, RoomBooked{"none"}), cqrstx.ErrNoTx)
	require.ErrorIs(t, cqrstx.InTx(ctx, h.App, func(ctx context.Context) error {
		require.NoError(t, h.bus.Publish(ctx, RoomBooked{"rolled back"}))
		require.ErrorContains(t, cqrstx.InTx(ctx, h.App, func(context.Context) error { return nil }), "has a transaction already")
		return declined
	}), declined)

	out, err := outbox.New(config.Config{})
	require.NoError(t, err)
	bus, err := cqrstx.NewEventBus(out, eventsTo("rooms", cqrs.JSONMarshaler{}), byRoom)
	require.NoError(t, err)
	tx, err := h.DB.BeginTx(ctx, nil)
	require.NoError(t, err)
	require.NoError(t, bus.Publish(cqrstx.WithTx(ctx, tx), RoomBooked{"12"}))
	require.Empty(t, h.stored())
	require.NoError(t, tx.Commit())
	require.Equal(t, "cqrstx_test.RoomBooked room 12 application/json", h.stored())
}

func TestKeyIsTheMetadataOrTheFirstThatFits(t *testing.T) {
	h := newHotel(t)
	config := eventsTo("rooms", cqrs.JSONMarshaler{GenerateName: cqrs.StructName})
	config.OnPublish = func(p cqrs.OnEventSendParams) error {
		if p.Event == (RoomBooked{"own"}) {
			p.Message.Metadata.Set("partition_key", "wing")
		}
		return nil
	}
	bus, err := cqrstx.NewEventBus(h.App, config,
		cqrstx.KeyedBy("room", func(e RoomBooked) string { return e.Room }), cqrstx.KeyedBy("freed", func(e *RoomFreed) string { return e.Room }))
	require.NoError(t, err)
	require.NoError(t, cqrstx.InTx(t.Context(), h.App, func(ctx context.Context) error {
		require.ErrorContains(t, bus.Publish(ctx, RoomBooked{}), "the aggregate id of RoomBooked is empty")
		return errors.Join(bus.Publish(ctx, &RoomBooked{"1"}), bus.Publish(ctx, RoomFreed{"2"}), bus.Publish(ctx, RoomBooked{"own"}), bus.Publish(ctx, BookRoom{Room: "3"}))
	}))
	require.Equal(t, "RoomBooked room 1 application/json, RoomFreed freed 2 application/json, RoomBooked room wing application/json, BookRoom application/json", h.stored())
}

func TestEventsCrossBetweenCqrsAndTypedRoutes(t *testing.T) {
	h := newHotel(t)
	booked, freed := outbox.Define[RoomBooked]("rooms", "RoomBooked"), outbox.Define[RoomFreed]("rooms", "RoomFreed")
	h.App.Handle("typed", app.On(booked, func(ctx context.Context, tx *app.Tx, e RoomBooked) error {
		return errors.Join(tx.Publish(ctx, freed.New(RoomFreed{"typed " + e.Room})), h.bus.Publish(ctx, RoomFreed{"bus " + e.Room}))
	}))
	config := eventsFrom("rooms", cqrs.JSONMarshaler{})
	config.AckOnUnknownEvent = true
	h.process(config, cqrs.NewEventHandler("cleaning", func(ctx context.Context, e *RoomFreed) error { return note(ctx, e.Room) }))
	h.publish(RoomBooked{"12"})
	require.Equal(t, "typed 12, bus 12", effects(t, h.DB))
	h.Deliver(freed.New(RoomFreed{"delivered"}))
	require.Equal(t, "typed 12, bus 12, delivered", effects(t, h.DB))
}

func TestProtobufCrossesBetweenCqrsAndTypedRoutes(t *testing.T) {
	h := newHotel(t)
	var err error
	h.bus, err = cqrstx.NewEventBus(h.App, eventsTo("orders", cqrs.ProtoMarshaler{}))
	require.NoError(t, err)
	placed := outbox.Define("orders", "OrderPlaced", outbox.WithCodec(protobuf.Codec[shoppb.OrderPlaced]()))
	h.App.Handle("typed", app.On(placed, func(ctx context.Context, tx *app.Tx, o *shoppb.OrderPlaced) error {
		return tx.Publish(ctx, outbox.Define("money", "Money", outbox.WithCodec(protobuf.Codec[shoppb.Money]())).New(o.GetTotal()))
	}))
	var cents int64
	h.process(eventsFrom("money", cqrs.ProtoMarshaler{}), cqrs.NewEventHandler("books", func(_ context.Context, m *shoppb.Money) error {
		cents += m.GetCents()
		return nil
	}))
	h.publish(&shoppb.OrderPlaced{Total: &shoppb.Money{Cents: 7}})
	require.EqualValues(t, 7, cents)
	require.Equal(t, protobuf.ContentType, h.Messages("orders")[0].Metadata["content-type"])
}
