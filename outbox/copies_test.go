package outbox_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestCopiesThatDifferNeverShareAnID(t *testing.T) {
	o, err := outbox.New(config.Config{})
	require.NoError(t, err)
	idOf := func(e outbox.Event) string {
		var tx store.PendingEvents
		require.NoError(t, o.Publish(t.Context(), &tx, e))
		return tx.Rows[0].ID
	}
	e := outbox.Define[credit]("t", "T").New(credit{"a", 5})
	north, south := e.WithHeader("branch", "north"), e.WithHeader("branch", "south")
	require.Equal(t, e.ID, idOf(north))
	require.NotEqual(t, e.ID, idOf(south))
	require.NotEqual(t, idOf(south), idOf(e))
	require.Equal(t, idOf(south), idOf(outbox.FromMessage("", south.Message())), "the same copy again is a repeat")
	require.Equal(t, e.ID, idOf(north.WithHeader("correlation_id", "c")))
	north.Headers["branch"] = "east"
	require.NotEqual(t, e.ID, idOf(north))

	e.ID = "chosen"
	require.Equal(t, "chosen", idOf(e))
	var tx store.PendingEvents
	err = o.Publish(t.Context(), &tx, e.WithHeader("branch", "north"), e.WithHeader("branch", "south"))
	require.ErrorIs(t, err, outbox.ErrRefused)
	require.ErrorContains(t, err, "event 2 of 2")
	require.Empty(t, tx.Rows)
	elsewhere := e
	elsewhere.Topic = "other"
	require.NoError(t, o.Publish(t.Context(), &tx, e, e, elsewhere))
}
