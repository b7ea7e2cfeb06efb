package main

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/outbox"
)

const (
	eventType     = "OrderCreated"
	aggregateType = "order"
	contentType   = "application/json"

	// A payload is JSON: its head, the event's number in ten columns, and padding.
	payloadHead   = `{"n":`
	numberColumns = 10
)

// workload is a set of events, numbered from 0, that take the keys in turn. Each
// key belongs to one topic.
type workload struct {
	Name                        string // begins each topic's name
	Events, Keys, Bytes, Topics int
}

// usual is the workload of most rows.
var usual = workload{Events: 200_000, Keys: 10_000, Bytes: 256, Topics: 1}

func (w workload) withEvents(n int) workload { w.Events = n; return w }

// own returns w at the trial's size, on topics that no other trial has.
func (t *trial) own(w workload, name string) workload {
	w.Name, w.Events = t.id+"."+name+".", t.size(w.Events)
	return w
}

func (w workload) topic(n int) string { return w.Name + strconv.Itoa(n%w.Keys%w.Topics) }

func (w workload) topics() []string {
	topics := make([]string, w.Topics)
	for i := range topics {
		topics[i] = w.topic(i)
	}
	return topics
}

// key looks like a random UUID, so that an index on keys has no easy time.
func (w workload) key(n int) string {
	return uuid.UUID(md5.Sum([]byte(strconv.Itoa(n % w.Keys)))).String()
}

// padding does not compress, as PostgreSQL would otherwise do to a large payload.
var padding = sync.OnceValue(func() string {
	random := make([]byte, 96<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	return base64.RawURLEncoding.EncodeToString(random)
})

// payloadTail is what follows the number.
func (w workload) payloadTail() string {
	const open, end = `,"pad":"`, `"}`
	return open + padding()[:w.Bytes-len(payloadHead)-numberColumns-len(open)-len(end)] + end
}

func (w workload) payload(n int) []byte {
	return fmt.Appendf(make([]byte, 0, w.Bytes), "%s%*d%s", payloadHead, numberColumns, n, w.payloadTail())
}

func (w workload) event(n int) outbox.Event {
	return outbox.Event{
		Topic: w.topic(n), Type: eventType, AggregateType: aggregateType, AggregateID: w.key(n),
		ContentType: contentType, Payload: w.payload(n),
	}
}

// eventsSQL makes the same events in SQL, from the arguments of sqlArgs. Their
// ids are version 7 UUIDs that grow, like those of one publishing process.
const eventsSQL = `(
	SELECT n, (lpad(to_hex(tick >> 12), 12, '0') || '7' || lpad(to_hex(tick & 4095), 3, '0') || '8' || left(md5(n::text), 15))::uuid::text AS id,
		$3::text || (n % $4::integer % $5::integer) AS topic, md5((n % $4)::text)::uuid::text AS key,
		convert_to('` + payloadHead + `' || lpad(n::text, 10) || $6::text, 'UTF8') AS payload
	FROM generate_series($1::integer, $2::integer - 1) AS n,
		LATERAL (SELECT ((date_part('epoch', statement_timestamp()) * 1000)::bigint << 12) + n) AS clock (tick)) AS made`

func (w workload) sqlArgs(from, to int) []any {
	return []any{from, to, w.Name, w.Keys, w.Topics, w.payloadTail()}
}
