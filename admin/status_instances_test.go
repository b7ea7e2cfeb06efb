package admin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
)

func TestAHandlerIsStalledOrStoppedOnlyOnceAHealthyOneCouldNotLookSo(t *testing.T) {
	now := time.Now()
	running := func(report store.InstanceReport) heartbeat {
		report.Slowest = 30
		return heartbeat{Own: true, Reads: true, Live: true, SeenAt: now, Report: report}
	}
	for name, c := range map[string]struct {
		beat             heartbeat
		unreadFor        Seconds
		consumers        int
		stalled, stopped bool
	}{
		"a message has just come after an idle hour":    {beat: running(store.InstanceReport{Idle: 3600}), unreadFor: 1, consumers: 1},
		"it works through an old backlog":               {beat: running(store.InstanceReport{Idle: 1}), unreadFor: 3600, consumers: 1},
		"a slow attempt is within its timeout":          {beat: running(store.InstanceReport{Idle: 50, Stuck: 50}), consumers: 1},
		"it holds a message and finishes nothing":       {beat: running(store.InstanceReport{Idle: 61, Stuck: 61}), consumers: 1, stalled: true},
		"it does not fetch what waits":                  {beat: running(store.InstanceReport{Idle: 3600}), unreadFor: 61, consumers: 1, stalled: true},
		"it runs but has left its queue":                {beat: running(store.InstanceReport{Idle: 61}), stalled: true},
		"a deploy has just stopped it":                  {beat: heartbeat{SeenAt: now.Add(-time.Second)}},
		"nothing has started since":                     {beat: heartbeat{SeenAt: now.Add(-6 * time.Second)}, stopped: true},
		"a release with no heartbeat has taken it over": {beat: heartbeat{SeenAt: now.Add(-6 * time.Second)}, consumers: 1},
	} {
		h := HandlerStatus{ConsumerGroup: "shop.pay", Topics: []string{"orders"}, Lag: new(int64(5)), OldestUnreadAge: c.unreadFor}
		h.addHeartbeat(c.beat)
		h.assess(now, c.consumers, true)
		require.Equal(t, []bool{c.stalled, c.stopped}, []bool{h.Stalled, h.Stopped}, name)
	}
}
