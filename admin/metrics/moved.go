// Package metrics has moved.
package metrics

import "github.com/tailrace-go/tailrace/internal/metrics"

// Collector has moved.
type Collector = metrics.Collector

// New has moved.
var New = metrics.New
