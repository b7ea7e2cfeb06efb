package dashboard_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAScheduledEventIsSentOrCancelledFromItsPage(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	s.fixed.Store(true)
	sent, cancelled := placed.New(order{ID: hostile}).After(time.Hour), placed.New(order{ID: "2"}).After(time.Hour).Named("remind/<b>")
	require.NoError(t, s.app.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), sent, cancelled) }))

	for _, address := range []string{"", "scheduled", "scheduled?topic=orders&key=&name=", "show?id=" + sent.ID, "trace?id=" + cancelled.ID} {
		status, page := s.call(t, "GET "+address, "")
		require.Equal(t, http.StatusOK, status, page)
		require.Contains(t, page, "Scheduled")
		require.NotContains(t, page, "<img src=x")
		require.NotContains(t, page, "remind/<b>")
	}
	require.Len(t, ask[admin.ScheduledList](t, s, "GET api/scheduled", "").Events, 2)
	require.Equal(t, 1, ask[admin.Result](t, s, "POST api/cancel", `{"filter": {"key": "2"}, "dry_run": true}`).Matched)

	require.Contains(t, s.confirm(t, "send?id="+sent.ID, "reason=asked"), "It is due now")
	require.Contains(t, s.confirm(t, "cancel?id="+cancelled.ID, "reason=asked"), "It will never be sent")

	testenv.Until(t, s.db, `SELECT string_agg(id || status, ' ') = $1 FROM tailrace.events`, sent.ID+"PUBLISHED")
}
