package main

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// soundTimers has, on one name: an event that is sent before its cancel, one that is
// cancelled, one that is replaced in time, one that is replaced late, and a last one.
func soundTimers(h *history) {
	before, after := noon.Add(-time.Second), noon.Add(time.Second)
	h.timerMoves = []timerMove{
		{ID: "missed", Due: noon}, {Done: after}, {ID: "cancelled", Due: noon}, {Stopped: true, Done: after},
		{ID: "replaced", Due: noon}, {ID: "raced", Due: noon, Done: before}, {ID: "last", Due: noon, Done: after},
	}
	h.fire("missed", "last")
}

func (h *history) fire(ids ...string) {
	for _, id := range ids {
		h.firings = append(h.firings, firing{id, noon, noon})
	}
}

func TestTheCheckerCountsEachKindOfHarmToScheduledEvents(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*history)
		want   tally
	}{
		"a replacement that came too late": {change: func(h *history) { h.fire("raced") }},
		"a release that a restore undid": {change: func(h *history) {
			h.fire("cancelled", "gone")
			h.undone = map[string]bool{"cancelled": true, "gone": true}
		}},

		"an early event":                 {func(h *history) { h.firings[0].sent = noon.Add(-time.Millisecond) }, tally{early: 1}},
		"neither sent nor cancelled":     {func(h *history) { h.firings = nil }, tally{lost: 2}},
		"sent and cancelled":             {func(h *history) { h.fire("cancelled") }, tally{afterCancel: 1}},
		"sent and replaced in time":      {func(h *history) { h.fire("replaced") }, tally{afterCancel: 1}},
		"a rolled-back event":            {func(h *history) { h.fire("gone") }, tally{phantom: 1}},
		"an event that is stopped twice": {func(h *history) { h.timerMoves = slices.Insert(h.timerMoves, 3, h.timerMoves[3]) }, tally{phantom: 1}},
	} {
		h := soundHistory()
		c.change(&h)
		v := check(h)
		require.Equal(t, c.want, v.total(), name)
		require.Equal(t, c.want.violations() == 0, judge(v, "", nil) == nil, name)
		require.Equal(t, c.want.afterCancel > 0, judge(v, sabotageUnlocked, nil) == nil, name)
	}
}
