package main

import (
	"strconv"

	"github.com/tailrace-go/tailrace/outbox"
)

const (
	// Most events go to topicBulk, which only the batch handler reads. Handlers that
	// spend a transaction on each message read topicShared, and so keep up.
	topicBulk   = "bulk"
	topicShared = "shared"
	// topicEchoes has what the ordinary handler publishes, one for each message.
	topicEchoes = "echoes"

	aggregateType = "key"
)

var partitions = map[string]int32{topicBulk: 6, topicShared: 3, topicEchoes: 3, topicTimers: 2, topicDeadlines: 2}

// step is the payload of every event.
type step struct {
	// N is the event's place in the ledger. The events of a key must arrive by
	// ascending N.
	N   int64 `json:"n"`
	Key int32 `json:"key"`
}

func (s step) key() string { return "key-" + strconv.Itoa(int(s.Key)) }

// eventTypeOf is the type that a version of the consumers adds to topicShared.
func eventTypeOf(version int) string { return "Step" + strconv.Itoa(version) }

func stepsOn(topic string, version int) outbox.Definition[step] {
	return outbox.Define(topic, eventTypeOf(version), outbox.KeyedBy(aggregateType, step.key))
}

const (
	handlerOrdinary   = "ordinary"
	handlerConcurrent = "concurrent"
	handlerBatch      = "batch"
	handlerCaller     = "caller"
)

// reads gives the topics of each handler.
var reads = map[string][]string{
	handlerOrdinary:   {topicShared},
	handlerConcurrent: {topicShared},
	handlerCaller:     {topicShared},
	handlerBatch:      {topicBulk, topicShared},
}

const ledgerTable = `CREATE TABLE ledger (transaction bigint PRIMARY KEY, committed boolean NOT NULL)`

// Nothing in effectsTable is unique by event, so a second application shows as a second entry.
const effectsTable = `
	CREATE TABLE effects (
		id      bigserial PRIMARY KEY,
		xid     xid8 NOT NULL DEFAULT pg_current_xact_id(),
		handler text NOT NULL,
		events  bigint[] NOT NULL);
	CREATE INDEX ON effects (xid)`
