package outbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func setUp(t *testing.T) (*sql.DB, *outbox.Outbox) {
	t.Parallel()
	db, cfg := testenv.Open(t, testenv.DatabaseURL(t)), config.Config{Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	out, err := outbox.New(cfg)
	require.NoError(t, err)
	return db, out
}

func begin(t *testing.T, db *sql.DB) *sqlx.Tx {
	tx, err := sqlx.NewDb(db, "postgres").Beginx()
	require.NoError(t, err)
	t.Cleanup(func() { tx.Rollback() })
	return tx
}

func stored(t *testing.T, db *sql.DB) int {
	return testenv.Value[int](t, db, `SELECT count(*) FROM tailrace.events`)
}

func TestEventExistsOnlyIfItsTransactionCommits(t *testing.T) {
	db, out := setUp(t)
	kept, dropped := begin(t, db), begin(t, db)
	require.NoError(t, out.Publish(t.Context(), kept.Tx, outbox.Event{Topic: "kept"}))
	require.NoError(t, out.Publish(t.Context(), dropped, outbox.Event{Topic: "dropped"}))
	testenv.Exec(t, dropped, `SELECT tailrace.publish('dropped', NULL, NULL, NULL, NULL)`)
	require.Zero(t, stored(t, db))
	require.NoError(t, kept.Commit())
	require.NoError(t, dropped.Rollback())
	require.Equal(t, "kept INIT", testenv.Value[string](t, db, `SELECT string_agg(topic || ' ' || status, ',') FROM tailrace.events`))
	require.ErrorIs(t, out.Publish(t.Context(), kept, outbox.Event{Topic: "late"}), sql.ErrTxDone)
}

func TestPoolIsNoTransaction(t *testing.T) {
	for _, pool := range []reflect.Type{reflect.TypeFor[*sql.DB](), reflect.TypeFor[*sql.Conn](), reflect.TypeFor[*sqlx.DB](), reflect.TypeFor[*sqlx.Conn]()} {
		require.False(t, pool.Implements(reflect.TypeFor[outbox.Tx]()), "%s would compile", pool)
	}
	out, err := outbox.New(config.Config{})
	require.NoError(t, err)
	require.ErrorIs(t, out.Publish(t.Context(), nil, outbox.Event{Topic: "t"}), outbox.ErrRefused)
}

func TestCancelledContextStoresNothing(t *testing.T) {
	db, out := setUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	tx := begin(t, db)
	require.ErrorIs(t, out.Publish(ctx, tx, outbox.Event{Topic: "t"}), context.Canceled)
	require.NoError(t, tx.Commit())
	require.Zero(t, stored(t, db))

	// watermill-sql would insert with a background context, and wait for ever here.
	testenv.Exec(t, begin(t, db), `LOCK TABLE tailrace.outbox_events`)
	ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.Error(t, out.Publish(ctx, begin(t, db), outbox.Event{Topic: "t"}))
}

func TestFiftyThousandEventsInOneCallKeepTheirOrder(t *testing.T) {
	db, out := setUp(t)
	events := make([]outbox.Event, 50_000)
	for n := range events {
		events[n] = outbox.Event{Topic: "t" + strconv.Itoa(n%3), AggregateID: strconv.Itoa(n + 1)}
	}
	tx := begin(t, db)
	require.NoError(t, out.Publish(t.Context(), tx, events...))
	require.NoError(t, tx.Commit())
	require.Equal(t, 50_000, testenv.Value[int](t, db, `SELECT count(DISTINCT id) FROM tailrace.outbox_events WHERE seq::text = aggregate_id`))
}

func TestGoAndSQLRefuseTheSameEventsByName(t *testing.T) {
	db, out := setUp(t)
	long := func(n int) string { return strings.Repeat("x", n) }
	headers := func(name, value string) outbox.Event { return outbox.Event{Topic: "t"}.WithHeader(name, value) }
	many := func(count, bytes int) outbox.Event {
		e := outbox.Event{Topic: "t", Headers: map[string]string{}}
		for i := range count {
			e.Headers[fmt.Sprintf("%04d", i)] = strings.Repeat(`"`, bytes-4)
		}
		return e
	}
	type trial struct {
		event   outbox.Event
		refusal string // "" if it is accepted
	}
	trials := []trial{
		{outbox.Event{}, "not legal"},
		{outbox.Event{Topic: "a b"}, "not legal"},
		{outbox.Event{Topic: "t\n"}, "not legal"},
		{outbox.Event{Topic: "é"}, "not legal"},
		{outbox.Event{Topic: ".."}, "not legal"},
		{outbox.Event{Topic: long(250)}, "not legal"},
		{outbox.Event{Topic: long(249), Payload: make([]byte, 1_000_000), AggregateID: long(1024), Type: long(255)}, ""},
		{outbox.Event{Topic: "t", Payload: []byte("secret" + long(999_995))}, "1000001 bytes, over the limit of 1000000"},
		{outbox.Event{Topic: "t", AggregateID: long(1025)}, "over 1024 bytes"},
		{outbox.Event{Topic: "t", Type: long(256)}, "over 255 bytes"},
		{outbox.Event{Topic: "t", AggregateType: long(256)}, "over 255 bytes"},
		{outbox.Event{Topic: "t", ContentType: long(256)}, "over 255 bytes"},
		{outbox.Event{Topic: "t", AggregateID: `'); DROP SCHEMA tailrace; --{schema}`}, ""},
		{headers("", "v"), "no name"},
		{headers("big", long(32<<10)), "over 32768 bytes"},
		{headers("big", strings.Repeat("\n", 32<<10-3)), ""},
		{headers("big", strings.Repeat("é", 16<<10-1)), "over 32768 bytes"},
		{headers("big", long(32<<10-4)).WithHeader("causation_id", "c"), "over 32768 bytes"},
		{many(1000, 32), ""},
		{many(1001, 4), "over 1000 headers"},
		{headers("correlation_id", long(256)), "over 255 bytes"},
		{headers("ce_subject", "an extension of the user's"), ""},
	}
	for name := range strings.FieldsSeq("_watermill_message_uuid Content-Type ce_id CE_TYPE ce_source ce_specversion ce_time ce_aggregatetype ce_sequence tailrace_headers") {
		trials = append(trials, trial{headers(name, "v"), "is reserved"})
	}
	tx := begin(t, db)
	for i, trial := range trials {
		e := trial.event
		encoded, _ := json.Marshal(e.Headers)
		_, inSQL := db.Exec(`SELECT tailrace.publish_bytes($1, $2, nullif($3, ''), $4, $5, $6, $7)`,
			e.Topic, e.AggregateType, e.AggregateID, e.Type, e.Payload, e.ContentType, string(encoded))
		inGo := out.Publish(t.Context(), tx, outbox.Event{Topic: "beside"}, e)
		if trial.refusal == "" {
			require.NoError(t, inGo, i)
			require.NoError(t, inSQL, i)
			continue
		}
		require.ErrorIs(t, inGo, outbox.ErrRefused, i)
		for _, err := range []error{inGo, inSQL} {
			require.ErrorContains(t, err, trial.refusal, i)
			require.NotContains(t, err.Error(), "secret")
		}
	}
	require.NoError(t, tx.Commit(), "refusals leave the transaction usable")
	require.Equal(t, 5*3, stored(t, db))
}

func TestWhatPostgreSQLWouldRefuseIsRefusedFirst(t *testing.T) {
	db, out := setUp(t)
	tx := begin(t, db)
	for want, e := range map[string]outbox.Event{
		"the aggregate id holds NUL": {Topic: "t", AggregateID: "a\x00"},
		"the id holds NUL":           {Topic: "t", ID: "\xff"},
		"does not encode":            outbox.Define[float64]("t", "T").New(math.NaN()),
		"the aggregate id is empty":  outbox.Define("t", "T", outbox.KeyedBy("a", func(s string) string { return s })).New(""),
	} {
		err := out.Publish(t.Context(), tx, e)
		require.ErrorIs(t, err, outbox.ErrRefused)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, out.Publisher(t.Context(), tx).Publish("t", e.Message()), want)
	}
	require.NoError(t, tx.Commit())
}

