package main

import (
	"slices"
	"time"
)

const (
	tailraceLabel = "Tailrace"
	stockLabel    = "stock Watermill parts"
	cdcLabel      = "Tailrace, cdc"
	debeziumLabel = "Debezium"
)

// allRows is the benchmark.
//
// Where a slow contender gets fewer events, that can only help it: the stock
// subscriber reads a short backlog faster than a long one.
func allRows() []row {
	return slices.Concat(peerRows(), shapeRows(), latencyRows(), scaleRows(), fairnessRows(), scheduledRows(), loadRows(), adoptRows(), []row{restingRow()})
}

func peerRows() []row {
	return []row{
		{
			name: "drain", title: "Drain a backlog of 10,000 keys and 256 bytes",
			contenders: []contender{
				{"tailrace", tailraceLabel, drain(polling, usual)},
				{"limit", "no bookkeeping (the limit)", drain(limit, usual)},
				{"stock", stockLabel, drain(stock, usual)},
			},
			comparisons: []comparison{
				{Metric: rate, Of: "tailrace", Over: "stock"},
				{Metric: rate, Of: "tailrace", Over: "limit"},
				{Metric: memory, Of: "tailrace"},
			},
		},
		{
			name: "transact", title: "A business transaction that publishes, 16 writers", broker: noBroker,
			contenders: []contender{
				{"tailrace", tailraceLabel, transact("transact", tailraceTable.name)},
				{"bare", "a bare INSERT", transact("transact-bare", "plain_outbox")},
				{"function", "tailrace.publish_bytes in SQL", transact("transact-sql", tailraceTable.name)},
			},
			comparisons: []comparison{
				{Metric: rate, Of: "tailrace", Over: "bare"},
				{Metric: rate, Of: "function", Over: "bare"},
			},
		},
		{
			name: "consume", title: "Consume, with one row written for each message",
			contenders: []contender{
				{"batch", "OnBatch", consume("consume-batches", 200_000)},
				{"shared", "On with BatchSize(500)", consume("consume-shared", 40_000)},
				{"concurrent", "On with Concurrency(4)", consume("consume-keys", 12_000)},
				{"single", "On, a transaction a message", consume("consume-single", 12_000)},
			},
			comparisons: []comparison{
				{Metric: rate, Of: "batch", Over: "single"},
				{Metric: rate, Of: "shared", Over: "single"},
				{Metric: rate, Of: "concurrent", Over: "single"},
			},
		},
		{
			name: "round-trips", title: "Consume from a distant database, with a transaction and one row for each message",
			contenders: []contender{
				{"pq", "On, with lib/pq", consume("consume-single", 4000, distantDatabase)},
				{"pgx", "On, with pgx", consume("consume-pgx", 4000, distantDatabase)},
				{"by-hand", "a pgx inbox by hand, in three trips", consume("consume-by-hand", 4000, distantDatabase, createPlainInbox)},
			},
			comparisons: []comparison{{Metric: rate, Of: "pq", Over: "by-hand"}, {Metric: rate, Of: "pgx", Over: "by-hand"}},
		},
		{
			name: "orders", title: "The order service, from POST to settled, 16 clients; an event here is one order",
			partitions:  3, // as the service makes them
			contenders:  []contender{{"own", "this checkout", ownOrders}, {"other", "the other build", otherOrders}},
			comparisons: []comparison{{Metric: rate, Of: "own", Over: "other"}, {Metric: postgresCPU, Of: "own", Over: "other"}},
		},
		{
			name: "debezium", title: "Drain a backlog to Apache Kafka", broker: apacheKafka,
			contenders: []contender{
				// First, so that its warm-up also warms the broker.
				{"debezium", debeziumLabel, drain(debeziumForThroughput, usual)},
				{"tailrace", tailraceLabel, drain(polling, usual)},
			},
			comparisons: []comparison{
				{Metric: rate, Of: "tailrace", Over: "debezium"},
				{Metric: memory, Of: "tailrace", Over: "debezium"},
			},
		},
		{
			name: "rabbitmq", title: "Drain a backlog to RabbitMQ, with confirms", broker: rabbitMQ,
			contenders: []contender{
				{"tailrace", tailraceLabel, drain(polling, usual.withEvents(50_000))},
				{"stock", stockLabel, drain(stock, usual.withEvents(50_000))},
			},
			comparisons: []comparison{{Metric: rate, Of: "tailrace", Over: "stock"}},
		},
		{
			name: "cdc", title: "Drain a backlog with each source",
			contenders: []contender{
				{"polling", "polling, from its start", drain(polling, usual)},
				{"cdc", "cdc, from its start", drain(listening, usual)},
				{"polling-running", "polling, running", burst(polling, usual)},
				{"cdc-running", "cdc, running", burst(listening, usual)},
			},
			comparisons: []comparison{
				{Metric: rate, Of: "cdc", Over: "polling"},
				{Metric: rate, Of: "cdc-running", Over: "polling-running"},
			},
		},
	}
}

