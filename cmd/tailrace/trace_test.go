package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestTraceAndMapCrossServicesAndADeepChainStaysReadable(t *testing.T) {
	shop := newShell(t)
	billing := shell{t: t, flags: []string{"--database-url", testenv.DatabaseURL(t)}}
	billing.db = testenv.Open(t, billing.flags[1])
	billing.expect(0, "migrate")
	for parity, s := range []shell{shop, billing} {
		testenv.Exec(t, s.db, `
			INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, broker_partition, broker_offset, id, topic,
				event_type, aggregate_type, aggregate_id, causation_id, source)
			SELECT n, now(), now(), false, 0, n, 'e' || n, 'steps', 'Step', 'user', n, 'e' || nullif(n - 1, -1), $2
			FROM generate_series($1::integer, 35, 2) n`, parity, []string{"shop", "billing"}[parity])
	}
	testenv.Exec(t, billing.db, `
		INSERT INTO tailrace.handler_topics (handler_id, topic) VALUES (tailrace.handler_id('charge'), 'orders');
		INSERT INTO tailrace.inbox (handler_id, message_id, state) VALUES (tailrace.handler_id('charge'), 'e34', 'dead')`)
	testenv.Exec(t, shop.db, `INSERT INTO tailrace.outbox_events (seq, id, topic, event_type, source) VALUES (100, 'e0', 'steps', 'Step', 'shop')`)
	shop.flags = append(shop.flags, "--admin-peers", "billing="+billing.flags[1]+", gone="+billing.flags[1]+"&schema=gone")

	out := shop.expect(0, "trace", "user:20.", "--all")

	require.Equal(t, 1, strings.Count(out, "◀"))
	for _, want := range []string{
		"e20  from shop  on steps  key 20  (user)  ◀", "e35  from billing", "depth 35, caused by e34",
		"at partition 0, offset 0\n│  resent 1 time; the latest copy: UNSENT",
		"next, on the database of billing: tailrace show e34", "Stuck: Step is a dead letter of charge in billing. The trace has 36 events in 2 services.",
		`so this is the trace of "user:20"`, "Peer gone did not answer",
	} {
		require.Contains(t, out, want)
	}
	require.Empty(t, regexp.MustCompile(`(?m)^[ │├└─]{25}`).FindString(out))
	require.Contains(t, shop.expect(0, "map"), "orders\n  to   charge in billing: every type\n\nsteps\n  from billing: Step\n  from shop: Step\nPeer gone")
	require.NotContains(t, shell{t: t}.expect(exitUsage, "trace", "x", "--admin-peers", "https://hunter2@billing"), "hunter2")
}
