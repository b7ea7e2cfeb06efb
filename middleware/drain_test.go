package middleware

import (
	"context"
	"errors"
	"os/exec"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestParkedMessageGetsTheRoutersChainAndPublishTopicAfterARestart(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	cfg.Handler.Retry = config.Retry{Delay: time.Millisecond, MaxDelay: 10 * time.Millisecond, MaxAttempts: 100_000}
	stamp := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			msg.Metadata["stamp"] = "by the router's middleware"
			return next(msg)
		}
	}
	start := func(failure error) (pubSub *gochannel.GoChannel, stop func() error) {
		echo := func(msg *message.Message) ([]*message.Message, error) {
			return []*message.Message{message.NewMessage("", []byte(msg.Metadata["stamp"]))}, failure
		}
		in, router := newInbox(t, db, cfg, Handler{Name: "echo"}), message.NewDefaultRouter(nil)
		pubSub = gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
		router.AddHandler("echo", "in", pubSub, "out", pubSub, echo).AddMiddleware(in.PoisonQueue, in.Retry, in.Guard, stamp, in.Dedup)
		stopDrain := testenv.Background(t, func(ctx context.Context) error { return in.Drain(ctx, in.Dedup, echo) })
		stopRouter := testenv.Background(t, router.Run)
		return pubSub, func() error { return errors.Join(stopRouter(), stopDrain()) }
	}
	pubSub, stop := start(errors.New("not yet"))
	require.NoError(t, pubSub.Publish("in", message.NewMessage("m", nil)))
	testenv.Until(t, db, `SELECT count(*) = 1 FROM tailrace.inbox`)
	require.NoError(t, stop())

	start(nil)
	testenv.Until(t, db, `SELECT state <> 'parked' FROM tailrace.inbox`)
	require.Equal(t, "out: by the router's middleware",
		testenv.Value[string](t, db, `SELECT string_agg(topic || ': ' || convert_from(payload, 'UTF8'), ', ') FROM tailrace.events`))
}

func TestNackOnAPlainRouterCommitsNothing(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	_, err := newInbox(t, db, cfg, Handler{Name: "h"}).Dedup(func(msg *message.Message) ([]*message.Message, error) {
		msg.Nack()
		return nil, nil
	})(message.NewMessage("m", nil))
	require.ErrorContains(t, err, "nacked")
	require.Zero(t, testenv.Value[int](t, db, `SELECT count(*) FROM tailrace.inbox`))
}

func TestPackageLinksNoKafkaClient(t *testing.T) {
	t.Parallel()
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(linked), "ThreeDotsLabs/watermill/message")
	require.NotRegexp(t, "sarama|gokrb5", string(linked))
}
