package forwarder

import (
	"time"

	"github.com/tailrace-go/tailrace/internal/observe"
)

type Send = observe.Send

func WithObserver(fn func(Send)) Option { return func(o *options) { o.observer = fn } }

func WithSweepEvery(d time.Duration) Option { return func(o *options) { o.sweepEvery = d } }

func WithReadTimeout(d time.Duration) Option { return func(o *options) { o.readTimeout = d } }
