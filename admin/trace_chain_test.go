package admin

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTraceThatRunsOutOfTimeSaysSoAndNotThatItIsTooLarge(t *testing.T) {
	// Each database has one event of a chain, and knows of no other.
	having := func(name string, event TraceEvent) *site {
		event.State = StatePublished
		return &site{Peer: Peer{Name: name}, ask: func(_ context.Context, q PeerQuestion) (PeerAnswer, error) {
			answer := PeerAnswer{Database: "of " + event.ID, Hits: []peerHit{{Term: "first", Field: fieldID, ID: "first"}}}
			if len(q.Follow) > 0 {
				answer.Events = []TraceEvent{event}
			}
			return answer, nil
		}}
	}
	traceWithin := func(limit time.Duration) Trace {
		all := sites{having("", TraceEvent{ID: "first"}), having("billing", TraceEvent{ID: "second", CausationID: "first"})}
		trace, err := (&search{sites: all, traceTime: limit}).trace(t.Context(), "first")
		require.NoError(t, err)
		require.False(t, trace.Truncated)
		return trace
	}

	whole := traceWithin(time.Hour)
	require.Empty(t, whole.Notes)
	require.NotEqual(t, EndingUnknown, whole.Outcome.Ending)
	cut := traceWithin(-time.Second)
	require.Len(t, cut.Notes, 1)
	require.Contains(t, cut.Notes[0], "for lack of time")
	require.Equal(t, EndingUnknown, cut.Outcome.Ending)
}
