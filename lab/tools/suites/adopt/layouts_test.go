package adopt

import (
	"database/sql"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestSpringRowsKeepTheirTopicKeyBodyIDAndTime(t *testing.T) {
	r := newRig(t, springTable).withKafka("orders")
	r.exec(`INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, status, created_at) VALUES
		('orders', 'o-1', 'Sent', '{"n": 0}', 'PUBLISHED', '2019-07-01 11:00'),
		('orders', 'o-1', 'Placed', '{"n": 1}', 'FAILED', '2019-07-01 12:00'),
		('orders', 'o-1', 'Paid', '{"n": 2}', 'INIT', 'infinity')`)
	result := r.adopt("outbox", admin.Mapping{TimeZone: "Europe/Berlin"})
	require.Equal(t, "Spring", result.Layout)
	require.EqualValues(t, 2, result.Unsent)
	require.Contains(t, result.Warnings[0], "1 of the unsent rows are FAILED")

	// A JVM gives its session its own zone.
	tx := r.begin(sql.LevelDefault)
	testenv.Exec(t, tx, `SET LOCAL timezone = 'America/New_York'`)
	testenv.Exec(t, tx, springRows, "o-1", 3, 3)
	require.NoError(t, tx.Commit())
	require.Equal(t, "true", r.value(`SELECT bool_and(created_at BETWEEN now() - interval '5 minutes' AND now())::text FROM tailrace.events WHERE event_type <> 'Placed'`))
	require.Equal(t, "0", r.value(`SELECT count(*) FROM outbox WHERE id > 1 AND (status <> 'PUBLISHED' OR published_at IS NULL)`))

	r.serve()
	records := r.kafka.Read(t, "orders", 3)
	for i, record := range records {
		require.Equal(t, i+1, stepOf(t, record.Value))
	}
	first := headersOf(records[0])
	require.Equal(t, "o-1", string(records[0].Key))
	require.Equal(t, `{"n": 1}`, string(records[0].Value))
	require.Equal(t, []string{"2", "Placed", "Placed", "2019-07-01T10:00:00.000000Z"}, []string{first["id"], first["eventType"], first["ce_type"], first["ce_time"]})
	require.Equal(t, first["ce_id"], result.Sample.Headers["ce_id"])
	require.Equal(t, string(records[0].Value), result.Sample.Payload)
	testenv.Until(t, r.db, `SELECT count(*) = 3 FROM tailrace.events WHERE status = 'PUBLISHED'`)
}

func TestPrismaRowsGoByTheirTimeWithTheirIDInTheBody(t *testing.T) {
	r := newRig(t, prismaTable, `CREATE TABLE outbox (decoy integer)`)
	r.exec(`INSERT INTO "Outbox" VALUES ('b', 'user.created', '{"n": 2}', NULL, '2024-01-02'), ('z', 'user.created', '{"n": 1}', NULL, '2024-01-01'),
		('sent', 'user.created', '{"n": 0}', now(), '2023-01-01')`)
	require.Equal(t, "Prisma", r.adopt("Outbox", admin.Mapping{}).Layout)
	r.exec(`INSERT INTO "Outbox" (id, "eventType", payload) VALUES ('c', 'user.left', '[3]')`)
	require.Equal(t, []string{`z user.created {"n": 1, "id": "z"}`, `b user.created {"n": 2, "id": "b"}`, `c user.left [3]`},
		r.column(`SELECT concat_ws(' ', id, topic, aggregate_id, convert_from(payload, 'UTF8')) FROM tailrace.outbox_events ORDER BY seq`))
	require.Equal(t, "0", r.value(`SELECT count(*) FROM "Outbox" WHERE "processedAt" IS NULL`))
}

const debeziumRow = `INSERT INTO outboxevent (aggregatetype, aggregateid, type, payload) VALUES ('order', 'o-1', 'Step', jsonb_build_object('n', $1::integer))`

func TestDebeziumRowsThatAreDeletedAtOnceAreSent(t *testing.T) {
	r := newRig(t, debeziumTable)
	r.exec(debeziumRow, 1)
	r.install("outboxevent")
	r.exec(debeziumRow, 2) // it has no mark, and must not be taken for a part of the backlog
	require.Equal(t, "Debezium", r.adopt("outboxevent", admin.Mapping{}).Layout)
	tx := r.begin(sql.LevelDefault)
	testenv.Exec(t, tx, debeziumRow, 3)
	testenv.Exec(t, tx, `DELETE FROM outboxevent`)
	require.NoError(t, tx.Commit())
	require.Equal(t, r.upTo(3), r.steps())
	require.Equal(t, []string{"outbox.event.order o-1 true"}, r.column(`SELECT DISTINCT concat_ws(' ', topic, aggregate_id, (id = headers ->> 'id')::text) FROM tailrace.outbox_events`))
}

func TestNewRowsWaitUntilDebeziumHasSentTheEarlierOnes(t *testing.T) {
	t.Parallel() // on a server of its own: to make a slot waits for every open transaction
	r := rigOn(t, testenv.Postgres(t, map[string]string{"wal_level": "logical"}).URL("postgres"), debeziumTable)
	r.exec(`SELECT pg_create_logical_replication_slot('connector', 'pgoutput')`)
	r.exec(debeziumRow, 1)
	reason, finish := r.adoptUntilItWaits("outboxevent")
	require.Contains(t, reason, "slot connector")
	r.exec(debeziumRow, 2)
	require.Empty(t, r.steps())
	r.exec(`SELECT pg_replication_slot_advance('connector', pg_current_wal_lsn())`)
	finish()
	require.Equal(t, []string{"2"}, r.steps())
}

// watermillOutbox is the stock parts: it makes their tables, and returns how they publish and subscribe.
func (r *rig) watermillOutbox() (publish func(...*message.Message), subscriber *wsql.Subscriber) {
	subscriber, err := wsql.NewSubscriber(r.db, wsql.SubscriberConfig{
		SchemaAdapter: wsql.DefaultPostgreSQLSchema{}, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{}, ConsumerGroup: "relay",
	}, watermill.NopLogger{})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = subscriber.Close() })
	require.NoError(r.t, subscriber.SubscribeInitialize("events"))
	stored, err := wsql.NewPublisher(r.db, wsql.PublisherConfig{SchemaAdapter: wsql.DefaultPostgreSQLSchema{}}, watermill.NopLogger{})
	require.NoError(r.t, err)
	publisher := forwarder.NewPublisher(stored, forwarder.PublisherConfig{ForwarderTopic: "events"})
	return func(messages ...*message.Message) { require.NoError(r.t, publisher.Publish("orders", messages...)) }, subscriber
}