func TestSQLPublishChecksWhatOnlySQLCanSay(t *testing.T) {
	db, _ := setUp(t)
	for want, arguments := range map[string]string{
		"pass NULL":         `'t', 'a', '', 'T', '{}'`,
		"not a JSON object": `'t', 'a', '1', 'T', '{}', '[]'`,
		"pass it as a":      `'t', 'a', '1', 'T', '{}', '{"a": {}}'`,
		"id is empty":       `'t', 'a', '1', 'T', '{}', id => ''`,
		"over 255 bytes":    `'t', 'a', '1', 'T', '{}', id => repeat('é', 128)`,
		"topic NULL":        `NULL, 'a', '1', 'T', '{}'`,
	} {
		_, err := db.Exec(`SELECT tailrace.publish(` + arguments + `)`)
		require.ErrorContains(t, err, want)
	}
	id, err := uuid.Parse(testenv.Value[string](t, db, `SELECT tailrace.publish('t', 'a', '1', 'T', NULL, '{"unset": null}')`))
	require.NoError(t, err)
	require.Equal(t, uuid.Version(7), id.Version())
	require.Equal(t, uuid.RFC4122, id.Variant())
	require.WithinDuration(t, time.Now(), time.Unix(id.Time().UnixTime()), time.Minute)
	require.True(t, testenv.Value[bool](t, db, `SELECT payload IS NULL AND headers IS NULL FROM tailrace.outbox_events`))

	tx := begin(t, db)
	testenv.Exec(t, tx, `SET LOCAL tailrace.max_payload_bytes = 2000000; SELECT tailrace.publish_bytes('t', NULL, NULL, NULL, repeat('x', 2000000)::bytea, NULL)`)
}

