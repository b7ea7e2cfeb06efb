package middleware

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func migrated(t *testing.T) (*sql.DB, config.Config) {
	db, cfg := testenv.Open(t, testenv.DatabaseURL(t)), config.Config{Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	return db, cfg
}

func newInbox(t *testing.T, db *sql.DB, cfg config.Config, h Handler) *Inbox {
	in, err := NewInbox(db, cfg, h)
	require.NoError(t, err)
	return in
}

func TestPlainRouterWithTheStockKafkaSubscriber(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	cfg.Handler.Retry = config.Retry{QuickDelay: time.Millisecond, Delay: time.Millisecond}
	kafka := testenv.Kafka(t)
	topic := kafka.Topic(t, 1)
	saramaConfig := wkafka.DefaultSaramaSubscriberConfig()
	saramaConfig.Consumer.Offsets.Initial = -2 // the oldest
	subscriber, err := wkafka.NewSubscriber(wkafka.SubscriberConfig{
		Brokers: kafka.Addrs, Unmarshaler: wkafka.DefaultMarshaler{}, OverwriteSaramaConfig: saramaConfig,
	}, nil)
	require.NoError(t, err)
	defer subscriber.Close()

	var attempts atomic.Int64
	echo := func(msg *message.Message) ([]*message.Message, error) {
		if attempts.Add(1) < 6 {
			return nil, errors.New("not yet")
		}
		return []*message.Message{message.NewMessage("", msg.Payload)}, nil
	}
	in := newInbox(t, db, cfg, Handler{Name: "echo", PublishTopic: "echoes"})
	router, direct := message.NewDefaultRouter(nil), gochannel.NewGoChannel(gochannel.Config{}, nil)
	router.AddHandler("echo", topic, subscriber, "echoes", direct, echo).AddMiddleware(in.PoisonQueue, in.Retry, in.Guard, in.Dedup)
	stop := testenv.Background(t, router.Run)
	testenv.Background(t, func(ctx context.Context) error { return in.Drain(ctx, in.Dedup, echo) })

	for _, value := range []string{"a", "b", "b"} { // with no ids, and one key
		kafka.Produce(t, &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)})
	}
	testenv.Until(t, db, `SELECT count(*) = 3 FROM tailrace.events WHERE topic = 'echoes'`)
	require.Equal(t, "abb", testenv.Value[string](t, db, `SELECT string_agg(payload, '' ORDER BY seq) FROM tailrace.outbox_events`))
	require.Equal(t, topic+"/0/0 true", testenv.Value[string](t, db,
		`SELECT message_id || ' ' || (lane IS NOT NULL) FROM tailrace.inbox ORDER BY seq LIMIT 1`), "the offset and the key are watermill-kafka's")
	require.NoError(t, stop())
}

func TestDedupAloneUnderWatermillsOwnRetry(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	calls := 0
	handle := wmiddleware.Retry{MaxRetries: 2}.Middleware(newInbox(t, db, cfg, Handler{Name: "h"}).Dedup(func(msg *message.Message) ([]*message.Message, error) {
		require.NotNil(t, Tx(msg.Context()))
		if calls++; calls == 1 {
			return nil, errors.New("once")
		}
		return nil, nil
	}))
	for range 3 {
		_, err := handle(message.NewMessage("same", nil))
		require.NoError(t, err)
	}
	require.Equal(t, 2, calls)
}

func TestMessageWithNoIDIsKeptAsADeadLetter(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	in := newInbox(t, db, cfg, Handler{Name: "h"})
	for _, payload := range []string{"one", "two"} {
		_, err := in.PoisonQueue(in.Dedup(message.PassthroughHandler))(message.NewMessage("", []byte(payload)))
		require.NoError(t, err)
	}
	require.Equal(t, 2, testenv.Value[int](t, db, `SELECT count(*) FROM tailrace.inbox WHERE state = 'dead' AND errors::text LIKE '%id function%'`))
}

func TestMessageIDIsTheFirstThatTheMessageHas(t *testing.T) {
	t.Parallel()
	in := newInbox(t, nil, config.Config{Logger: testenv.Logger(t)}, Handler{Name: "h", MessageID: func(msg *message.Message) string {
		if msg.Metadata["own"] == "panic" {
			panic("bug")
		}
		return msg.Metadata["own"]
	}})
	msg := message.NewMessageWithContext(broker.WithOrigin(t.Context(), broker.Origin{Topic: "t", Partition: 2, Offset: 7}), "uuid", []byte(`{"id": "e", "source": "/body"}`))
	msg.Metadata = message.Metadata{"own": "own", "ce_source": "/s", "ce_id": "ce", "id": "debezium"}
	for _, next := range []struct {
		want   string
		change func()
	}{
		{"own", func() { msg.Metadata["own"] = "panic" }},
		{"uuid", func() { msg.UUID = "" }},
		{"/s ce", func() { msg.Metadata["content-type"] = "Application/CloudEvents+JSON; charset=utf-8" }},
		{"/body e", func() { msg.Payload = []byte("{"); delete(msg.Metadata, "ce_id") }},
		{"debezium", func() { delete(msg.Metadata, "id") }},
		{"t/2/7", func() {}},
	} {
		require.Equal(t, next.want, in.MessageID(msg))
		next.change()
	}
}

func FuzzMessageIDIsAlwaysStorable(f *testing.F) {
	f.Add("", "application/cloudevents+json", []byte(`{"id": "\u0000", "source": "s", "data_base64": "AA=="}`))
	f.Add("\xff", "", []byte(nil))
	f.Add(strings.Repeat("x", 256), "", []byte("{}"))
	in, err := NewInbox(nil, config.Config{}, Handler{Name: "h"})
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, uuid, contentType string, payload []byte) {
		msg := message.NewMessageWithContext(broker.WithOrigin(t.Context(), broker.Origin{Topic: "t"}), uuid, payload)
		msg.Metadata["content-type"] = contentType
		id := in.MessageID(msg)
		require.True(t, id != "" && len(id) <= 255 && text.Storable(id), "%q", id)
	})
}

func TestQuickDelaysAreTheConfiguredOnesWithJitter(t *testing.T) {
	cfg := config.Config{Handler: config.Handler{Retry: config.Retry{QuickAttempts: 6, QuickDelay: time.Second, MaxDelay: 10 * time.Second}}}
	in := newInbox(t, nil, cfg, Handler{Name: "h"})
	attemptsOf := func(err error) (times []time.Time) {
		synctest.Test(t, func(t *testing.T) { // on a clock that only sleeping moves
			_, got := in.Retry(func(*message.Message) ([]*message.Message, error) {
				times = append(times, time.Now())
				return nil, err
			})(message.NewMessage("id", nil))
			require.ErrorIs(t, got, err)
		})
		return times
	}
	failure := errors.New("no")
	times := attemptsOf(failure)
	require.Len(t, times, 6)
	for i, seconds := range []float64{1, 2, 4, 8, 10} {
		require.InEpsilon(t, seconds, times[i+1].Sub(times[i]).Seconds(), 0.2001)
	}
	require.NotEqual(t, times[5].Sub(times[0]), attemptsOf(failure)[5].Sub(times[0]))
	for _, final := range []error{Permanent(failure), RetryAfter(failure, time.Minute), consume.ErrUnavailable} {
		require.Len(t, attemptsOf(final), 1)
	}
}
