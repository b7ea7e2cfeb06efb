package forwarder

import "time"

func WithSweepEvery(d time.Duration) Option { return func(o *options) { o.sweepEvery = d } }

func WithReadTimeout(d time.Duration) Option { return func(o *options) { o.readTimeout = d } }
