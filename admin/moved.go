package admin

import "github.com/tailrace-go/tailrace/broker"

// Option is going.
type Option func()

// WithBroker is going.
func WithBroker(broker.Broker) Option { return nil }

// Selection is going.
type Selection = HistoryFilter
