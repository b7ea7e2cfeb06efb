// Command bench measures Tailrace beside what a user would pick instead. Run it with
// "make bench"; ARGS="-h" lists the rows and the flags. With -out it keeps each row's latest
// result and gathers them in results.md, so rows can be run apart.
//
// # Method
//
// Each contender is a process of its own. They run in turn, for three rounds by default,
// each run with a new database, new topics and a new kfake. Only JVMs and RabbitMQ live on.
//
// A backlog is written in SQL, and then vacuumed, analysed and checkpointed. Keys look
// random, and payloads do not compress. Outside the rows drain and rabbitmq the stock parts
// get a shorter backlog, which favours them.
//
// A run counts only once another client has found every event, unchanged and in key order.
//
// A drain's time includes connecting and taking the lease, and ends when the last row is in
// history. A consumer's time starts with its first transaction. Latency runs from COMMIT, in
// another process than the forwarder, to the broker's time on the record. CPU and peak
// resident memory come from /proc, so only Linux reports them.
//
// # Contenders
//
//   - PostgreSQL has fsync and synchronous_commit on, shared_buffers=1GB, min_wal_size=2GB,
//     max_wal_size=8GB and wal_level=logical.
//   - Kafka is one broker, with 6 partitions a topic, acks from all replicas and no
//     compression. RabbitMQ is one node, with a quorum queue and confirms.
//   - "No bookkeeping" is Tailrace's query and Kafka client with a cursor in memory: no lease,
//     no care for late commits and no history.
//   - The stock parts are watermill-sql's subscriber (batches of 2,000, polling every 2 ms),
//     Watermill's forwarder, and watermill-kafka's or watermill-amqp's publisher. They send
//     fewer headers, and keep no history.
//   - Debezium runs the connector of "tailrace debezium config", at least once, on one worker
//     with a heap of 256 MB to 1 GB. For the drain it has poll.interval.ms=10, linger.ms=20
//     and batch.size=524288, and for latency 1 and 0 ms. It first sends 150,000 events to warm
//     up, and neither its start nor the move to history counts against it.
//   - River runs a job for each event, with its defaults and again polling every 20 ms.
//   - The bare INSERT goes through lib/pq, into a table with only a bigserial primary key.
package main
