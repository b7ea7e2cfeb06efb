// Package logs holds the logging that several packages share.
package logs

import (
	"log/slog"

	"github.com/ThreeDotsLabs/watermill"
)

// Watermill returns a logger for Watermill's parts. Their routine news goes to
// the debug level. Their errors are warnings, since Tailrace retries them all.
func Watermill(log *slog.Logger) watermill.LoggerAdapter {
	return watermill.NewSlogLoggerWithLevelMapping(log, map[slog.Level]slog.Level{
		slog.LevelDebug: watermill.LevelTrace,
		slog.LevelInfo:  slog.LevelDebug,
		slog.LevelError: slog.LevelWarn,
	})
}
