package consume

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// saveInterval is how often the positions that have changed are saved.
const saveInterval = time.Second

// Ledger is a handler's stored positions on one topic, for as long as their era lasts.
// A source opens one for the partitions that it is assigned, and starts from it.
type Ledger struct {
	Era    store.Era
	Stored map[int32]store.StoredPosition

	handler  *Handler
	topic    string
	outdated context.Context
	outdate  context.CancelFunc

	// The lock of ledgers guards these.
	reached, saved map[int32]store.Position
}

// ledgers is those that are open in the process.
type ledgers struct {
	loading sync.Mutex // or many handlers that start together would each open a connection

	mu      sync.Mutex
	open    []*Ledger
	savedAt time.Time // only the poll uses it
}

// StoresPositions is false for a plain subscription, which has no database.
func (s *Scheduler) StoresPositions() bool { return len(s.peers) > 0 }

// OpenLedger reads the positions on topic. The caller closes it.
func (s *Scheduler) OpenLedger(ctx context.Context, topic string) (*Ledger, error) {
	h := s.peers[0] // they share one id, and so their positions
	h.consumer.ledgers.loading.Lock()
	era, stored, err := h.store.Positions.Load(ctx, h.id.Load(), topic)
	h.consumer.ledgers.loading.Unlock()
	if err != nil {
		return nil, err
	}
	l := &Ledger{
		Era: era, Stored: map[int32]store.StoredPosition{}, handler: h, topic: topic,
		reached: map[int32]store.Position{}, saved: map[int32]store.Position{},
	}
	l.outdated, l.outdate = context.WithCancel(context.Background())
	for _, p := range stored {
		l.Stored[p.Partition], l.saved[p.Partition] = p, p.Position
	}
	all := &h.consumer.ledgers
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = append(all.open, l)
	return l, nil
}

// Outdated is closed when the era has ended. The source must then drop what it has
// read, none of which can be applied any more, and start from a new ledger.
func (l *Ledger) Outdated() <-chan struct{} { return l.outdated.Done() }

// Stamp ties a record to the ledger's era.
func (l *Ledger) Stamp(o Origin) Origin {
	o.ledger = l
	return o
}

// Reach notes that all before a position is finished. It is saved within about a second.
func (l *Ledger) Reach(partition int32, p store.Position) {
	all := &l.handler.consumer.ledgers
	all.mu.Lock()
	defer all.mu.Unlock()
	l.reached[partition] = p
}

// Saved reads how far all of the handler's instances have come.
func (l *Ledger) Saved(ctx context.Context) ([]store.StoredPosition, error) {
	all := &l.handler.consumer.ledgers
	all.loading.Lock()
	defer all.loading.Unlock()
	return l.handler.store.Positions.Saved(ctx, l.handler.id.Load(), l.topic)
}

// RecordGap stores a gap, and returns before the source may go on from next.
func (l *Ledger) RecordGap(ctx context.Context, partition int32, gap store.Gap, next store.Position) error {
	return l.handler.store.Positions.RecordGap(ctx, gap, l.progress(partition, next))
}

func (l *Ledger) progress(partition int32, p store.Position) store.Reached {
	return store.Reached{Handler: l.handler.id.Load(), Topic: l.topic, Partition: partition, Position: p, Era: l.Era}
}

// Close saves what has been reached. If that fails, the next owner reads some
// records again, and the inbox knows them.
func (l *Ledger) Close(ctx context.Context) {
	c := l.handler.consumer
	c.ledgers.mu.Lock()
	c.ledgers.open = slices.DeleteFunc(c.ledgers.open, func(other *Ledger) bool { return other == l })
	c.ledgers.mu.Unlock()
	if err := c.ledgers.save(ctx, c.store, l); err != nil {
		l.handler.log.Warn("cannot save the handler's position", "topic", l.topic, "error", err)
	}
}

func (all *ledgers) list() []*Ledger {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Clone(all.open)
}

// save stores what has changed in some ledgers, in one statement.
func (all *ledgers) save(ctx context.Context, s *store.Store, some ...*Ledger) error {
	var changed []store.Reached
	reached := make([]map[int32]store.Position, len(some))
	all.mu.Lock()
	for i, l := range some {
		reached[i] = maps.Clone(l.reached)
		for partition, p := range l.reached {
			if saved, has := l.saved[partition]; !has || saved != p {
				changed = append(changed, l.progress(partition, p))
			}
		}
	}
	all.mu.Unlock()
	if len(changed) == 0 {
		return nil
	}
	if err := s.Positions.Save(ctx, changed); err != nil {
		return err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for i, l := range some {
		maps.Copy(l.saved, reached[i])
	}
	return nil
}

// tendLedgers is the poll's share: it ends the ledgers whose era is over, and saves the
// others. They must have been opened before due was read, or they could be the newer.
func (c *Consumer) tendLedgers(ctx context.Context, open []*Ledger, due map[int32]store.Due) error {
	for _, l := range open {
		if l.Era != due[l.handler.id.Load()].Era {
			l.outdate()
		}
	}
	if time.Since(c.ledgers.savedAt) < saveInterval {
		return nil
	}
	c.ledgers.savedAt = time.Now()
	return c.ledgers.save(ctx, c.store, open...)
}

// era is zero for a message that no stored position covers.
func (m *Message) era() store.Era {
	if m.ledger == nil {
		return store.Era{}
	}
	return m.ledger.Era
}
