package forwarder_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestRecordKeepsTheContract(t *testing.T) {
	t.Parallel()
	// In the order of their numbers in Kafka's protocol.
	for codec, compression := range []config.Compression{config.CompressionNone, config.CompressionGzip, config.CompressionSnappy, config.CompressionLZ4, config.CompressionZstd} {
		t.Run(string(compression), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.Kafka(t))
			r.cfg.Service, r.cfg.Kafka.Compression = "shop", compression
			topic := r.kafka.Topic(t, 1)
			const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
			r.publish(outbox.Event{
				ID: "first", Topic: topic, Type: "Created", AggregateType: "order", AggregateID: "é'1", ContentType: "image/png",
				Payload: []byte("\x00\xff raw"), Headers: map[string]string{"tenant": "a\"b", "bytes\xff": "\x00\x01", "traceparent": traceparent},
			}, outbox.Event{Topic: topic, AggregateID: "gone"}, outbox.Event{Topic: topic, Payload: []byte{}})
			id := testenv.Value[string](t, r.db, `SELECT tailrace.publish($1, 'order', '2', 'Paid', '{"b":1,  "a":2}', '{"n": 7, "correlation_id": "c", "name": "own"}')`, topic)
			r.forward()
			records := r.kafka.Read(t, topic, 4)

			headers := headersOf(records[0])
			created, err := time.Parse(time.RFC3339Nano, headers["ce_time"])
			require.NoError(t, err)
			require.True(t, created.Equal(testenv.Value[time.Time](t, r.db, `SELECT created_at FROM tailrace.events WHERE id = 'first'`)))
			require.Equal(t, map[string]string{
				"_watermill_message_uuid": "first", "ce_id": "first", "ce_type": "Created", "name": "Created", "ce_source": "shop", "ce_specversion": "1.0",
				"ce_time": headers["ce_time"], "content-type": "image/png", "ce_aggregatetype": "order", "ce_sequence": "00000000000000000001",
				"correlation_id": "first", "traceparent": traceparent, "tenant": "a\"b", "bytes\xff": "\x00\x01",
			}, headers)
			require.Equal(t, "é'1", string(records[0].Key))
			require.Equal(t, "\x00\xff raw", string(records[0].Value))
			require.EqualValues(t, codec, records[0].Attrs.CompressionType())

			require.Nil(t, records[1].Value, "a tombstone")
			require.NotContains(t, headersOf(records[1]), "ce_specversion", "with no type it is no CloudEvent")
			require.Equal(t, []byte{}, records[2].Value)
			require.Nil(t, records[2].Key)

			headers = headersOf(records[3])
			require.Equal(t, `{"a": 2, "b": 1}`, string(records[3].Value))
			require.Subset(t, headers, map[string]string{"ce_id": id, "content-type": "application/json", "n": "7", "name": "own", "correlation_id": "c"})
			require.NotEmpty(t, headers["ce_source"])

			r.unsent(0)
			require.Equal(t, 3, testenv.Value[int](t, r.db, `SELECT broker_offset FROM tailrace.outbox_history WHERE id = $1 AND broker_partition = 0`, id))
		})
	}
}

func TestKeysLandWhereJavaClientsPutThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	ours, theirs := r.kafka.Topic(t, 7), r.kafka.Topic(t, 7)
	var events []outbox.Event
	var records []*kgo.Record
	for n := range 200 {
		key := fmt.Sprintf("%.*s%d", n%9, "ключ-order", n)
		events, records = append(events, numbered(ours, key, n)), append(records, &kgo.Record{Topic: theirs, Key: []byte(key)})
	}
	r.kafka.Produce(t, records...) // franz-go's partitioner is a port of Java's
	r.publish(events...)
	r.forward()
	places := func(records []*kgo.Record) map[string]int32 {
		partitions := map[string]int32{}
		for _, record := range records {
			partitions[string(record.Key)] = record.Partition
		}
		return partitions
	}
	require.Equal(t, places(records), places(r.kafka.Read(t, ours, 200)))
}

func TestLargestPayloadsPassABrokerWithDefaultLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	events := series(topic, 1, 0, 6)
	for i := range events {
		events[i].Payload = append(bytes.Repeat([]byte("0"), 999_999), events[i].Payload...)
		events[i].Headers = map[string]string{"h": string(bytes.Repeat([]byte("x"), 32<<10-1))}
	}
	// Every limit at once, with a trace whose state would not fit as well.
	full, name := &events[5], strings.Repeat("x", 255)
	full.ID, full.Type, full.AggregateType, full.ContentType, full.AggregateID = name, name, name, name, strings.Repeat("k", 1024)
	full.Headers = map[string]string{}
	for i := range 1000 {
		full.Headers[fmt.Sprintf("%04d", i)] = name[:28]
	}
	var state trace.TraceState
	for i := range 32 {
		state, _ = state.Insert(fmt.Sprint(name[:200], i), name)
	}
	traced := trace.ContextWithSpanContext(t.Context(),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceState: state}))
	out, err := outbox.New(r.cfg)
	require.NoError(t, err)
	tx := r.begin(events[:5]...)
	require.NoError(t, out.Publish(outbox.WithCorrelationID(traced, name), tx, *full))
	require.NoError(t, tx.Commit())
	r.forward()
	testenv.Until(t, r.db, `SELECT count(*) = 0 FROM tailrace.events WHERE status = 'INIT'`)
	r.arrivedInOrder(topic, 6)
}

func TestHistoryCanLeaveOutPayloads(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Retention.OmitPayloads = true
	topic := r.kafka.Topic(t, 1)
	r.publish(numbered(topic, "k", 7), outbox.Event{Topic: topic, AggregateID: "tombstone"})
	r.forward()
	r.unsent(0)
	require.Equal(t, []int{7}, r.firstArrivals(topic)["k"])
	require.Equal(t, "true false", testenv.Value[string](t, r.db,
		`SELECT string_agg(erased::text, ' ' ORDER BY seq) FROM tailrace.outbox_history WHERE payload IS NULL`))
}