func TestSQLFunctionsTakeAnID(t *testing.T) {
	db, _ := setUp(t)
	require.Equal(t, "a b c", testenv.Value[string](t, db, `SELECT concat_ws(' ', tailrace.publish('t', NULL, NULL, NULL, '{}', id => 'a'),
		tailrace.publish_bytes('t', NULL, NULL, NULL, 'x', NULL, id => 'b'),
		tailrace.schedule('later', now() + interval '1 day', 't', NULL, NULL, NULL, '{}', id => 'c'))`))
	require.Equal(t, "a b c", testenv.Value[string](t, db, `SELECT string_agg(id, ' ' ORDER BY id) FROM tailrace.events`))
}

func TestWatermillPublisherFillsTheEventFromMetadata(t *testing.T) {
	db, out := setUp(t)
	msg := message.NewMessage("01ARZ3NDEKTSV4RRFFQ69G5FAV", []byte("body"))
	msg.Metadata = message.Metadata{outbox.MetadataAggregateID: "7", outbox.MetadataType: "Created", "tenant": "a"}
	tx := begin(t, db)
	require.NoError(t, out.Publisher(t.Context(), tx).Publish("orders", msg))
	require.NoError(t, tx.Commit())
	require.Equal(t, `01ARZ3NDEKTSV4RRFFQ69G5FAV orders 7 Created {"tenant": "a"}`, testenv.Value[string](t, db,
		`SELECT concat_ws(' ', id, topic, aggregate_id, event_type, headers) FROM tailrace.outbox_events`))
	require.Len(t, msg.Metadata, 3)
}

func TestPublishingBeforeMigratingSaysWhatToRun(t *testing.T) {
	db, _ := setUp(t)
	out, err := outbox.New(config.Config{Schema: "other"})
	require.NoError(t, err)
	require.ErrorContains(t, out.Publish(t.Context(), begin(t, db), outbox.Event{Topic: "t"}), "tailrace migrate")
}

func TestDecodeErrorsDoNotQuoteThePayload(t *testing.T) {
	kind := outbox.Define[struct {
		N    int8
		When time.Time
	}]("t", "T")
	for payload, want := range map[string]string{`4242x`: "not JSON", `{"N": 4242}`: `field "N"`, `{"When": "4242"}`: "own decoder"} {
		_, err := kind.Decode([]byte(payload))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "4242")
	}
}
