package broker_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func adapt(pubSub interface {
	message.Publisher
	message.Subscriber
}) broker.Adapter {
	return broker.Adapter{Publisher: pubSub, NewSubscriber: func(broker.Subscription) (message.Subscriber, error) { return pubSub, nil }}
}

// unsteady is a gochannel that fails until it has two subscribers, for whom it
// would keep nothing. Of its later calls, one fails before it has sent and one after.
type unsteady struct {
	*gochannel.GoChannel
	subscribers, calls atomic.Int32
}

func (u *unsteady) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	defer u.subscribers.Add(1)
	return u.GoChannel.Subscribe(ctx, topic)
}

func (u *unsteady) Publish(topic string, messages ...*message.Message) error {
	if u.subscribers.Load() < 2 {
		return errors.New("not yet")
	}
	switch u.calls.Add(1) {
	case 5:
		return errors.New("not sent")
	case 10:
		return errors.Join(u.GoChannel.Publish(topic, messages...), errors.New("sent, but the answer was lost"))
	}
	return u.GoChannel.Publish(topic, messages...)
}

func TestAdaptedPubSubAppliesEachEventOnceAndInOrder(t *testing.T) {
	ctx, db := t.Context(), testenv.Open(t, testenv.DatabaseURL(t))
	cfg := config.Config{Logger: testenv.Logger(t), Handler: config.Handler{Retry: config.Retry{
		QuickAttempts: 1, MaxAttempts: 10_000, Delay: 20 * time.Millisecond, MaxDelay: 50 * time.Millisecond,
	}}}
	require.NoError(t, migrations.Up(ctx, db, cfg))
	testenv.Exec(t, db, `CREATE TABLE effects (seq serial, handler text, n int)`)
	// Without this setting gochannel delivers in any order.
	pubSub := &unsteady{GoChannel: gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)}
	a, err := app.New(db, cfg, app.WithBroker(adapt(pubSub)))
	require.NoError(t, err)

	counted := outbox.Define("counts", "Counted", outbox.KeyedBy("parity", func(n int) string { return strconv.Itoa(n % 2) }))
	const insert = `INSERT INTO effects (handler, n) VALUES ($1, $2)`
	var fixed atomic.Bool
	a.Handle("single", app.On(counted, func(ctx context.Context, tx *app.Tx, n int) error {
		if n == 3 && !fixed.Load() {
			return errors.New("failing for now")
		}
		_, err := tx.ExecContext(ctx, insert, "single", n)
		return err
	}))
	a.Handle("batched", app.OnBatch(counted, func(ctx context.Context, tx *app.Tx, batch []app.Received[int]) error {
		_, err := tx.ExecContext(ctx, insert, "batched", batch[0].Value)
		return err
	}))
	for n := range 12 {
		require.NoError(t, a.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, counted.New(n)) }))
	}
	stop := testenv.Background(t, a.Run)
	testenv.Until(t, db, `SELECT count(*) = 12 FROM tailrace.events WHERE status = 'PUBLISHED'`)
	fixed.Store(true)
	testenv.Until(t, db, `SELECT count(*) >= 24 FROM effects`)
	require.NoError(t, stop())

	const applied = `SELECT string_agg(n::text, ' ' ORDER BY seq) FROM effects WHERE handler = $1`
	require.Equal(t, "0 1 2 4 6 8 10 3 5 7 9 11", testenv.Value[string](t, db, applied, "single"))
	require.Equal(t, "0 1 2 3 4 5 6 7 8 9 10 11", testenv.Value[string](t, db, applied, "batched"))
}

func TestAdapterRefusesByNameWhatItCannotDo(t *testing.T) {
	pubSub := gochannel.NewGoChannel(gochannel.Config{}, nil)
	adapted := adapt(pubSub)
	defer adapted.Close()

	_, err := adapted.Subscriber(broker.Subscription{Start: &broker.Start{}})
	require.ErrorContains(t, err, "app.FromNow")
	_, err = adapted.Subscriber(broker.Subscription{Concurrency: 2})
	require.ErrorContains(t, err, "app.Concurrency")
	_, err = broker.Adapter{}.Subscriber(broker.Subscription{})
	require.ErrorContains(t, err, "Adapter.NewSubscriber")
	require.ErrorContains(t, broker.Adapter{}.PublishBatch(t.Context(), "t", []*broker.Record{{}}), "Adapter.Publisher")
	require.NoError(t, broker.Adapter{}.Close())
}