func TestWatermillMessagesLeaveTheirEnvelopes(t *testing.T) {
	r := newRig(t).withKafka("orders")
	publish, _ := r.watermillOutbox()
	binary := message.NewMessage("7", []byte{0, 255, 1})
	binary.Metadata = message.Metadata{"name": "Placed", "partition_key": "o-1", "correlation_id": "c-1", "content-type": "application/x-protobuf"}
	publish(message.NewMessage("sent", []byte("a")), binary)
	r.exec(`INSERT INTO watermill_offsets_events SELECT 'relay', 1, transaction_id FROM watermill_events WHERE "offset" = 1`)
	require.EqualValues(t, 1, r.adopt("watermill_events", admin.Mapping{}).Unsent)
	publish(message.NewMessage("later", []byte("c")))

	r.serve()
	records := r.kafka.Read(t, "orders", 2)
	require.Equal(t, []string{"o-1", "\x00\xff\x01", "c"}, []string{string(records[0].Key), string(records[0].Value), string(records[1].Value)})
	require.Subset(t, headersOf(records[0]), map[string]string(binary.Metadata))
	require.Equal(t, "7", headersOf(records[0])["_watermill_message_uuid"])
	require.Len(t, headersOf(records[0]), len(records[0].Headers))
}

func TestFlagsDescribeAnyOtherTable(t *testing.T) {
	r := newRig(t, `CREATE SCHEMA "Bill's {schema}"; CREATE TYPE phase AS ENUM ('new', 'done');
		CREATE TABLE "Bill's {schema}"."Out ""box"" $body$" (day date NOT NULL DEFAULT current_date, "No." bigint GENERATED ALWAYS AS IDENTITY, e text, number text,
			phase phase NOT NULL DEFAULT 'new', note text, PRIMARY KEY (day, "No.")) PARTITION BY RANGE (day);
		CREATE TABLE old_days PARTITION OF "Bill's {schema}"."Out ""box"" $body$" FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
		CREATE TABLE new_days PARTITION OF "Bill's {schema}"."Out ""box"" $body$" DEFAULT`)
	const table = `"Bill's {schema}"."Out ""box"" $body$"`
	r.exec(`INSERT INTO ` + table + ` (day, e, number) VALUES (DEFAULT, 'k', '{"n": 1}'), ('2019-01-01', 'k', '{"n": 2}')`)

	_, err := r.Adopt(r.ctx, table, options(admin.Mapping{}))
	require.ErrorIs(t, err, admin.ErrInvalid)
	require.ErrorContains(t, err, "--payload, --order, --unsent, --mark")

	r.adopt(`Bill's {schema}.Out "box" $body$`, admin.Mapping{
		Topic: "bills", Key: "upper(e)", ID: `"No."`, Payload: "number", Order: `"No."`, Headers: `jsonb_build_object('day', day)`,
		Unsent: "phase = 'new'", Mark: ` Phase = 'done', note = concat('a, b', '=')`,
	})
	r.exec(`INSERT INTO new_days (e, number, "No.") VALUES ('k', '{"n": 3}', 3)`)
	require.Equal(t, r.upTo(3), r.steps())
	require.Equal(t, []string{"bills K"}, r.column(`SELECT DISTINCT topic || ' ' || aggregate_id FROM tailrace.outbox_events WHERE headers ? 'day'`))
	require.Equal(t, []string{"done a, b="}, r.column(`SELECT DISTINCT phase || ' ' || note FROM `+table))

	require.EqualValues(t, 3, r.undo(table).Unsent)
	require.Equal(t, []string{"new"}, r.column(`SELECT DISTINCT concat(phase, note) FROM `+table))
}

