// Chaos checks Tailrace's promises under faults. It starts two PostgreSQL servers, three
// Apache Kafka brokers (replication 3, min.insync.replicas 2), two forwarders and two
// consumers as real processes, and breaks them in rounds while writers publish.
//
//	make chaos
//	make chaos ARGS="-events 1000000 -faults 100 -rate 3500 -source cdc"
//	make chaos ARGS="-only restore"
//	make chaos ARGS="-sabotage cursor"
//
// # Load
//
// Ten writers publish on hot and cold keys, from Go and from SQL. Some transactions roll
// back, and some commit up to two seconds late. A batch handler takes every event. An
// ordinary one, which also publishes, and a concurrent one take a twentieth. All fail at
// random after their writes, and dead letters are replayed. A fourth handler, with a rate
// limit and a cap, calls a provider that has outages and asks for pauses.
//
// The writers also schedule, replace and cancel events.
//
// # Faults
//
// Faults come five at a time, overlap, and last one to six seconds. The active forwarder
// and one consumer are killed, stopped, frozen or cut off from the database. One broker is
// killed, frozen or cut off. The publishers' PostgreSQL is crashed, frozen or cut off from
// the writers, and the consumers' is crashed or frozen. In each round an operator pauses a
// handler, and before each of the first six a topic gains a partition. The seed fixes this
// schedule, and not the timing.
//
// Changes come between rounds, under load. The consumers' database is restored from a dump,
// or replaced by a standby that lacks the last commits. Both databases switch over, and new
// connections reach the demoted primaries for three seconds. The consumer groups are deleted
// after the inbox rows. A rolling deploy adds a route whose type is published at once.
//
// Recovery runs from the last repair until every handler has applied all that was committed
// by then, while the writers go on. Timeouts are shortened: the lease to 2 s, a Kafka
// request to 2 s, the session to 4 s and a handler to 3 s.
//
// # The check
//
// An independent client, franz-go, reads every partition. Its records and the handlers'
// writes are compared with the writers' own ledger, and no key may end on an old value. A
// handler whose commit was lost publishes its events again under new ids, and the first ones
// are counted apart. The sabotages show that the check can fail.
package main
