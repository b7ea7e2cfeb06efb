package kafka

import (
	"log/slog"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
)

// repeatAfter is how often trouble that lasts is logged. The attempts come far more often.
const repeatAfter = time.Minute

// readerLog is the log of watermill-kafka's subscriber. It drops the routine news,
// and puts the errors in Tailrace's words.
type readerLog struct {
	watermill.NopLogger
	log *slog.Logger

	mu     sync.Mutex
	last   string
	lastAt time.Time
}

func (l *readerLog) With(watermill.LogFields) watermill.LoggerAdapter { return l }

func (l *readerLog) Error(_ string, err error, _ watermill.LogFields) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err.Error() != l.last || time.Since(l.lastAt) >= repeatAfter {
		l.last, l.lastAt = err.Error(), time.Now()
		l.log.Warn("cannot read from Kafka; trying again", "error", err)
	}
}
