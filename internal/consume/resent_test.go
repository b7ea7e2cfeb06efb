package consume

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAStaleCopyGetsNoInboxRowOnAnyPath(t *testing.T) {
	nothing := func(*message.Message) ([]*message.Message, error) { return nil, nil }
	for name, path := range map[string]func(*Handler) message.HandlerFunc{
		"Dedup alone":      func(h *Handler) message.HandlerFunc { return h.Dedup(nothing) },
		"DedupAfter alone": func(h *Handler) message.HandlerFunc { return h.DedupAfter(nothing) },
		"parked before Dedup": func(h *Handler) message.HandlerFunc {
			return h.PoisonQueue(func(*message.Message) ([]*message.Message, error) { return nil, context.DeadlineExceeded })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, cfg := migrated(t)
			h := newHandler(t, db, cfg, Spec{Name: "h"})
			testenv.Exec(t, db, `INSERT INTO tailrace.inbox_horizons VALUES ($1, '2002-01-01Z')`, h.id.Load())

			for id, event := range map[string]struct{ mark, year string }{
				"stale": {"stale", "2001"}, "recent": {"recent", "2003"}, "unmarked": {"", "2001"}, "inherited": {"its cause", "2001"},
			} {
				msg := message.NewMessageWithContext(WithOrigin(t.Context(), Origin{Topic: "t"}), id, nil)
				msg.Metadata = message.Metadata{header.ID: id, header.Resent: event.mark, header.Time: event.year + "-01-01T00:00:00Z"}
				_, err := path(h)(msg)
				require.NoError(t, err)
			}

			require.Equal(t, "inherited recent unmarked", testenv.Value[string](t, db, `SELECT string_agg(message_id, ' ' ORDER BY message_id) FROM tailrace.inbox`))
		})
	}
}
