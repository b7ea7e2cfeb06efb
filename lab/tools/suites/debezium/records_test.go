//go:build debezium

package debezium

import (
	"bytes"
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/debezium"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/lab/sourcetest"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// recordsMatchTheForwarders has both send the same events, and compares.
func recordsMatchTheForwarders(o *operator) {
	o.debezium("enable")
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	const chain = `{"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "correlation_id": "007", "causation_id": "1e3", "tenant": "é"}`
	events := []struct {
		key, headers *string
		payload      []byte
	}{
		{new("ключ"), new(chain), every},
		{new("large"), nil, bytes.Repeat(every, 1_000_000/len(every))},
		{new("spaces"), nil, []byte(" ")},
		{new("empty"), nil, []byte{}},
		{new("tombstone"), nil, nil},
		{nil, nil, []byte(`{"b":  1, "a": 2}`)},
	}
	for _, e := range events {
		testenv.Exec(o, o.DB, `SELECT tailrace.publish_bytes($1, 'thing', $2, CASE WHEN $3 THEN 'Made' END, CASE WHEN $3 THEN $4::bytea END, 'application/x-thing', $5)`,
			o.Topic, e.key, e.payload != nil, e.payload, e.headers)
	}
	stop := o.Forward()
	testenv.Until(o, o.DB, `SELECT NOT EXISTS (SELECT FROM tailrace.outbox_events)`)
	require.NoError(o, stop())
	require.NoError(o, o.postConnector())

	own := map[string]*kgo.Record{}
	for _, record := range o.Kafka.Read(o, o.Topic, 2*len(events)) {
		if headers := sourcetest.Headers(record); headers[debezium.SeqHeader] == "" {
			own[headers[header.UUID]] = record
		}
	}
	require.Len(o, own, len(events))

	// Once this has been moved, the slot is past the forwarder's deletes and history.
	o.Config.Source, o.Config.Kafka.Brokers = config.SourceDebezium, nil
	o.Forward()
	testenv.Exec(o, o.DB, `SELECT tailrace.publish($1, NULL, NULL, NULL, '1')`, o.Kafka.Name(o, "not-yet-made"))
	testenv.Until(o, o.DB, `SELECT NOT EXISTS (SELECT FROM tailrace.outbox_events)`)
	records := o.Kafka.ReadAll(o, o.Topic)
	require.Len(o, records, 2*len(events))
	for _, record := range records {
		if got := sourcetest.Headers(record); got[debezium.SeqHeader] != "" {
			require.Contains(o, own, got[header.UUID])
			compare(o, own[got[header.UUID]], record)
		}
	}

	// With the outbox idle, heartbeats keep the slot moving.
	testenv.Exec(o, o.DB, `CREATE TABLE other AS SELECT generate_series(1, 1000)`)
	testenv.Until(o, o.DB, `SELECT confirmed_flush_lsn >= $1 FROM tailrace.debezium_slot`,
		testenv.Value[string](o, o.DB, `SELECT pg_current_wal_insert_lsn()`))
}

func handlerSeesOwnHeaders(o *operator) {
	o.startConnector()
	id := testenv.Value[string](o, o.DB, `SELECT tailrace.publish($1, NULL, NULL, 'Counted', '1', '{"tenant": "é", "tracestate": "a=b"}')`, o.Topic)
	var seen atomic.Pointer[message.Message]
	o.handle(func(ctx context.Context, _ *app.Tx, _ int) error {
		seen.Store(app.EnvelopeOf(ctx).Message.Copy())
		return nil
	})
	testenv.Eventually(o, "the handler's call", func() bool { return seen.Load() != nil })
	msg := seen.Load()
	require.Equal(o, id, msg.UUID)
	require.Subset(o, msg.Metadata, message.Metadata{"tenant": "é", header.Tracestate: "a=b", header.CorrelationID: id})
	require.NotContains(o, msg.Metadata, header.Packed)
	require.NotContains(o, msg.Metadata, header.CausationID)
}

// compare allows only the differences that the manual lists.
func compare(o *operator, own, theirs *kgo.Record) {
	assert.Equal(o, own.Key, theirs.Key)
	assert.True(o, bytes.Equal(own.Value, theirs.Value), "the payload of key %s", own.Key)
	assert.Equal(o, own.Value == nil, theirs.Value == nil, "whether key %s has a tombstone", own.Key)
	if own.Key != nil {
		assert.Equal(o, own.Partition, theirs.Partition, "the partition of key %s", own.Key)
	}

	want, got := sourcetest.Headers(own), sourcetest.Headers(theirs)
	want["id"] = want[header.UUID]
	seq, err := strconv.Atoi(want[header.Sequence])
	require.NoError(o, err)
	want[debezium.SeqHeader] = strconv.Itoa(seq)
	delete(want, header.Sequence)
	if want[header.CorrelationID] == want[header.UUID] {
		delete(want, header.CorrelationID)
	}
	if want["tenant"] != "" {
		want[header.Packed] = `{"tenant": "é"}`
		delete(want, "tenant")
	}
	for _, headers := range []map[string]string{want, got} {
		at, err := time.Parse(time.RFC3339Nano, headers[header.Time])
		require.NoError(o, err)
		headers[header.Time] = at.UTC().String()
	}
	assert.Equal(o, want, got)
}
