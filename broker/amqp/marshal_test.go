package amqp

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/header"
)

func TestRepeatIsTheSameMessageAsTheFirstDelivery(t *testing.T) {
	first := unmarshal(amqp091.Delivery{MessageId: "m1"})
	repeat := unmarshal(amqp091.Delivery{MessageId: "m1", Headers: amqp091.Table{"x-delivery-count": int64(1), "x-acquired-count": int64(2)}})
	require.Equal(t, first.Metadata, repeat.Metadata)
}

func FuzzRecordComesBackAsItWasSentOrIsRefused(f *testing.F) {
	f.Add("e1", []byte("order-1"), []byte("{}"), false, "tenant", "a")
	f.Add("\xff", []byte{0}, []byte{}, true, tombstoneHeader, "")
	f.Add("e1", []byte{}, []byte{}, false, header.Type, strings.Repeat("t", 300))
	f.Add(strings.Repeat("i", 5000), []byte("k"), []byte{}, false, strings.Repeat("n", 255), "")
	f.Fuzz(func(t *testing.T, id string, key, payload []byte, tombstone bool, name, value string) {
		const leastFrame = 4096
		r := &broker.Record{ID: id, Key: append([]byte("k"), key...), Payload: append([]byte{}, payload...), Metadata: map[string]string{name: value}}
		if tombstone {
			r.Payload = nil
		}
		p, err := marshal(r, leastFrame)
		if err != nil {
			require.True(t, len(name) > maxShortString || len(id)+len(key)+len(value) > leastFrame/2, "refused: %v", err)
			return
		}
		size := 32 // the frame's own fields
		for _, property := range []string{p.MessageId, p.Type, p.ContentType, p.CorrelationId} {
			require.LessOrEqual(t, len(property), maxShortString)
			size += 1 + len(property)
		}
		for name, value := range p.Headers {
			require.LessOrEqual(t, len(name), maxShortString)
			size += 6 + len(name) + len(value.(string))
		}
		require.LessOrEqual(t, size, leastFrame)

		d := amqp091.Delivery{Headers: p.Headers, Body: append([]byte{}, p.Body...), MessageId: p.MessageId}
		msg := unmarshal(d)
		require.Equal(t, id, msg.UUID)
		require.Equal(t, r.Payload, []byte(msg.Payload))
		require.Equal(t, string(r.Key), keyOf(&d))
		if name != header.UUID && name != tombstoneHeader && name != "partition_key" && !slices.Contains(deliveryCounters, name) {
			require.Equal(t, value, msg.Metadata[name])
		}
	})
}

func FuzzAnyDeliveryBecomesAMessageThatKeepsItsID(f *testing.F) {
	for kind := range uint8(9) {
		f.Add(header.UUID, kind, []byte{}, int64(math.MaxInt64), "m1")
		f.Add(tombstoneHeader, kind, []byte{0, 0xff}, int64(-1), "")
	}
	f.Fuzz(func(t *testing.T, name string, kind uint8, raw []byte, n int64, messageID string) {
		values := []any{nil, string(raw), raw, n, math.Float64frombits(uint64(n)), time.Unix(n, 0), amqp091.Decimal{Scale: kind, Value: int32(n)}}
		values = append(values, values[:len(values):len(values)], amqp091.Table{string(raw): values[int(uint64(n)%7)]})
		d := amqp091.Delivery{Headers: amqp091.Table{name: values[int(kind)%len(values)]}, Body: raw, MessageId: messageID}
		msg := unmarshal(d)
		require.Equal(t, string(raw), string(msg.Payload))
		require.True(t, msg.Equals(unmarshal(d)), "a repeat differs")
		if messageID != "" {
			require.NotEmpty(t, msg.UUID+msg.Metadata["id"])
		}
	})
}
