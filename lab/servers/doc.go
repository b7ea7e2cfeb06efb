// Package servers starts private, throwaway servers on the loopback interface:
// PostgreSQL, PgBouncer, Apache Kafka, an in-process Kafka stand-in, and a TCP
// proxy that breaks the network between them.
//
// The demo, the tests, the benchmarks and the fault rig share it, so it does not
// import testing; package testenv holds the helpers for tests. The servers
// trust every local connection and must never hold real data.
//
// A context passed to a Start function bounds the start-up only. The server
// runs until Stop or, on Linux, until the program that started it dies.
package servers
