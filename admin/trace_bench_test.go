package admin_test

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

var inboxRows = flag.Int("inbox", 50_000, "applied messages for BenchmarkTraceOfAnAppliedKey")

// BenchmarkTraceOfAnAppliedKey times the search of the whole inbox for its oldest key, beside
// a bare scan. The messages were applied in batches of 500.
func BenchmarkTraceOfAnAppliedKey(b *testing.B) {
	r := rigOn(b, testenv.DatabaseURL(b))
	r.exec(`INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state, fingerprint, topic, event_type, aggregate_type, applied_key)
		SELECT (SELECT tailrace.handler_id('stock')), now() - interval '1 day' + n / 500 * interval '1 s', '0199c2f4-7a1e-7c3b-9d52-' || lpad(n::text, 12, '0'),
			'applied', n, 'orders', 'OrderChanged', 'order', 'order-' || n FROM generate_series(1, $1::integer) n`, *inboxRows)
	r.exec(`VACUUM ANALYZE tailrace.inbox`)

	b.Run("trace", func(b *testing.B) {
		for b.Loop() {
			trace, err := r.TraceAll(r.ctx, "order-1")
			require.NoError(b, err)
			require.Len(b, trace.Roots, 1)
		}
	})
	b.Run("bare scan", func(b *testing.B) {
		for b.Loop() {
			require.Equal(b, "1", r.value(`SELECT count(*) FROM tailrace.inbox WHERE applied_key = 'order-1'`))
		}
	})
}
