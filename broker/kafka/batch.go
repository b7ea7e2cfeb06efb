package kafka

import (
	"bytes"
	"math/bits"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
)

// outgoing is a record and its form on the wire.
type outgoing struct {
	*broker.Record
	wire sarama.Record
	size int // of its key, value and headers, exactly as they are encoded
	// verdict is the broker's refusal of a record that has others of its key ahead.
	verdict error
}

func (o *outgoing) fill(r *broker.Record, marshaled []sarama.RecordHeader, headers []*sarama.RecordHeader) {
	for i := range marshaled {
		headers = append(headers, &marshaled[i])
	}
	for i := range r.Headers {
		headers = append(headers, (*sarama.RecordHeader)(&r.Headers[i]))
	}
	o.Record, o.wire = r, sarama.Record{Key: r.Key, Value: r.Payload, Headers: headers}
	o.size = fieldBytes(r.Key) + fieldBytes(r.Payload) + varintBytes(len(headers))
	for _, h := range headers {
		o.size += fieldBytes(h.Key) + fieldBytes(h.Value)
	}
}

func fieldBytes(field []byte) int { return varintBytes(len(field)) + len(field) }

func varintBytes(n int) int { return bits.Len(uint(n))/7 + 1 }

// The most that a batch and a record take in a request, beyond outgoing.size.
const batchOverhead, recordOverhead = 72, 12

func batchBytes(records []*outgoing) (size int) {
	if len(records) == 0 {
		return 0
	}
	for _, o := range records {
		size += recordOverhead + o.size
	}
	return batchOverhead + size
}

// batch is one record batch. A broker stores it once however often it is sent,
// because it knows it by its producer, its sequence number and its length.
type batch struct {
	partition int32
	producer  store.Producer
	sequence  int32
	// notBefore is set on a producer's first batch in a partition: the log's end
	// before it was sent.
	notBefore int64
	records   []*outgoing
}

func (b *batch) wire(codec sarama.CompressionCodec) *sarama.RecordBatch {
	// The time of sending, not of the event: Kafka expires records by it, and
	// would delete at once what had waited out a long outage.
	now := time.Now().Truncate(time.Millisecond)
	wire := &sarama.RecordBatch{
		Version: 2, FirstTimestamp: now, MaxTimestamp: now, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault,
		ProducerID: b.producer.ID, ProducerEpoch: b.producer.Epoch, FirstSequence: b.sequence,
		Records: make([]*sarama.Record, len(b.records)), LastOffsetDelta: int32(len(b.records) - 1),
	}
	if b.producer == anonymous {
		wire.FirstSequence = -1
	}
	for i, o := range b.records {
		o.wire.OffsetDelta = int64(i)
		wire.Records[i] = &o.wire
	}
	return wire
}

// clone shares no memory with the records, which belong to the caller of PublishBatch.
func (b *batch) clone() *batch {
	c := *b
	c.records = make([]*outgoing, len(b.records))
	for i, o := range b.records {
		wire := sarama.Record{Key: bytes.Clone(o.wire.Key), Value: bytes.Clone(o.wire.Value)}
		for _, h := range o.wire.Headers {
			wire.Headers = append(wire.Headers, &sarama.RecordHeader{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		c.records[i] = &outgoing{wire: wire, size: o.size}
	}
	return &c
}

var codecs = map[config.Compression]sarama.CompressionCodec{
	config.CompressionNone:   sarama.CompressionNone,
	config.CompressionGzip:   sarama.CompressionGZIP,
	config.CompressionSnappy: sarama.CompressionSnappy,
	config.CompressionLZ4:    sarama.CompressionLZ4,
	config.CompressionZstd:   sarama.CompressionZSTD,
}

func (b *Broker) codec() sarama.CompressionCodec { return codecs[b.cfg.Compression] }