// shapeRows look for a cliff.
func shapeRows() []row {
	shape := func(name, title string, broker brokerKind, w workload, stockEvents int) row {
		return row{
			name: name, title: title, broker: broker,
			contenders: []contender{
				{"tailrace", tailraceLabel, drain(polling, w)},
				{"stock", stockLabel, drain(stock, w.withEvents(stockEvents))},
			},
			comparisons: []comparison{{Metric: rate, Of: "tailrace", Over: "stock"}},
		}
	}
	hot, spread, large := usual, usual, usual
	hot.Keys, spread.Topics, large.Bytes, large.Events = 1, 100, 64<<10, 3000
	return []row{
		shape("hot-key", "Drain one hot key", kafkaOfChoice, hot, 6000),
		shape("distant", "Drain to a broker about 3 ms away", distantKafka, usual, 600),
		shape("topics", "Drain to 100 topics", kafkaOfChoice, spread, 6000),
		shape("large", "Drain payloads of 64 KB", kafkaOfChoice, large, 1000),
	}
}

func latencyRows() []row {
	busy := load{transactions: 10_000, eventsEach: 1, every: time.Millisecond, parts: 1}
	// The gaps are long enough for polling to have backed off all the way.
	idle := load{transactions: 100, eventsEach: 1, every: 350 * time.Millisecond, jitter: 100 * time.Millisecond, parts: 1}
	steady := load{transactions: 24_000, eventsEach: 5, every: 2500 * time.Microsecond, parts: 10}
	return []row{
		{
			name: "latency", title: "Commit to broker at 1,000 events/s", broker: stampingKafka,
			contenders: []contender{
				{"tailrace", tailraceLabel, latency(polling, busy)},
				{"cdc", cdcLabel, latency(listening, busy)},
				{"stock", stockLabel, latency(stock, busy)},
			},
			comparisons: []comparison{{Metric: p99, Of: "tailrace"}, {Metric: p99, Of: "tailrace", Over: "stock"}},
		},
		{
			name: "latency-debezium", title: "Commit to Apache Kafka at 1,000 events/s", broker: apacheKafka,
			contenders: []contender{
				{"debezium", debeziumLabel, latency(debeziumForLatency, busy)},
				{"tailrace", tailraceLabel, latency(polling, busy)},
			},
			comparisons: []comparison{{Metric: p99, Of: "tailrace"}, {Metric: p99, Of: "tailrace", Over: "debezium"}},
		},
		{
			name: "idle", title: "Commit to broker on an idle system, from another process", broker: stampingKafka, once: true,
			contenders: []contender{
				{"cdc", cdcLabel, latency(listening, idle)},
				{"polling", "Tailrace, polling", latency(polling, idle)},
			},
			comparisons: []comparison{{Metric: p99, Of: "cdc"}},
		},
		{
			name: "steady", title: "Ten minutes at 2,000 events/s, with an old snapshot held open", broker: stampingKafka, once: true,
			contenders: []contender{{"tailrace", tailraceLabel, latency(polling, steady, holdSnapshot)}},
			comparisons: []comparison{
				{Metric: rate, Of: "minute 10", Over: "minute 1"},
				{Metric: p50, Of: "minute 10", Over: "minute 1"},
				{Metric: p99, Of: "minute 10", Over: "minute 1"},
				{Metric: postgresCPU, Of: "minute 10", Over: "minute 1"},
				{Metric: memory, Of: "minute 10", Over: "minute 1"},
			},
		},
	}
}

// scaleRows compare Tailrace with itself.
func scaleRows() []row {
	const tenTimes = 2_000_000
	alike := func(over string, names ...string) (comparisons []comparison) {
		for _, name := range names {
			comparisons = append(comparisons,
				comparison{Metric: rate, Of: name, Over: over}, comparison{Metric: memory, Of: name, Over: over})
		}
		return comparisons
	}
	held := func(name, title string, run func(relay, workload, ...step) runFunc) row {
		return row{
			name: name, title: title,
			contenders: []contender{
				{"none", "none held", run(polling, usual)},
				{"failed", "behind a FAILED event", stillHeld(run(polling, usual, holdBehindFailed))},
				{"missing", "on a missing topic", stillHeld(run(polling, usual, holdOnMissingTopic))},
			},
			comparisons: alike("none", "failed", "missing"),
		}
	}
	return []row{
		{
			name: "scale", title: "Drain with ten times the backlog, or the history",
			contenders: []contender{
				{"usual", "the usual backlog", drain(polling, usual)},
				{"backlog", "ten times the backlog", drain(polling, usual.withEvents(tenTimes))},
				{"history", "2,000,000 in history", drain(polling, usual, fillHistory(tenTimes))},
			},
			comparisons: alike("usual", "backlog", "history"),
		},
		{
			name: "inbox", title: "Consume in batches with ten times the inbox",
			contenders: []contender{
				{"usual", "an empty inbox", consume("consume-batches", usual.Events)},
				{"inbox", "2,000,000 in the inbox", consume("consume-batches", usual.Events, fillInbox(tenTimes))},
			},
			comparisons: alike("usual", "inbox"),
		},
		held("held", "Drain past a million held events, with the forwarder running", burst),
		held("held-start", "Drain past a million held events, from the forwarder's start", drain),
	}
}
