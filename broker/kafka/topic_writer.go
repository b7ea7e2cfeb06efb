package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/internal/store"
)

// maxRejections of fresh identities in a row show that a broker takes none.
const maxRejections = 4

// topicWriter is what a term knows of one topic. A send holds its lock throughout.
type topicWriter struct {
	broker   *Broker
	producer *producer // nil if no forwarder is sending
	name     string

	locked     chan struct{}
	placement  atomic.Pointer[store.Placement] // as stored, if it is; changed under the lock
	unsaved    *store.Placement                // its write has failed
	partitions []*partitionWriter              // those in use
	moved      <-chan struct{}                 // of the latest send
	waiting    atomic.Bool                     // its row says that it waits to use more partitions

	checkedUnused bool // under the lock

	mu           sync.Mutex // the leaders' goroutines share the rest
	requestBytes int
	shrunkAt     time.Time
	hangUps      int
	hungUpOn     int       // the size of the last request that was hung up on
	unreadable   streak    // of fetches of its tail
	blindAt      time.Time // when its tail was last found unreadable
}

func newTopicWriter(b *Broker, p *producer, name string) *topicWriter {
	return &topicWriter{broker: b, producer: p, name: name, locked: make(chan struct{}, 1), requestBytes: maxRequestBytes}
}

func (w *topicWriter) lock(ctx context.Context) error {
	select {
	case w.locked <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *topicWriter) unlock() { <-w.locked }

func (w *topicWriter) restore(row store.Topic) {
	w.placement.Store(&row.Placement)
	w.waiting.Store(row.GrownTo > 0)
	w.spreadOver(row.Partitions)
	w.announce(row.Boundary, row.Compacted)
	for id, offset := range row.MovedOffsets[:min(len(row.MovedOffsets), row.Partitions)] {
		w.partitions[id].reported, w.partitions[id].scanned = offset, offset
	}
}

func (w *topicWriter) spreadOver(count int) {
	for id := len(w.partitions); id < count; id++ {
		w.partitions = append(w.partitions, &partitionWriter{id: int32(id), producer: anonymous})
	}
}

// checkPlacement stores the partition count of a topic that is new, before anything
// is sent to it. After that only watchGrowth changes the count.
func (w *topicWriter) checkPlacement(ctx context.Context, route *route) error {
	if w.unsaved != nil { // the write may have committed, so the old placement is not safe
		if err := w.use(ctx, *w.unsaved); err != nil {
			return err
		}
	}
	stored := w.placement.Load()
	switch same := stored != nil && stored.TopicID == route.topicID; {
	case same && stored.Partitions <= len(route.leaders):
		return nil
	case same && route.topicID != "":
		return fmt.Errorf("the broker knows of %d of the topic's %d partitions", len(route.leaders), stored.Partitions)
	}
	w.partitions = nil
	return w.use(ctx, store.Placement{Topic: w.name, TopicID: route.topicID, Partitions: len(route.leaders)})
}

func (w *topicWriter) use(ctx context.Context, placement store.Placement) error {
	w.unsaved = &placement
	if err := w.producer.savePlacement(ctx, placement); err != nil {
		return err
	}
	w.unsaved = nil
	w.placement.Store(&placement)
	w.waiting.Store(false)
	if placement.Partitions > len(w.partitions) {
		w.spreadOver(placement.Partitions)
		w.announce(placement.Boundary, placement.Compacted)
	}
	return nil
}

func (w *topicWriter) progress() *store.Progress {
	offsets := make([]int64, len(w.partitions))
	for id, p := range w.partitions {
		offsets[id] = p.progress()
	}
	return &store.Progress{Topic: w.name, TopicID: w.placement.Load().TopicID, Offsets: offsets}
}

// skipStored acks the records that their partitions hold already, and leaves the
// partitions ready for the rest.
func (w *topicWriter) skipStored(ctx context.Context, route *route, address string, queues []*queue) error {
	// A partition that has not had this producer's first batch still takes an earlier
	// term's. So its tail is read before every attempt, as late as can be.
	for _, q := range queues {
		if err := w.identify(ctx, route, address, q.partition); err != nil {
			return err
		}
	}
	recheck := w.blindSince(4 * w.broker.cfg.MetadataRefresh)
	unsure := slices.DeleteFunc(slices.Clone(queues), func(q *queue) bool {
		return !recheck && (q.partition.fenced || q.partition.tail.hasAll(q.waiting))
	})
	if err := w.readTails(ctx, address, unsure); err != nil {
		return err
	}
	for _, q := range queues {
		p := q.partition
		if err := w.resolveDoubt(ctx, address, p); err != nil {
			return fmt.Errorf("partition %d: %w", p.id, err)
		}
		if err := w.identify(ctx, route, address, p); err != nil {
			return err
		}
		q.waiting = p.skipStored(q.waiting, route.replicated[p.id])
	}
	return nil
}

// identify moves a partition on to the term's current identity, which is the only
// one that the next term will fence.
func (w *topicWriter) identify(ctx context.Context, route *route, address string, p *partitionWriter) error {
	if p.doubt != nil {
		return nil
	}
	identity := anonymous
	var err error
	if p.rejections < maxRejections {
		identity, err = w.producer.identify(ctx, route, address, p.spent)
	} else if p.producer != anonymous {
		if err = w.producer.ledger.Store.Lease.Check(ctx, w.producer.ledger.Fence); err == nil {
			w.producer.ledger.ReportRepeats("rejected", fmt.Sprintf("Kafka rejects idempotent writes to topic %s: %v", w.name, p.spent.why))
		}
	}
	if err == nil && identity != p.producer {
		p.become(identity)
	}
	return err
}

// resolveDoubt sends the batch whose answer was lost again, exactly as it was. The
// broker then stores it or, if it has it, says where.
func (w *topicWriter) resolveDoubt(ctx context.Context, address string, p *partitionWriter) error {
	doubt := p.doubt
	switch {
	case doubt == nil:
		return nil
	case !p.fenced && p.tail.hasAny(doubt.records):
		p.giveUp(errors.New("a batch whose answer was lost is in the log"), false) // from this term or an earlier one
		return nil
	case len(doubt.records) > 1 && batchBytes(doubt.records) > w.requestLimit():
		p.giveUp(errors.New("a batch whose answer was lost is too large to send again"), false)
		return errors.New("the broker hangs up on large requests, so they will be smaller")
	}
	response, err := w.produce(ctx, address, doubt)
	if err != nil {
		return err
	}
	answer := response.GetBlock(w.name, p.id)
	if answer != nil && refusal(answer.Err) {
		// Size is checked before repeats, so this does not say that the first attempt failed.
		p.giveUp(answer.Err, false)
		return reason(answer.Err, nil)
	}
	if err := p.answered(doubt, answer); err != nil {
		return err
	}
	p.found(doubt.records, answer.Offset)
	return nil
}

func (w *topicWriter) blindSince(long time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.blindAt.IsZero() && time.Since(w.blindAt) > long
}

func (w *topicWriter) setBlind(why error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.blindAt = (time.Time{}); why != nil {
		w.blindAt = time.Now()
	}
	if errors.Is(why, sarama.ErrTopicAuthorizationFailed) {
		why = errors.New("grant this client Read on it")
	}
	w.producer.reportBlind(w.name, why)
}
