package middleware

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func keyed(ctx context.Context, id, payload string) *message.Message {
	return message.NewMessageWithContext(broker.WithOrigin(ctx, broker.Origin{Topic: "t", Key: []byte("k")}), id, []byte(payload))
}

func (in *Inbox) whole(h message.HandlerFunc) message.HandlerFunc {
	return in.PoisonQueue(in.Retry(in.Guard(in.Dedup(h))))
}

func TestReturnedMessagesAreStoredUnderWatermillsTimeout(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	in := newInbox(t, db, cfg, Handler{Name: "h", PublishTopic: "out"})
	_, err := in.Dedup(wmiddleware.Timeout(time.Minute)(message.PassthroughHandler))(keyed(t.Context(), "m", "p"))
	require.NoError(t, err)
	require.Equal(t, "out", testenv.Value[string](t, db, `SELECT topic FROM tailrace.events`))
}

type ownError struct{ reason string }

func (e *ownError) Error() string { return e.reason }

func TestErrorThatPanicsWhenReadParksItsMessage(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	_, err := newInbox(t, db, cfg, Handler{Name: "h"}).whole(func(*message.Message) ([]*message.Message, error) {
		return nil, (*ownError)(nil)
	})(keyed(t.Context(), "m", "p"))
	require.NoError(t, err)
	require.Contains(t, testenv.Value[string](t, db, `SELECT errors::text FROM tailrace.inbox WHERE state = 'parked'`), "nil pointer")
}

func TestWhatAHandlerDoesToItsMessageReachesNoDeadLetter(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	h := newInbox(t, db, cfg, Handler{Name: "h", Unordered: true}).whole(func(msg *message.Message) ([]*message.Message, error) {
		copy(msg.Payload, "PLAIN") // as in decrypting in place
		msg.Metadata.Set("secret", "x")
		return nil, Permanent(errors.New("no"))
	})
	ctx := t.Context()
	_, err := h(keyed(ctx, "single", "coded"))
	require.NoError(t, err)
	require.Equal(t, "single coded", testenv.Value[string](t, db,
		`SELECT string_agg(concat_ws(' ', message_id, convert_from(payload, 'UTF8'), headers), ', ' ORDER BY seq) FROM tailrace.inbox`))
}

func TestSlowMessageIsParkedUnderARoutersOwnTimeout(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	h := wmiddleware.Timeout(500 * time.Millisecond)(newInbox(t, db, cfg, Handler{Name: "h"}).whole(func(msg *message.Message) ([]*message.Message, error) {
		<-msg.Context().Done()
		return nil, msg.Context().Err()
	}))
	testenv.Eventually(t, "a delivery to be acknowledged", func() bool {
		_, err := h(keyed(t.Context(), "m", "p"))
		return err == nil
	})
	require.Equal(t, "parked", testenv.Value[string](t, db, `SELECT state FROM tailrace.inbox`))
}

func TestFailureThatIsNotTheMessagesCostsNoAttempt(t *testing.T) {
	t.Parallel()
	in := newInbox(t, nil, config.Config{}, Handler{Name: "h"})
	for name, fail := range map[string]func(stop func()) error{
		"the inbox is away":     func(func()) error { return consume.ErrUnavailable },
		"the partition is lost": func(stop func()) error { stop(); return errors.New("cut off") },
	} {
		ctx, stop := context.WithCancel(t.Context())
		var failures []error
		_, err := in.Retry(func(*message.Message) ([]*message.Message, error) {
			failures = append(failures, fail(stop))
			return nil, failures[len(failures)-1]
		})(message.NewMessageWithContext(ctx, "m", nil))
		stop()
		require.Len(t, failures, 1, name)
		require.Same(t, failures[0], err, name)
	}
}
