package forwarder

import (
	"cmp"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
)

const (
	timeLayout = "2006-01-02T15:04:05.000000Z"
	// Padded with zeros, sequence numbers sort as text.
	sequencePadding = "00000000000000000000"
)

// toRecords gives events their form on the wire: the payload as it is, and
// CloudEvents headers in binary mode. It depends on the row alone, so a repeat
// is the same as the first send.
func toRecords(events []*store.Event) []*broker.Record {
	// One allocation of each kind serves the whole batch, as a rule.
	const headersEach, bytesEach = 10, 360
	all, records := make([]broker.Record, len(events)), make([]*broker.Record, len(events))
	headers, buffer := make([]broker.Header, 0, headersEach*len(events)), make([]byte, 0, bytesEach*len(events))
	since := func(start int) []byte { return buffer[start:len(buffer):len(buffer)] }
	keep := func(s string) []byte {
		buffer = append(buffer, s...)
		return since(len(buffer) - len(s))
	}
	add := func(name, value string) {
		if value != "" {
			headers = append(headers, broker.Header{Key: keep(name), Value: keep(value)})
		}
	}

	var scratch [32]byte
	for i, e := range events {
		first := len(headers)
		add(header.ID, e.ID)
		add(header.Type, e.Type)
		if _, own := e.Headers[header.Name]; !own {
			add(header.Name, e.Type)
		}
		add(header.Source, e.Source)
		if e.Type != "" { // readers reject a CloudEvent that has no type
			add(header.SpecVersion, "1.0")
		}
		add(header.Time, string(e.CreatedAt.UTC().AppendFormat(scratch[:0], timeLayout)))
		add(header.ContentType, e.ContentType)
		add(header.AggregateType, e.AggregateType)
		seq := strconv.FormatInt(e.Seq, 10)
		add(header.Sequence, sequencePadding[len(seq):]+seq)
		add(header.CorrelationID, cmp.Or(e.CorrelationID, e.ID))
		add(header.CausationID, e.CausationID)
		add(header.Traceparent, e.Traceparent)

		all[i] = broker.Record{
			ID: e.ID, Payload: e.Payload, Metadata: message.Metadata(e.Headers),
			Headers: headers[first:len(headers):len(headers)], Partition: -1, Offset: -1,
		}
		if e.AggregateID != "" {
			all[i].Key = keep(e.AggregateID)
		}
		records[i] = &all[i]
	}
	return records
}
