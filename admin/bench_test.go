package admin_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin/metrics"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

var (
	historyRows = flag.Int("history", 50_000, "events in history for BenchmarkOperations")
	unsentRows  = flag.Int("unsent", 10_000, "unsent events for BenchmarkOperations")
)

// BenchmarkOperations times what an operator waits for while a large backlog
// stands. Events come in chains of five, one chain an aggregate, over ten topics,
// with payloads of 256 bytes. The outbox's statistics call it empty, as in an outage.
func BenchmarkOperations(b *testing.B) {
	r := rigOn(b, testenv.DatabaseURL(b))
	const id = `'0199c2f4-7a1e-7c3b-9d52-' || lpad((%s)::text, 12, '0')`
	idOf := func(n int) string { return r.value(`SELECT ` + fmt.Sprintf(id, fmt.Sprint(n))) }
	columns := fmt.Sprintf(id, "n") + `, 'topic-' || n % 10, 'order', 'order-' || n / 5, 'OrderChanged', 'orders', 'application/json',
		` + fmt.Sprintf(id, "n - n % 5") + `, CASE WHEN n % 5 > 0 THEN ` + fmt.Sprintf(id, "n - 1") + ` END, repeat('x', 256)::bytea`
	const names = `id, topic, aggregate_type, aggregate_id, event_type, source, content_type, correlation_id, causation_id, payload`
	// The outbox begins in the middle of a chain.
	last := *historyRows - *historyRows%5 + 2
	r.exec(`INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, broker_partition, broker_offset, `+names+`)
		SELECT n, clock_timestamp() - interval '20 ms', clock_timestamp(), false, 0, n, `+columns+` FROM generate_series(0, $1::integer) n`, last)
	r.publish("topic-0", "sent", 0)
	r.exec(`DELETE FROM tailrace.outbox_events; ALTER TABLE tailrace.outbox_events SET (autovacuum_enabled = off)`)
	r.exec(`VACUUM ANALYZE tailrace.outbox_events`)
	r.exec(`INSERT INTO tailrace.outbox_events (seq, `+names+`) SELECT n, `+columns+` FROM generate_series($1::integer, $2::integer) n`,
		last+1, last+*unsentRows)
	testenv.FailEvents(b, r.db, `seq % 10000 = 0`)
	r.subscribe("stock", "topic-1")
	r.deadLetters("stock", 1000, "bug %s")
	r.exec(`CHECKPOINT`)
	require.EqualValues(b, *unsentRows, r.status().Unsent)

	b.Run("status", func(b *testing.B) {
		for b.Loop() {
			r.status()
		}
	})
	for _, c := range [][2]string{
		{"published", idOf(last / 2)}, {"aggregate", fmt.Sprint("order-", last/10)}, {"unsent", idOf(last + 1)},
	} {
		b.Run("trace/"+c[0], func(b *testing.B) {
			for b.Loop() {
				require.NotEmpty(b, r.trace(c[1]).Roots[0].Effects)
			}
		})
	}
	b.Run("scrape", func(b *testing.B) {
		for b.Loop() {
			collector := metrics.New(r.Admin, r.cfg.Logger) // a new one has nothing cached
			registry := prometheus.NewRegistry()
			registry.MustRegister(collector)
			families, err := registry.Gather()
			require.NoError(b, err)
			require.Contains(b, fmt.Sprint(families), "topic-9")
		}
	})
}
