package middleware

import (
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAPauseHoldsOnAPlainRouterWithNoDrain(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	ops, err := admin.New(db, cfg)
	require.NoError(t, err)
	change := admin.Change{Actor: "ada", Reason: "maintenance"}
	testenv.Exec(t, db, `SELECT tailrace.handler_id('h')`) // as its first message does
	_, err = ops.Pause(t.Context(), "h", 0, change)
	require.NoError(t, err)

	var resumed atomic.Bool
	in := newInbox(t, db, cfg, Handler{Name: "h"})
	router, pubSub := message.NewDefaultRouter(nil), gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	router.AddHandler("h", "t", pubSub, "", nil, func(*message.Message) ([]*message.Message, error) {
		assert.True(t, resumed.Load())
		return nil, nil
	}).AddMiddleware(in.PoisonQueue, in.Retry, in.Guard, in.Dedup)
	testenv.Background(t, router.Run)
	require.NoError(t, pubSub.Publish("t", message.NewMessage("1", nil)))
	testenv.Until(t, db, `SELECT count(*) = 1 FROM tailrace.inbox_probation`) // the message is at the gate
	status, err := ops.Status(t.Context())
	require.NoError(t, err)
	require.Len(t, status.Handlers[0].Blocks, 1)

	resumed.Store(true)
	_, err = ops.Resume(t.Context(), "h", change)
	require.NoError(t, err)
	testenv.Until(t, db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE state = 'applied'`)
}
