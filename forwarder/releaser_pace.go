package forwarder

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// burstAhead is how many of a burst's batches an ordinary event can find in front of it.
	burstAhead = 2
	// maxAckWait ends the wait for a batch whose last event is held behind a failed one.
	maxAckWait = time.Second
	// blindPace is the time for each event where no acks come. Debezium's one task takes about 43 µs.
	blindPace = 70 * time.Microsecond
)

// pace keeps a burst from entering the outbox faster than the broker takes it.
type pace struct {
	room  wait.Signal
	blind atomic.Bool // Debezium sends

	mu      sync.Mutex
	batches []pacedBatch // the latest, up to burstAhead
	lastAck map[string]int64
}

type pacedBatch struct {
	at      time.Time
	events  int64
	lastSeq map[string]int64 // by topic
}

func newPace(room wait.Signal) *pace { return &pace{room: room, lastAck: map[string]int64{}} }

// released adds a batch. Nothing waits for its paused topics.
func (p *pace) released(done store.Released, paused map[string]string) {
	b := pacedBatch{at: time.Now(), lastSeq: map[string]int64{}}
	for name, topic := range done.Topics {
		if b.events += topic.Events; paused[name] == "" {
			b.lastSeq[name] = topic.LastSeq
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.batches = append(p.batches[max(len(p.batches)+1-burstAhead, 0):], b)
}

func (p *pace) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.batches = nil
}

// acked notes the last event that the broker has taken of a topic.
func (p *pace) acked(topic string, seq int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lastAck[topic] = seq; len(p.batches) > 0 && p.batches[0].lastSeq[topic] > 0 {
		p.room.Send()
	}
}

// wait returns 0 if the next batch can go, and otherwise the longest that it has to wait.
func (p *pace) wait() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.batches) < burstAhead {
		return 0
	}
	first := p.batches[0]
	if p.blind.Load() {
		return max(time.Until(first.at.Add(burstAhead*time.Duration(first.events)*blindPace)), 0)
	}
	for topic, seq := range first.lastSeq {
		if p.lastAck[topic] < seq {
			return max(time.Until(first.at.Add(maxAckWait)), 0)
		}
	}
	return 0
}
