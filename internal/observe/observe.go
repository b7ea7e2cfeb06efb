// Package observe has what Tailrace's parts report to the metrics.
package observe

import "time"

// Send is the outcome of one attempt to send a batch.
type Send struct {
	Topic string
	// Latencies has the time from publish to ack of each event that was acked.
	Latencies []time.Duration
	// Refused counts the events that the broker will never take.
	Refused int
	// Err is the error, if any, that kept the rest back.
	Err error
}
