package cqrstx_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/app/cqrstx"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestStockProcessorReadsTypedEventsAndDrainRetriesThem(t *testing.T) {
	t.Parallel()
	kafka, db := testenv.Kafka(t), testenv.Open(t, testenv.DatabaseURL(t))
	cfg := config.Config{Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: kafka.Addrs}}
	cfg.Handler.Retry = config.Retry{QuickAttempts: 1, Delay: time.Millisecond}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	testenv.Exec(t, db, createEffects+`; CREATE SEQUENCE attempts`)
	topic := kafka.Topic(t, 1)
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	testenv.Background(t, a.Run)

	marshaler := cqrs.JSONMarshaler{GenerateName: cqrs.StructName}
	stock := eventsFrom(topic, marshaler)
	stock.SubscriberConstructor = func(cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
		fromStart := wkafka.DefaultSaramaSubscriberConfig()
		fromStart.Consumer.Offsets.Initial = sarama.OffsetOldest
		return wkafka.NewSubscriber(wkafka.SubscriberConfig{Brokers: kafka.Addrs, Unmarshaler: wkafka.DefaultMarshaler{}, OverwriteSaramaConfig: fromStart}, nil)
	}
	router := message.NewDefaultRouter(nil)
	processor, err := cqrs.NewEventProcessorWithConfig(router, stock)
	require.NoError(t, err)
	handler, err := processor.AddHandler(cqrs.NewEventHandler("cleaning", func(ctx context.Context, e *RoomBooked) error {
		var attempt int
		err := middleware.Tx(ctx).QueryRowContext(ctx, `INSERT INTO effects (what) VALUES ($1) RETURNING nextval('attempts')`, e.Room).Scan(&attempt)
		if err == nil && attempt < 3 {
			return errors.New("not yet")
		}
		return err
	}))
	require.NoError(t, err)
	inbox, err := middleware.NewInbox(db, cfg, middleware.Handler{Name: "cleaning"})
	require.NoError(t, err)
	handler.AddMiddleware(inbox.PoisonQueue, inbox.Retry, inbox.Guard, inbox.Dedup)
	testenv.Background(t, router.Run)
	testenv.Background(t, func(ctx context.Context) error { return inbox.Drain(ctx, inbox.Dedup, nil) })

	bus, err := cqrstx.NewEventBus(a, eventsTo(topic, marshaler), cqrstx.KeyedBy("hotel", func(RoomBooked) string { return "ritz" }))
	require.NoError(t, err)
	booked := outbox.Define(topic, "RoomBooked", outbox.KeyedBy("hotel", func(RoomBooked) string { return "ritz" }))
	require.NoError(t, cqrstx.InTx(t.Context(), a, func(ctx context.Context) error {
		return errors.Join(cqrstx.Tx(ctx).Publish(ctx, booked.New(RoomBooked{"typed"})), bus.Publish(ctx, RoomBooked{"bus"}))
	}))
	testenv.Until(t, db, `SELECT count(*) = 2 FROM effects`)
	require.Equal(t, "typed, bus", effects(t, db))
	for _, record := range kafka.Read(t, topic, 2) {
		require.Equal(t, "ritz", string(record.Key))
	}
}
