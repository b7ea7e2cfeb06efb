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
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

// callInTurn gives a handler the numbers below count, each after the ack of the last, and
// waits until so many are applied.
func callInTurn(t *testing.T, count, applied int, provider func(n int) error) {
	db := testenv.Open(t, testenv.DatabaseURL(t))
	cfg := config.Config{Logger: testenv.Logger(t), Handler: config.Handler{Retry: config.Retry{
		QuickDelay: time.Millisecond, MaxAttempts: 4, Delay: time.Hour, MaxDelay: time.Hour,
	}}}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	pubSub := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, nil)
	a, err := app.New(db, cfg, app.WithBroker(adapt(pubSub)))
	require.NoError(t, err)
	a.Handle("h", app.OnCall(outbox.Define[int]("counts", "Counted"), func(_ context.Context, _ string, n int) ([]outbox.Event, error) {
		return nil, provider(n)
	}))
	testenv.Background(t, a.Run)
	<-a.Running()
	go func() {
		for n := 0; n < count && pubSub.Publish("counts", numbered(n)) == nil; {
			n++
		}
	}()
	for read := 0; read < count; read += 250 { // in steps, each with its own time limit
		testenv.Until(t, db, `SELECT count(*) > $1 FROM tailrace.inbox`, read)
	}
	testenv.Until(t, db, `SELECT count(*) = $1 FROM tailrace.inbox WHERE state = 'applied'`, applied)
}

func numbered(n int) *message.Message {
	msg := message.NewMessage(strconv.Itoa(n), []byte(strconv.Itoa(n)))
	msg.Metadata[outbox.MetadataAggregateID] = msg.UUID
	return msg
}

func TestAnAdaptedHandlerWaitsOutAnOutageAndAPause(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	callInTurn(t, 40, 40, func(int) error {
		switch n := calls.Add(1); {
		case n <= 5:
			return app.PauseFor(errors.New("429"), time.Millisecond)
		case n <= 5+34:
			return errors.New("503")
		}
		return nil
	})
}

func TestGoodMessagesPassBadOnesThatComeOneAtATime(t *testing.T) {
	t.Parallel()
	var failed, failedBeforeLastGood atomic.Int64
	callInTurn(t, 2020, 20, func(n int) error {
		if n < 2000 {
			failed.Add(1)
			return errors.New("500")
		}
		failedBeforeLastGood.Store(failed.Load())
		return nil
	})
	require.Less(t, failedBeforeLastGood.Load(), int64(2000), "of the 6,000 calls that they would get in order")
}
