//go:build debezium

package debezium

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// startEventRouter runs the stock connector on the stock table, and returns once it streams.
func (o *operator) startEventRouter() {
	address, err := url.Parse(o.Config.DatabaseURL)
	require.NoError(o, err)
	name := o.Config.Debezium.Slot
	require.NoError(o, o.connect.Register(o.Context(), name, map[string]string{
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": address.Hostname(), "database.port": address.Port(), "database.user": "postgres", "database.dbname": address.Path[1:],
		"plugin.name": "pgoutput", "slot.name": name, "topic.prefix": name, "snapshot.mode": "no_data", "status.update.interval.ms": "200",
		"table.include.list": "public.outboxevent", "publication.autocreate.mode": "filtered", "tombstones.on.delete": "false",
		"transforms": "outbox", "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
		"key.converter": "org.apache.kafka.connect.storage.StringConverter", "value.converter": "org.apache.kafka.connect.storage.StringConverter",
	}))
	testenv.Until(o, o.DB, `SELECT count(*) = 1 FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid WHERE slot_name = $1 AND state = 'streaming'`, name)
}

func adoptingAnotherConnectorsTable(o *operator) {
	o.Topic = "outbox.event.order"
	o.Kafka.CreateTopic(o, o.Topic, 3)
	testenv.Exec(o, o.DB, `CREATE TABLE outboxevent (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb);
		CREATE TABLE applied (call bigserial, n integer)`)
	o.startEventRouter()
	o.handle(func(ctx context.Context, tx *app.Tx, n int) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO applied (n) VALUES ($1)`, n)
		return err
	})
	o.Forward()
	var written atomic.Int64
	stopWriting := testenv.Background(o, func(ctx context.Context) error {
		for ctx.Err() == nil {
			if _, err := o.DB.Exec(`INSERT INTO outboxevent SELECT gen_random_uuid(), 'order', 'o-1', 'Counted', to_jsonb(` +
				strconv.FormatInt(written.Load()+1, 10) + `) FROM pg_sleep(0.02); DELETE FROM outboxevent`); err != nil {
				return err
			}
			written.Add(1)
		}
		return nil
	})
	awaitMore := func() { testenv.Until(o, o.DB, `SELECT count(*) > 0 FROM applied WHERE n > $1`, written.Load()+3) }
	tailrace := func(args ...string) {
		out, err := o.tailrace(args...)
		require.NoError(o, err, "%s", out)
	}
	awaitMore()

	tailrace("adopt", "outboxevent", "--yes")
	awaitMore()
	_, err := o.connect.Call(o.Context(), http.MethodDelete, o.connectorPath(), nil)
	require.NoError(o, err)
	testenv.Until(o, o.DB, `SELECT NOT active FROM pg_replication_slots WHERE database = current_database()`)
	testenv.Exec(o, o.DB, `SELECT pg_drop_replication_slot($1)`, o.Config.Debezium.Slot)
	awaitMore()

	o.Config.Debezium.Slot += "_again" // under its old name it would look for its old place in the log
	testenv.Exec(o, o.DB, `SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, o.Config.Debezium.Slot)
	awaitMore() // or the connector could overtake events from before its slot
	o.startEventRouter()
	tailrace("adopt", "outboxevent", "--undo", "--yes")
	awaitMore()
	require.NoError(o, stopWriting())
	testenv.Until(o, o.DB, `SELECT count(*) > 0 FROM applied WHERE n = $1`, written.Load())
	require.Equal(o, testenv.Value[pq.Int64Array](o, o.DB, `SELECT ARRAY(SELECT generate_series(1, $1::integer))`, written.Load()),
		testenv.Value[pq.Int64Array](o, o.DB, `SELECT array_agg(n ORDER BY call) FROM applied`))
	require.Greater(o, len(o.Kafka.ReadAll(o, o.Topic)), int(written.Load()), "repeats for the inbox to meet")
}