func TestARelayThatDeletesWhatItSendsFindsNoRow(t *testing.T) {
	r := newRig(t, `CREATE TABLE queue (id serial PRIMARY KEY, topic text, payload json)`)
	r.exec(`INSERT INTO queue (topic, payload) VALUES ('t', '{"n": 1}')`)
	r.adopt("QUEUE", admin.Mapping{Unsent: "true", Mark: "DELETE"})
	require.Equal(t, "2", r.value(`INSERT INTO queue (topic, payload) VALUES ('t', '{"n": 2}') RETURNING id`))
	require.Equal(t, r.upTo(2), r.steps())
	require.Equal(t, "0", r.value(`SELECT count(*) FROM queue`))
}

func TestAMappingThatCannotWorkIsRefusedBeforeAnythingChanges(t *testing.T) {
	r := newRig(t, springTable, `ALTER TABLE outbox ADD CHECK (status <> 'SENT')`,
		`CREATE TABLE odd (LIKE outbox INCLUDING ALL); INSERT INTO odd (status) VALUES ('SENDING')`,
		`CREATE TABLE parent (LIKE outbox INCLUDING ALL); CREATE TABLE child () INHERITS (parent)`,
		`CREATE TABLE split (LIKE outbox) PARTITION BY LIST (status)`, `CREATE TABLE polled (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb, sent boolean)`)
	for _, c := range []struct {
		table   string
		mapping admin.Mapping
		cause   string
	}{
		{"outbox", admin.Mapping{Key: "customer"}, `--key does not work on this table`},
		{"outbox", admin.Mapping{Topic: "a b"}, `the topic "a b" is not legal`},
		{"outbox", admin.Mapping{TimeZone: "Mars/Olympus"}, "--time-zone"},
		{"outbox", admin.Mapping{Time: "id"}, "--time is of type bigint"},
		{"outbox", admin.Mapping{Mark: "status = 'SENT'"}, "break a constraint"},
		{"outbox", admin.Mapping{Mark: "status = 'INIT'"}, "would still be unsent"},
		{"outbox", admin.Mapping{Mark: "sent"}, "does not set a column"},
		{"outbox", admin.Mapping{Unsent: "status = 'INIT' AND created_at <= NOW()"}, "--unsent depends on NOW()"},
		{"parent", admin.Mapping{}, "other tables inherit"},
		{"odd", admin.Mapping{}, `the status "SENDING"`},
		{"split", admin.Mapping{}, "partition key"},
		{"polled", admin.Mapping{}, "--unsent, --mark"},
	} {
		_, err := r.Adopt(r.ctx, c.table, options(c.mapping))
		require.ErrorIs(t, err, admin.ErrInvalid, c.cause)
		require.ErrorContains(t, err, c.cause)
	}
	_, err := r.Adopt(r.ctx, "tailrace.outbox_events", options(admin.Mapping{}))
	require.ErrorIs(t, err, admin.ErrNotFound)
	require.Equal(t, "0", r.value(`SELECT count(*) FROM pg_proc WHERE proname LIKE 'tailrace\_%'`))
}

func TestAMarkThatWouldChangeTheEventIsRefused(t *testing.T) {
	r := newRig(t, `CREATE TABLE mail (id serial PRIMARY KEY, body text, consent text, sent boolean NOT NULL DEFAULT false)`)
	r.exec(`INSERT INTO mail (body) VALUES ('{"n": 1}')`)
	mapping := admin.Mapping{Topic: "mail", Key: "consent || 'sent'", Payload: "body", Unsent: "NOT sent", Mark: "sent = true, body = '{}'"}
	_, err := r.Adopt(r.ctx, "mail", options(mapping))
	require.ErrorContains(t, err, "--mark sets a column that --payload reads",
		"the events are %s", r.column(`SELECT convert_from(payload, 'UTF8') FROM tailrace.outbox_events`))

	mapping.Mark = "sent = true"
	r.adopt("mail", mapping)
	require.Equal(t, r.upTo(1), r.steps())
}

func TestAMarkThatBreaksACheckOfSeveralColumnsIsRefused(t *testing.T) {
	for name, rows := range map[string]string{"no row": `SELECT`, "a sent row": `INSERT INTO outbox (status, sent_at) VALUES ('PUBLISHED', now())`} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, springTable, `ALTER TABLE outbox ADD sent_at timestamptz, ADD CHECK ((status = 'PUBLISHED') = (sent_at IS NOT NULL)),
				ADD CHECK (status IS NOT NULL AND id IS NOT NULL)`, rows)
			_, err := r.Adopt(r.ctx, "outbox", options(admin.Mapping{}))
			r.exec(springRows, "a", 1, 1)
			require.ErrorContains(t, err, "break a constraint")

			r.adopt("outbox", admin.Mapping{Mark: "status = 'PUBLISHED', sent_at = now()"})
			r.exec(springRows, "a", 2, 2)
			require.Equal(t, r.upTo(2), r.steps())
		})
	}
}
