package consume

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestSlowFailureOfParkedMessagesIsCounted(t *testing.T) {
	t.Parallel()
	for name, batchSize := range map[string]int{"alone": 1, "in a batch": 8} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, cfg := migrated(t)
			cfg.Handler.Retry = config.Retry{QuickAttempts: 3, QuickDelay: time.Millisecond, Delay: time.Hour, MaxDelay: time.Hour}
			var w *stepper
			h := newHandler(t, db, cfg, Spec{Name: "h", BatchSize: batchSize, Routes: batchRoute(func(batch []Delivery) error {
				if !slices.ContainsFunc(batch, func(d Delivery) bool { return d.ID == "b" }) {
					return nil
				}
				// As after a long transaction, whose row locks keep holds from being renewed.
				for _, held := range w.parked.holds.all {
					held.renewed.Store(new(time.Now().Add(-grace)))
				}
				return errors.New("no")
			})})
			parkAll(t, h, "abcd")

			w = newStepper(t, h)
			for range 5 { // a frozen machine can cost a round
				w.takeParked()
			}
			require.Equal(t, "a applied 1, b parked 3, c parked 0, d parked 0", testenv.Value[string](t, db,
				`SELECT string_agg(concat_ws(' ', message_id, state, attempts), ', ' ORDER BY seq) FROM tailrace.inbox`))
		})
	}
}

func TestHoldsThatCannotBeReleasedAreReportedOnce(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	var log bytes.Buffer
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	h := newHandler(t, db, cfg, Spec{Name: "h", BatchSize: 8, Unordered: true, Routes: batchRoute(nil)})
	parkAll(t, h, "abcdefgh")
	w := newStepper(t, h)
	require.NoError(t, w.parked.take(t.Context()))

	require.NoError(t, db.Close())
	w.parked.partition.Close()
	w.parked.releasing.Wait()
	require.Equal(t, 1, strings.Count(log.String(), "cannot release"))
}

func parkAll(t *testing.T, h *Handler, ids string) {
	var messages []*Message
	for _, msg := range keyed(t.Context(), "k", ids) {
		messages = append(messages, h.parse(msg))
	}
	require.NoError(t, h.parkHeld(t.Context(), messages, h.parks.do))
}
