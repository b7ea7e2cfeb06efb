package app_test

import (
	"context"
	"log/slog"
	"sync/atomic"
)

// countLogs returns a logger that counts the records with one message.
func countLogs(log *slog.Logger, message string, count *atomic.Int64) *slog.Logger {
	return slog.New(logCounter{log.Handler(), message, count})
}

type logCounter struct {
	slog.Handler
	message string
	count   *atomic.Int64
}

func (c logCounter) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == c.message {
		c.count.Add(1)
	}
	return c.Handler.Handle(ctx, record)
}

func (c logCounter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logCounter{c.Handler.WithAttrs(attrs), c.message, c.count}
}
