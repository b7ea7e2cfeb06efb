package kafka

import (
	"log/slog"
	"sync"
	"time"
)

// repeatAfter is how often trouble that lasts is logged. The attempts come far more often.
const repeatAfter = time.Minute

// readerLog reports a subscription's trouble.
type readerLog struct {
	log *slog.Logger

	mu     sync.Mutex
	last   string
	lastAt time.Time
}

func (l *readerLog) warn(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err.Error() != l.last || time.Since(l.lastAt) >= repeatAfter {
		l.last, l.lastAt = err.Error(), time.Now()
		l.log.Warn("cannot read from Kafka; trying again", "error", err)
	}
}
