// Package debezium tests Tailrace with Debezium on Kafka Connect and Apache Kafka.
// Run it with `make test-debezium`.
package debezium
